"""A target is a module with `SEEDS`, and with a `check` that raises if an input shows a fault.

One that reads text also has `WORDS`, which mutations use beside the words of its seeds.
"""

from pkgutil import iter_modules

TARGETS = [module.name for module in iter_modules(__path__)]
