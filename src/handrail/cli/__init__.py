"""The `handrail` command. Parsing imports nothing heavy; each command loads what it needs when it runs."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from handrail.cli.parser import build_parser
from handrail.errors import HandrailError, InputError

BAD_INPUT = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if all is safe, 1 if something is unsafe or refused, and 2 for bad input."""
    options = build_parser().parse_args(arguments)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be text
    try:
        if out := getattr(options, "out", None):
            _refuse_unwritable(out)
        return resolve_name(options.run)(options) or 0
    except (HandrailError, OSError) as error:
        return complain(error)
    except MemoryError:
        return complain(InputError("there is not enough memory for this input"))
    except KeyboardInterrupt:
        print("handrail: interrupted; what was finished is kept", file=sys.stderr)
        return INTERRUPTED


def _refuse_unwritable(out: Path) -> None:
    """Before the work, and not after it."""
    folder = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not (folder.is_dir() and os.access(folder, os.W_OK)) and not (folder == out and out.is_file()):
        raise InputError(f"{out} cannot be written: {folder} is not a folder that you may write to")


def complain(error: Exception) -> int:
    """Print the cause of bad input on one line, and return the exit status for it."""
    print("handrail: error:", *str(error).split(), file=sys.stderr)
    return BAD_INPUT
