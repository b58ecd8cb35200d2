"""The errors that Handrail raises, and the helpers that word them."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class HandrailError(Exception):
    """The base of every error that Handrail raises on purpose."""


class InputError(HandrailError, ValueError):
    """Bad input. The message names the cause in one line, and the command line exits with status 2."""


class UnsafeError(HandrailError, RuntimeError):
    """There is no safe motion to hand over, and no position to hold."""


def unknown(what: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`: it suggests the nearest and lists them."""
    options = list(choices)
    nearest = difflib.get_close_matches(str(name).lower(), options, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(options[:40]) + (", ..." if len(options) > 40 else "")
    return InputError(f"unknown {what} {name!r}.{hint} Choices: {listed or 'none'}")


@contextmanager
def naming(what: object) -> Iterator[None]:
    """Put the name of a file, a link or a joint before an error that reading it raises."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or what}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{what}: not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what}: {error}") from error


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'{error.name} is not installed: run pip install ".[{extra}]" in Handrail\'s folder'
        ) from error
