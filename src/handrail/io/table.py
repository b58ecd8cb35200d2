"""Trajectories as CSV files: a header of channel names, then a row a waypoint."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from handrail.arrays import host
from handrail.binding import TIME
from handrail.errors import InputError
from handrail.io.atomic import replacing
from handrail.io.cells import FAILED
from handrail.io.columns import chosen, matches, wanted_by
from handrail.scene import Scene
from handrail.trajectory import Trajectory

MAX_BYTES = 2**30
BLOCK = 2**20
MAX_TITLE_LINES = 50
SEPARATORS = (",", ";", "\t", "|", None)
"""None is any run of spaces."""
FILLER = ' \t,;|"'
"""A line of these alone is empty."""
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
"""1,234 is a thousand and more in some places, and little more than one in others."""


def write_trajectory(path: Path, trajectory: Trajectory, timed: bool) -> None:
    """Write every digit, so that the file gets the verdict that the numbers got; `timed` adds a `t` column."""
    rows, names = host(trajectory.rows), list(trajectory.channels)
    if timed and trajectory.times is not None and TIME not in names:
        rows, names = np.column_stack([rows, host(trajectory.times)]), [*names, TIME]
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
        return _parse(text, wanted_by(scene))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def _split(line: str, separator: str | None) -> list[str]:
    cells = (
        line.split() if separator is None else next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    )
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _header(
    lines: Iterator[tuple[int, str]], wanted: Sequence[str]
) -> tuple[int, str | None, list[str], dict[str, int]]:
    """Of the lines above the numbers, the last that names most channels: its end, separator, cells and columns."""
    best: tuple[int, str | None, list[str], dict[str, list[int]]] = (0, None, [], {})
    last, remarked = "", True  # a comment does not take the place of a plain header
    for (number, line), _ in zip(lines, range(MAX_TITLE_LINES), strict=False):
        if not line.startswith("#") and all(map(_is_number, re.findall(r"[^\s,;|\"]+", line))):
            if best[3] or len(re.findall(r"[^\s,;|\"]+", line)) > 1:
                break
            continue
        if len(best[3]) >= min(2, len(wanted)) and not line.startswith("#"):
            row = _split(line, best[1])
            if len(row) == len(best[2]) and any(_is_number(row[own[0]]) for own in best[3].values()):
                break  # a row with some text in it
        last = line
        for separator in SEPARATORS:
            cells = _split(line.removeprefix("#").lstrip(" "), separator)
            columns = matches(cells, wanted)
            closer = len(columns) == len(best[3]) and number > best[0] and (remarked or not line.startswith("#"))
            if len(columns) > len(best[3]) or (columns and closer):
                best, remarked = (number, separator, cells, columns), line.startswith("#")
    if not best[3]:
        seen = f"its header {last.strip()[:80]!r} has none of" if last else "it needs a header line with"
        raise InputError(f"{seen} the channels' names, such as {','.join(wanted)[:120]}")
    return *best[:3], chosen(best[2], wanted)


def _content(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not empty, each with the offset of its end."""
    return ((found.end(), found[0]) for found in re.finditer(r".+", text) if found[0].strip(FILLER))


def _parse(text: str, wanted: Sequence[str]) -> Trajectory:
    """A block of lines at a time, since a line as an object takes many times its length."""
    start, separator, cells, columns = _header(_content(text), wanted)
    number, pointless = text.count("\n", 0, start) + 1, text.find(".", start) < 0
    header, parts, commas = (separator, cells, columns), [], False
    while start < len(text):
        end = text.find("\n", start + BLOCK) % (len(text) + 1)
        lines = text[start:end].split("\n")
        if text.find("#", start, end) >= 0:
            lines = [line * (not _is_comment(line, i, *header)) for i, line in enumerate(lines, number)]
        if body := [line for line in lines if line.strip(FILLER)]:
            commas = commas or (separator != "," and pointless and _decimal_commas(body, separator, columns))
            try:
                parts.append(_plain([line.replace(",", ".") for line in body] if commas else body, *header))
            except ValueError:
                numbered = [(i, line) for i, line in enumerate(lines, number) if line.strip(FILLER)]
                parts.append(_cell_by_cell(numbered, *header))
        start, number = end, number + len(lines) - 1
    if not parts:
        raise InputError("it has no rows below its header")
    values, names = np.concatenate(parts), tuple(columns)
    return Trajectory(values, names, values[:, names.index(TIME)] if TIME in names else None)


def _is_comment(line: str, number: int, separator: str | None, header: list[str], columns: dict[str, int]) -> bool:
    """Whether a line below the header is a comment, and neither a spreadsheet's errors nor a row with a label."""
    if not line.startswith("#"):
        return False
    names = _split(line.removeprefix("#").lstrip(" "), separator)
    named = matches(names, list(columns)) if len(names) == len(header) else {}
    if len(named) == len(columns) and any(named[name] != [i] for name, i in columns.items()):
        raise InputError(f"line {number} is a second header, with its columns in another order")
    cells = _split(line, separator)
    errors = len(cells) == len(header) > 1 and all(cells[i].startswith("#") for i in columns.values())
    return not (errors or (FAILED.match(line) and len(cells) == len(header)) or any(map(_is_number, cells[1:])))


def _plain(body: list[str], separator: str | None, header: list[str], columns: dict[str, int]) -> np.ndarray:
    kinds = [(str(i), "f8" if i in columns.values() else "U1") for i in range(len(header))]
    table = np.loadtxt(body, kinds, delimiter=separator, quotechar='"', comments=None, ndmin=1)
    if len(table) != len(body):
        raise ValueError("an open quote has swallowed lines")
    return np.array([table[str(i)] for i in columns.values()]).T


def _decimal_commas(body: list[str], separator: str | None, columns: dict[str, int]) -> bool:
    """Whether the first lines show that commas can only be decimal marks."""
    rows = [_split(line, separator) for line in body[:20]]
    cells = [row[i] for row in rows for i in columns.values() if i < len(row)]
    return any("," in cell and not GROUPED.fullmatch(cell) for cell in cells)


def _cell_by_cell(
    lines: list[tuple[int, str]], separator: str | None, header: list[str], columns: dict[str, int]
) -> np.ndarray:
    """Reads what is not a plain table: ragged rows, decimal commas beside text. It names any fault."""
    width = max(i for i, cell in enumerate(header) if cell) + 1
    table = []
    for number, line in lines:
        cells = _split(line, separator)
        if any(cells[len(header) :]) or len(cells) < width:
            raise InputError(f"line {number} has {len(cells)} cells, and the header has {len(header)}")
        row = [cells[i].replace("\N{MINUS SIGN}", "-") for i in columns.values()]
        for name, cell in zip(columns, row, strict=True):
            if not _is_number(cell) or "_" in cell:
                raise InputError(f"line {number}: {name} is {f'{cell!r:.40}, not a number' if cell else 'empty'}")
        table.append((number, row))
    commas = [(number, cell) for number, row in table for cell in row if "," in cell]
    points = any("." in cell for _, row in table for cell in row)
    if commas and (points or all(GROUPED.fullmatch(cell) for _, cell in commas)):
        raise InputError(
            f"line {commas[0][0]}: {commas[0][1]!r} is ambiguous; write numbers with a point and no grouping"
        )
    return np.array([[float(cell.replace(",", ".")) for cell in row] for _, row in table])
