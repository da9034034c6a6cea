"""Imports the user's own classes, which a scenario or a node's settings name.

This is the only place where such code is imported. Reading or checking settings never comes here,
and neither does anything that arrives over the network.
"""

import sys
import traceback
from collections.abc import Mapping
from functools import partial
from importlib import import_module, invalidate_caches
from inspect import Parameter, getattr_static, signature
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, get_type_hints

import msgspec

from overlay.core import collector
from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.files.duration import decode_hook
from overlay.node import Service
from overlay.settings import Plugin, ServicePlugin


def load_services(plugins: Mapping[str, ServicePlugin]) -> dict[str, Service]:
    services: dict[str, partial[Any]] = {}
    for name, plugin in plugins.items():
        key = f"overlay.services.{name}"
        service = load_plugin(key, plugin, positional=1)
        twins = [each for each, other in services.items() if service.func is other.func]
        if any(plugin.replaces != twin and plugins[twin].replaces != name for twin in twins):
            raise InputError(
                f"{key}: {plugin} is listed twice, and only one would get its messages"
            )
        services[name] = service
    return dict(services)


def load_plugin(key: str, plugin: Plugin, positional: int = 0) -> partial[Any]:
    """The class, with its settings bound to the parameters that follow the `positional` ones."""
    module = _import(key, plugin)
    classes = {name: each for name, each in vars(module).items() if isinstance(each, type)}
    if plugin.class_name not in classes:
        own = [name for name, each in classes.items() if each.__module__ == module.__name__]
        cause = f"{module.__name__} has no class {quote(plugin.class_name)}"
        raise InputError(f"{key}.class: {cause}; {suggest(plugin.class_name, own)}")
    build = classes[plugin.class_name]
    parameters = list(signature(build).parameters.values())
    if len(parameters) < positional:
        raise InputError(f"{key}.class: {plugin} must take the node as its first argument")
    scope = getattr(getattr_static(build, "__init__"), "__globals__", vars(module))
    arguments = _arguments(f"{key}.settings", plugin.settings, parameters[positional:], scope)
    return partial(build, **arguments)


def _import(key: str, plugin: Plugin) -> ModuleType:
    collector.run_at_exit()  # the user's module may leave files open
    path = plugin.file and plugin.file.absolute()
    if path:
        if not path.is_file():
            raise InputError(f"{key}.file: there is no file {plugin.file}; correct the path")
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # last, so that it hides no installed module
        invalidate_caches()
    try:
        module = import_module(path.stem if path else str(plugin.module))
    except Exception as error:
        raise InputError(f"{key}: cannot import {plugin}: {_describe(error)}") from error
    if path and not ((found := getattr(module, "__file__", None)) and path.samefile(found)):
        raise InputError(f"{key}.file: another module is called {quote(path.stem)}; rename yours")
    return module


def _describe(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if frame.name == "<module>"]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}{place}"


def _arguments(
    key: str, given: Mapping[str, Any], parameters: list[Parameter], scope: dict[str, Any]
) -> dict[str, Any]:
    """Each value is checked against its parameter's annotation."""
    named = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    known = {each.name: each for each in parameters if each.kind in named}
    others = next((each for each in parameters if each.kind is Parameter.VAR_KEYWORD), None)
    arguments = {}
    for name, value in given.items():
        if not (parameter := known.get(name, others)):
            raise InputError(f"{key}.{name}: unknown key; {suggest(name, known)}")
        try:
            arguments[name] = msgspec.convert(value, _kind(parameter, scope), dec_hook=decode_hook)
        except msgspec.ValidationError as error:
            raise InputError(f"{key}.{name}: {error}") from None
        except NameError as error:
            fix = "import it outside `if TYPE_CHECKING`"
            raise InputError(f"{key}.{name}: in its annotation, {error}; {fix}") from None
    for name, parameter in known.items():
        if parameter.default is Parameter.empty and name not in given:
            raise InputError(f"{key}.{name}: this key is required; add it")
    return arguments


def _kind(parameter: Parameter, scope: dict[str, Any]) -> Any:
    """Resolved one at a time, as the others may name what only a type checker imports."""
    if parameter.annotation is Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"kind": parameter.annotation})
    return get_type_hints(holder, scope, include_extras=True)["kind"]
