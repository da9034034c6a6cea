# Each target sets up all that it needs in .venv. Choose another Python with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint soak dashboard clean

demo: $(VENV)/installed
	$(BIN)/overlay run churn --out out/demo

# One worker more than there are cores, as the tests of real nodes mostly wait.
test: $(VENV)/installed-test
	$(BIN)/pytest --numprocesses $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --dist worksteal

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
