"""A user's own classes, named as `module:Class,option=value`. Such a name never comes from a file."""

import inspect
import json
import os
import re
import sys
from collections.abc import Mapping
from importlib import import_module, invalidate_caches
from typing import Any, TypeVar

from handrail.errors import HandrailError, InputError, unknown

T = TypeVar("T")
TARGET = re.compile(r"(\w+(?:\.\w+)*):(\w+)")
WORDS = {"true": True, "false": False, "none": None}


def split_options(text: str) -> tuple[str, dict[str, Any]]:
    """`name,option=value,...` as the name and its options. A value is a number, a JSON value, or else text."""
    name, *pairs = re.split(r",\s*(?=\w+=)", text.strip())
    if "," in name or "=" in name:
        raise InputError(f"write a name and its options as name,option=value,option=value, not {text!r:.80}")
    options = {key: _value(value) for key, value in (pair.split("=", 1) for pair in pairs)}
    if len(options) < len(pairs):
        raise InputError(f"{text} gives an option twice")
    return name, options


def with_options(name: str, options: Mapping[str, Any]) -> str:
    """The text that `split_options` takes apart into these."""
    values = (value if isinstance(value, str) else json.dumps(value) for value in options.values())
    return ",".join([name, *map("{}={}".format, options, values)])


def _value(text: str) -> Any:
    for parse in (json.loads, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return WORDS.get(text.lower(), text)


def load_class(target: str, base: type[T]) -> type[T]:
    """The subclass of `base` that `module:Class` names. The module is installed, or lies in the current folder."""
    if not (match := TARGET.fullmatch(target)) or match[1].endswith(".py"):
        raise InputError(f"name a class as module:Class, such as mine:Push for Push in mine.py, not {target!r:.80}")
    name, attribute = match.groups()
    if name not in sys.modules and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    invalidate_caches()
    try:
        module = import_module(name)
    except Exception as error:  # it is the user's code, which may raise anything
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise InputError(f"there is no module {name}, installed or in the current folder") from error
        raise InputError(f"importing {name} failed: {_cause(error)}") from error
    if not hasattr(module, attribute):
        fitting = [key for key, own in vars(module).items() if _extends(own, base) and own is not base]
        raise unknown(f"class in {getattr(module, '__file__', None) or name}:", attribute, fitting)
    if not _extends(found := getattr(module, attribute), base):
        raise InputError(f"{target} is not a subclass of handrail.{base.__name__}")
    return found


def construct(kind: type[T], options: Mapping[str, Any], what: str) -> T:
    """`kind(**options)`. An error says that it is about `what`, such as "the method apf"."""
    parameters = inspect.signature(kind).parameters
    if all(own.kind is not own.VAR_KEYWORD for own in parameters.values()):
        for name in options.keys() - parameters:
            raise unknown(f"option for {what}:", name, parameters)
    try:
        return kind(**options)
    except HandrailError:
        raise
    except Exception as error:
        raise InputError(f"bad option for {what}: {_cause(error)}") from error


def _extends(value: Any, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base)


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
