"""`handrail audit`."""

import csv
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any

from tqdm import tqdm

from handrail.auditing.audit import Audit
from handrail.auditing.violation import Violation
from handrail.cli import complain
from handrail.errors import InputError
from handrail.io.atomic import replacing
from handrail.io.lock import claimed
from handrail.io.scene import named_files
from handrail.io.trajectories import as_text
from handrail.plot.clearance import plot_clearance, refuse_unplottable
from handrail.recordings import open_recording, recordings_in
from handrail.scene import Scene

COLUMNS = [own.name for own in fields(Violation)]
LINE = "{:>7}  {:<17}  {:<22}  {:<20}  {:>9}  {}"
HEADER = LINE.format("episode", "signal", "rows", "seconds", "depth", "constraint")
BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


def run(options: Namespace) -> int:
    """List the violations in each recording. A bad one does not keep the others from their audit."""
    scene, status, notes, profiles = Scene.load(options.scene), 0, dict[str, None](), {}
    paths = _inputs(options)
    with ExitStack() as stack:
        for out in filter(None, (options.csv, options.plot)):
            stack.enter_context(claimed(out.parent, out.name))
        save = _table_file(options.csv, stack)
        for path in paths:
            with tqdm(desc=path.name, total=1.0, bar_format=BAR, leave=False, disable=None) as bar:
                try:
                    recording = open_recording(scene, path, options.signals, options.channels, options.units)
                    audit = Audit(recording, bool(options.plot), _progress(bar))
                    count = _list(audit, options.json, save, bar)
                except InputError as error:
                    bar.close()
                    status = complain(error)
                    continue
            found = f"unsafe: {_counted(count, 'violation')}" if count else "safe: no violation"
            verdict = f"{path}: {found} in {_counted(audit.rows, 'row')} of {_counted(audit.episodes, 'episode')}"
            status, profiles[verdict] = max(status, int(count > 0)), audit.profiles
            if not options.json:
                print(verdict)
            notes |= dict.fromkeys(f"{path}: {own}" if own in recording.notes else own for own in audit.notes)
    for note in notes:
        print(f"note: {note}", file=sys.stderr if options.json else sys.stdout)
    if options.plot and profiles:
        plot_clearance(options.plot, profiles)
    return status


def _inputs(options: Namespace) -> list[Path]:
    """The recordings. An earlier table of violations is none, and is the only file that the new one may replace."""
    paths = []
    for given in options.paths:
        found = [own for own in recordings_in(given) if own == given or not _is_table(own)]
        if not found:
            raise InputError(f"{given}: there is no log, trajectory file, data set or bag in this folder")
        paths += found
    if options.csv and options.csv.exists() and not _is_table(options.csv):
        raise InputError(f"{options.csv} exists, and is not a table of violations: choose another name")
    if options.plot:
        refuse_unplottable(options.plot, len(paths))
        if options.plot.exists() and any(
            own.exists() and own.samefile(options.plot) for own in named_files(options.scene)
        ):
            raise InputError(f"the plot {options.plot} would replace a file that the scene names")
    return paths


def _is_table(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(1000).decode("utf-8-sig", "replace").strip() == ",".join(COLUMNS)


def _table_file(path: Path | None, stack: ExitStack) -> Callable[[Iterable[Any]], Any]:
    """Writes a row of the CSV file, if there is one."""
    if path is None:
        return lambda cells: None
    writer = csv.writer(stack.enter_context(stack.enter_context(replacing(path)).open("w", 1, "utf-8", "replace", "")))
    writer.writerow(COLUMNS)
    return lambda cells: writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)


def _progress(bar: tqdm) -> Callable[[Audit], None]:
    def show(audit: Audit) -> None:
        bar.set_postfix_str(f"{audit.rows:,} rows", refresh=False)
        bar.update(audit.recording.done - bar.n)

    return show


def _list(audit: Audit, as_json: bool, save: Callable[[Iterable[Any]], Any], bar: tqdm) -> int:
    """Print and save the violations as they are found, and return how many there are."""
    count = 0
    for count, violation in enumerate(audit, 1):
        save((content := violation.to_dict()).values())
        bar.clear()
        print(json.dumps(content) if as_json else f"{HEADER}\n" * (count == 1) + _line(violation))
    return count


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _line(own: Violation) -> str:
    seconds = "" if own.start_time is None else f"{own.start_time:.3f} to {own.end_time:.3f}"
    what = f"{own.constraint if own.depth > 0 else own.reason}" + f", by {own.link}" * bool(own.link)
    line = LINE.format(own.episode, own.signal, f"{own.start:.2f} to {own.end:.2f}", seconds, f"{own.depth:.3g}", what)
    return "".join(letter if letter.isprintable() else " " for letter in line)
