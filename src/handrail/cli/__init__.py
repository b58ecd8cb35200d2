"""The `handrail` command. Parsing imports nothing heavy; each command loads what it needs when it runs."""

import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from handrail.cli.parser import build_parser
from handrail.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if all is safe, 1 if something is unsafe or refused, and 2 for bad input."""
    options = build_parser().parse_args(arguments)
    try:
        return resolve_name(options.run)(options) or 0
    except (InputError, OSError) as error:
        return complain(error)
    except KeyboardInterrupt:
        print("handrail: interrupted; what was finished is kept", file=sys.stderr)
        return INTERRUPTED


def complain(error: Exception) -> int:
    """Print the cause of bad input on one line, and return the exit status for it."""
    print("handrail: error:", *str(error).split(), file=sys.stderr)
    return BAD_INPUT
