# Each target sets up all that it needs in .venv. Choose another Python with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# One worker more than there are cores, as the tests of real nodes mostly wait.
PYTEST = $(BIN)/pytest --numprocesses $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --dist worksteal
# A copy of the product, as pip installs it. It comes before the checkout when it is on PYTHONPATH.
COMPILED := $(abspath $(VENV))/compiled
SOURCES := $(shell find overlay emulator scenarios -name __pycache__ -prune -o -type f -print)

.PHONY: demo test compiled test-compiled lint soak dashboard clean

demo: $(VENV)/installed
	$(BIN)/overlay run churn --out out/demo

test: $(VENV)/installed-test
	$(PYTEST) -m 'not slow'

compiled: $(COMPILED)/installed

test-compiled: $(VENV)/installed-test compiled
	PYTHONPATH=$(COMPILED) $(BIN)/overlay --version | grep -F '(compiled)'
	PYTHONPATH=$(COMPILED) $(PYTEST) -o pythonpath= -m 'not uncompiled'

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/installed-test
	$(BIN)/python -m benchmarks.soak

dashboard: $(VENV)/installed-test
	$(BIN)/python deploy/grafana/dashboard.py

clean:
	rm -rf .venv build dist out/demo

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Overlay needs Python 3.11 or later; try make PYTHON=python3.11")'
	$(PYTHON) -m venv --clear $(VENV) || { rm -f $@; exit 1; }

$(VENV)/installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-%: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable '.[$*]'
	@touch $@

$(COMPILED)/installed: $(SOURCES) pyproject.toml hatch_build.py | $(VENV)/pyvenv.cfg
	rm -rf $(COMPILED)
	$(INSTALL) --no-deps --target $(COMPILED) .
	@touch $@
