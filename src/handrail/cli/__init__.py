"""The `handrail` command. Parsing imports nothing heavy; each command loads what it needs when it runs."""

import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pkgutil import resolve_name

from handrail.cli.outputs import claim_outputs
from handrail.cli.parser import build_parser
from handrail.errors import HandrailError

FAILED = 2
INTERRUPTED = 130
MAX_CAUSE = 300
"""The most characters of an unforeseen error that are shown."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if all is safe, 1 if something is unsafe or refused, and 2 for any failure."""
    options = build_parser().parse_args(arguments)
    try:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be text
        with ExitStack() as stack:
            claim_outputs(options, stack)
            status = resolve_name(options.run)(options) or 0
        print(end="", flush=True)
        return status
    except KeyboardInterrupt:
        print("handrail: interrupted; what was finished is kept", file=sys.stderr)
        return INTERRUPTED
    except (Exception, SystemExit) as error:  # left to Python, these would exit with the status of `unsafe`
        _drop_unwritable_output()
        return complain(error)


def complain(error: BaseException) -> int:
    """Print the cause of a failure on one line, and return the exit status for it. `python -X dev` adds a traceback."""
    if isinstance(error, HandrailError | OSError):
        cause = str(error)
    elif isinstance(error, MemoryError):
        cause = "there is not enough memory for this input"
    else:
        cause = f"unexpected {type(error).__name__}: {str(error)[:MAX_CAUSE]} (python -X dev -m handrail shows where)"
    with suppress(OSError):
        if sys.flags.dev_mode:
            traceback.print_exception(error)
        print("handrail: error:", *cause.split(), file=sys.stderr)
    return FAILED


def _drop_unwritable_output() -> None:
    """Python would try again at exit, and replace the status and the one line with its own."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
