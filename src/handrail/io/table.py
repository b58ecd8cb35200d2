"""Trajectories as CSV files: a header of channel names, then a row a waypoint."""

import csv
import re
from pathlib import Path

import numpy as np

from handrail.arrays import to_numpy
from handrail.channels import TIME
from handrail.errors import InputError
from handrail.io.atomic import replacing
from handrail.io.columns import wanted_by
from handrail.io.header import FILLER, Header, find_header, is_number, split
from handrail.scene import Scene
from handrail.trajectory import Trajectory

MAX_BYTES = 2**30
BLOCK = 2**20
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
"""1,234 is a thousand and more in some places, and little more than one in others."""


def write_trajectory(path: Path, trajectory: Trajectory, timed: bool) -> None:
    """Write every digit, so that the file gets the verdict that the numbers got; `timed` adds a `t` column."""
    rows, names = to_numpy(trajectory.rows), list(trajectory.channels)
    if timed and trajectory.times is not None and TIME not in names:
        rows, names = np.column_stack([rows, to_numpy(trajectory.times)]), [*names, TIME]
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(f"'{name}" if name[0] in "=+-@" else name for name in names)  # or a spreadsheet would run it
        writer.writerows(rows.tolist())


def read_trajectory(path: Path, scene: Scene) -> Trajectory:
    """The columns of a CSV file that `scene` has a use for, matched by name in any letter case."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a trajectory file holds at most {MAX_BYTES // 2**30} GB")
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        return _parse(text, find_header(text, wanted_by(scene)))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def _parse(text: str, header: Header) -> Trajectory:
    """A block of lines at a time, since a line as an object takes many times its length."""
    start, parts, commas = header.end, [], False
    number, pointless = text.count("\n", 0, start) + 1, header.separator != "," and text.find(".", start) < 0
    while start < len(text):
        end = text.find("\n", start + BLOCK) % (len(text) + 1)
        lines = text[start:end].split("\n")
        if text.find("#", start, end) >= 0:
            lines = ["" if header.is_comment(line, i) else line for i, line in enumerate(lines, number)]
        if body := [line for line in lines if line.strip(FILLER)]:
            commas = commas or (pointless and _decimal_commas(body, header))
            try:
                parts.append(_plain([line.replace(",", ".") for line in body] if commas else body, header))
            except ValueError:
                parts.append(_cell_by_cell(lines, number, header))
        start, number = end, number + len(lines) - 1
    if not parts:
        raise InputError("it has no rows below its header")
    values, names = np.concatenate(parts), tuple(header.columns)
    return Trajectory(values, names, values[:, names.index(TIME)] if TIME in names else None)


def _plain(body: list[str], header: Header) -> np.ndarray:
    wanted = header.columns.values()
    kinds = [(str(i), "f8" if i in wanted else "U1") for i in range(len(header.names))]
    table = np.loadtxt(body, kinds, delimiter=header.separator, quotechar='"', comments=None, ndmin=1)
    if len(table) != len(body):
        raise ValueError("an open quote has swallowed lines")
    return np.array([table[str(i)] for i in wanted]).T


def _decimal_commas(body: list[str], header: Header) -> bool:
    """Whether the first lines show that commas can only be decimal marks."""
    rows = [split(line, header.separator) for line in body[:20]]
    cells = [row[i] for row in rows for i in header.columns.values() if i < len(row)]
    return any("," in cell and not GROUPED.fullmatch(cell) for cell in cells)


def _cell_by_cell(lines: list[str], first: int, header: Header) -> np.ndarray:
    """Reads what is not a plain table: ragged rows, decimal commas beside text. It names any fault."""
    _, separator, names, columns = header
    width, table = max(i for i, name in enumerate(names) if name) + 1, []
    for number, line in enumerate(lines, first):
        if not line.strip(FILLER):
            continue
        cells = split(line, separator)
        if any(cells[len(names) :]) or len(cells) < width:
            raise InputError(f"line {number} has {len(cells)} cells, and the header has {len(names)}")
        row = [cells[i].replace("\N{MINUS SIGN}", "-") for i in columns.values()]
        for name, cell in zip(columns, row, strict=True):
            if not is_number(cell) or "_" in cell:
                raise InputError(f"line {number}: {name} is {f'{cell!r:.40}, not a number' if cell else 'empty'}")
        table.append((number, row))
    commas = [(number, cell) for number, row in table for cell in row if "," in cell]
    points = any("." in cell for _, row in table for cell in row)
    if commas and (points or all(GROUPED.fullmatch(cell) for _, cell in commas)):
        raise InputError(
            f"line {commas[0][0]}: {commas[0][1]!r} is ambiguous; write numbers with a point and no grouping"
        )
    return np.array([[float(cell.replace(",", ".")) for cell in row] for _, row in table])
