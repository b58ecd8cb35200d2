"""Xacro files, expanded by the `xacro` library with no ROS, and with no way for a file to run code."""

import importlib.util
import io
import math
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from handrail.errors import InputError, require
from handrail.robots.elements import content
from handrail.robots.expressions import Evaluator, Namespace, functions
from handrail.robots.packages import Packages

YAML_UNITS = {
    "radians": 1,
    "degrees": math.pi / 180,
    "meters": 1,
    "millimeters": 1e-3,
    "foot": 0.3048,
    "inches": 0.0254,
}
"""The tags that xacro gives to numbers in YAML, in radians and metres."""


def expand(path: Path, packages: Packages, args: Mapping[str, Any]) -> tuple[bytes, set[str]]:
    """The XML that a xacro file stands for with these arguments, and the arguments that it declares or reads."""
    expansion = _Expansion(packages, args)
    try:
        document = expansion.xacro.process_file(str(path.absolute()), mappings=expansion.args)
    except Exception as error:  # xacro wraps whatever an expression raises, and lets the parser's errors through
        inner = [Path(file).name for file in expansion.xacro.filestack[1:]][-1:]
        cause = "its macros or includes never end" if "maximum recursion" in str(error) else str(error)
        raise InputError(": ".join([*inner, " ".join(cause.split())[:300]])) from error
    return document.documentElement.toxml().encode(), expansion.args.used


class _Arguments(dict):
    """Notes which arguments a file declares or reads."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__({name: str(own).lower() if isinstance(own, bool) else str(own) for name, own in given.items()})
        self.used: set[str] = set()

    def __contains__(self, name: object) -> bool:
        self.used.add(str(name))
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        if name not in self:
            raise InputError(f"the argument {name} has no value: give it in args")
        return super().__getitem__(name)


class _Expansion:
    """A private copy of the library, in which all that evaluates, opens files or prints is replaced."""

    def __init__(self, packages: Packages, args: Mapping[str, Any]) -> None:
        spec: Any = require("xacro", "robots").__spec__
        self.xacro: Any = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.xacro)
        self.packages, self.args, self.evaluate = packages, _Arguments(args), Evaluator(self.xacro.Table)
        loaders = {"load_yaml": self._load_yaml, "abs_filename": self.xacro.abs_filename_spec, "dotify": dict}
        talk = {"fatal": _fail, "error": _fail, **dict.fromkeys(("message", "warning", "print_location"), _silent)}
        own = Namespace(**loaders, **talk, arg=self.args.__getitem__, tokenize=self.xacro.tokenize)
        self.symbols, self._eval_all = {**functions(), **loaders, "xacro": own}, self.xacro.eval_all
        vars(self.xacro).update(
            eval=None,  # any use of it that a later release adds must fail
            safe_eval=self.evaluate,
            _global_symbols=self.symbols,
            eval_extension=self._substitute,
            eval_all=self._visit,
            open=self._open,
            warning=_warn,
            print_location=_silent,
        )

    def _visit(self, *arguments: Any) -> None:
        self.evaluate.step()
        self._eval_all(*arguments)

    def _open(self, name: str, *_: Any, **__: Any) -> io.BytesIO:
        if unfound := re.search("package://.*", name):
            try:
                name = str(self.packages.locate(unfound[0]))
            except InputError as error:  # as an `OSError`, which an optional include passes over
                raise FileNotFoundError(0, str(error), unfound[0]) from error
        return io.BytesIO(content(Path(name)))

    def _substitute(self, text: str) -> str:
        """The value of `$(find package)`, `$(arg name)` and the like."""
        match text[2:-1].split():
            case ["find", package]:
                return self.packages.find(package)
            case ["arg", name]:
                return self.args[name]
            case ["optenv", name, *default]:
                return os.environ.get(name, " ".join(default))
            case ["env", name]:
                if name not in os.environ:
                    raise InputError(f"the environment variable {name} is not set")
                return os.environ[name]
            case ["dirname"]:
                return os.path.dirname(self.xacro.filestack[-1])
            case ["cwd"]:
                return os.getcwd()
            case ["eval", *words]:
                values = {name: self.xacro.Table._eval_literal(own) for name, own in self.args.items()}
                self.args.used.update(re.findall(r"\w+", text))
                return str(self.evaluate(" ".join(words), {**values, **functions(), "true": True, "false": False}))
        raise InputError(f"{text} is none of $(find), $(arg), $(env), $(optenv), $(dirname), $(cwd) and $(eval)")

    def _load_yaml(self, name: str) -> Any:
        yaml = require("yaml", "robots")
        loader: Any = type("Loader", (yaml.SafeLoader,), {})
        for unit, factor in YAML_UNITS.items():
            loader.add_constructor(f"!{unit}", partial(self._in_units, factor))
        return yaml.load(self._open(self.xacro.abs_filename_spec(name)), loader)

    def _in_units(self, factor: float, loader: Any, node: Any) -> float:
        return float(self.evaluate(loader.construct_scalar(node), self.symbols)) * factor


def _fail(*words: Any, **_: Any) -> None:
    raise InputError(" ".join(map(str, words)))


def _silent(*_: Any, **__: Any) -> str:
    return ""


def _warn(message: str, *_: Any, **__: Any) -> None:
    """Xacro only warns of an include that finds nothing, and part of the robot would then be missing."""
    if "matched no files" in message:
        raise InputError(message)
