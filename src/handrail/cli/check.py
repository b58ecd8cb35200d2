"""`handrail check`."""

import json
from argparse import Namespace

from handrail.checking import check
from handrail.cli import complain
from handrail.errors import InputError
from handrail.scene import Scene


def run(options: Namespace) -> int:
    """Print the verdict on each file. A bad file does not keep the others from theirs."""
    scene, status = Scene.load(options.scene), 0
    notes: dict[str, None] = {}
    for path in options.paths:
        try:
            report = check(scene, path)
        except InputError as error:
            status = complain(error)
            continue
        print(json.dumps({"file": str(path), **report.to_dict()}) if options.json else f"{path}: {report.headline}")
        status = max(status, int(not report.safe))
        notes |= dict.fromkeys(report.notes)
    for note in () if options.json else notes:
        print(f"note: {note}")
    return status
