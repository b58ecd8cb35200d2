"""Decorators that compile numerical loops with Numba, and the disk cache of the machine code."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, event

from handrail.cache import cache_folder

Loop = TypeVar("Loop", bound=Callable[..., Any])
_NUMBA: Any = numba
"""Its own annotations lack the options that are used here."""
SOURCE = Path(__file__).parent.parent
IMPORTS = re.compile(rb"^from handrail\.([\w.]+) import", re.MULTILINE)
INTERNAL = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
"""No reference counting, which would cost more than most helpers' own work, and no entry point for Python."""


def compiled(function: Loop) -> Loop:
    """An entry point that Python calls. It has IEEE arithmetic, releases the GIL, and is cached on disk."""
    kernel = _NUMBA.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if cache_folder() is not None:
        before, _NUMBA.config.CACHE_LOCATOR_CLASSES = _NUMBA.config.CACHE_LOCATOR_CLASSES, f"{__name__}.Locator"
        try:
            kernel.enable_caching()
        finally:
            _NUMBA.config.CACHE_LOCATOR_CLASSES = before
    return kernel


def helper(function: Loop) -> Loop:
    """A function that only compiled code calls. It may not allocate arrays, or return one."""
    return _once(_NUMBA.njit(forceinline=False, **INTERNAL)(function))


def vectorized(function: Loop) -> Loop:
    """A `helper` whose sums and minima may be reordered, to use vector instructions. Its numbers must be finite."""
    return _once(_NUMBA.njit(forceinline=True, fastmath=True, **INTERNAL)(function))


def allocating(function: Loop) -> Loop:
    """A `helper` that may allocate and return arrays."""
    return _once(_NUMBA.njit(forceinline=False, **{**INTERNAL, "_nrt": True})(function))


def inlined(function: Loop) -> Loop:
    """A small `helper` that is always compiled into its callers."""
    return _once(_NUMBA.njit(forceinline=True, **INTERNAL)(function))


def fused(function: Loop) -> Loop:
    """An `inlined` function whose products and sums may be rounded once and not twice, which is faster."""
    return _once(_NUMBA.njit(forceinline=True, fastmath={"contract"}, **INTERNAL)(function))


def _once(dispatcher: Any) -> Any:
    """Compile a helper once for each set of types. Numba would compile it again for each constant that it is given."""
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: template(tuple(map(numba.types.unliteral, types)), named)
    return dispatcher


class Locator(caching.UserProvidedCacheLocator):
    """Files machine code under a hash of its source. Numba's own locators miss a change in an imported module."""

    def __init__(self, py_func: Any, py_file: str) -> None:
        super().__init__(py_func, py_file)
        self.fingerprint = _fingerprint(Path(py_file))

    def get_cache_path(self) -> str:
        return f"{cache_folder()}/kernels/numba-{numba.__version__}-{self.fingerprint}"

    def get_source_stamp(self) -> str:
        return self.fingerprint

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "Locator":
        return cls(py_func, py_file)


@cache
def _fingerprint(file: Path) -> str:
    """A hash of a module, and of the modules of Handrail that it imports."""
    text = file.read_bytes()
    imported = (SOURCE.joinpath(*name.decode().split(".")).with_suffix(".py") for name in IMPORTS.findall(text))
    others = "".join(_fingerprint(other) for other in imported if other.is_file())
    return hashlib.sha256(text + others.encode()).hexdigest()[:16]


class _Progress(event.Listener):
    """Says on standard error what is being compiled, since that takes seconds."""

    def on_start(self, compiling: Any) -> None:
        kernel = compiling.data["dispatcher"]
        module = kernel.py_func.__module__
        if module.startswith("handrail.") and kernel.targetoptions.get("nogil"):
            kept = "once" if cache_folder() else "for this run alone: no cache folder is writable"
            print(f"handrail: compiling {module[9:]}.{kernel.py_func.__name__}, {kept}", file=sys.stderr, flush=True)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Progress())
