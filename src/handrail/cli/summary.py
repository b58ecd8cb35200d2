"""`handrail summary`."""

import json
from argparse import Namespace
from textwrap import indent

from handrail.cli import complain
from handrail.errors import InputError
from handrail.logs.summary import summarize


def run(options: Namespace) -> int:
    """Print the summary of each log. The status is 1 if some call's result was not safe."""
    status = 0
    for path in options.logs:
        try:
            summary = summarize(path)
        except InputError as error:
            status = complain(error)
            continue
        content = {"file": str(path), **summary.to_dict()}
        print(json.dumps(content) if options.json else f"{path}\n{indent(str(summary), '  ')}")
        status = max(status, int(summary.unsafe > 0))
    return status
