"""Points and matrices as text: what scanners, NumPy, pandas, CloudCompare and spreadsheets save."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handrail.clouds.arrays import MAX_POINTS, as_points
from handrail.errors import InputError
from handrail.io.cells import FAILED

PREAMBLE = 100
"""The most lines before the first row of numbers."""
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "um": 1e-6, "km": 1000.0, "in": 0.0254, "inch": 0.0254, "ft": 0.3048}
PREFIX = r"[#/%\s]*(?:(?:p|pos|position|point|field)[._ ]?)?"
AXIS = re.compile(rf"{PREFIX}([xyz])(?:[\s_(\[]+({'|'.join(UNITS)})[)\]]?)?", re.IGNORECASE)
COMMENTS = ("#", "//", "%")


def read_xyz(path: Path, scaled: bool) -> np.ndarray:
    """The columns named x, y and z, or the first three if none has a name. A row with an empty cell gives NaN.

    Unless the caller has `scaled` them itself, a header that gives a unit other than metres is refused.
    """
    with path.open(encoding="utf-8-sig") as file:
        table = Table(file)
        columns = _columns(table, scaled)
        points = table.numbers(columns)
    if table.header is None:
        as_points((len(points), table.width))
    counted = len(points) > 3 and (np.diff(points[:, 0]) > 0).all() and not (points[:, 0] % 1).any()
    if counted and table.header is None and table.width > 3:
        raise InputError("its first column counts the rows: add a header that names the columns x, y and z")
    return points


def read_matrix(path: Path) -> np.ndarray:
    """Every number of a small table."""
    with path.open(encoding="utf-8-sig") as file:
        table = Table(file)
        matrix = table.numbers(range(table.width))
    return matrix[:, ~np.isnan(matrix).all(0)].squeeze()  # a separator may end each line


def _columns(table: "Table", scaled: bool) -> list[int]:
    if table.header is None:
        return [0, 1, 2]
    named = [(i, match) for i, name in enumerate(table.header) if (match := AXIS.fullmatch(name))]
    if sorted(match[1].lower() for _, match in named) == ["x", "y", "z"]:
        units = {UNITS[(match[2] or "m").lower()] for _, match in named}
        if len(units) > 1 or (units != {1.0} and not scaled):
            raise InputError(f"its columns are not in metres: save them in one unit, and give scale = {min(units):g}")
        return [i for i, _ in sorted(named, key=lambda pair: pair[1][1].lower())]
    if table.header[:4] == ["", "0", "1", "2"]:  # pandas' index, and its names for columns that have none
        return [1, 2, 3]
    if named or table.width > 3:
        raise InputError(f"its header must name x, y and z once each, and has {', '.join(table.header):.100}")
    return [0, 1, 2]


class Table:
    """The rows of a file, after its titles and comments. The first row of three or more numbers sets the separator."""

    def __init__(self, file: Iterator[str]) -> None:
        self.lines = enumerate(file, 1)
        above: list[str] = []
        for self.first in itertools.islice(self.lines, PREAMBLE):  # noqa: B020 - kept for `numbers`
            line = self.first[1].strip(" \r\n")
            self.separator = next((mark for mark in ";\t," if mark in line.strip()), None)
            cells = self._split(line)
            numeric = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
            unnamed = cells[:4] == ["", "0", "1", "2"] and not above
            gap = "" in cells and numeric + cells.count("") == len(cells) and numeric
            if FAILED.match(line):
                break
            if (numeric >= 3 or gap) and not unnamed and not line.startswith(COMMENTS):
                break
            if numeric == 2 and not line.startswith(COMMENTS) and len(cells) == 3:
                raise InputError(f"line {self.first[0]} is not a row of numbers: {line!r:.60}")
            if line.strip(" \t,;"):
                above.append(line)
        else:
            raise InputError(f"its first {PREAMBLE} lines have no row of three numbers, apart by spaces, tabs, , or ;")
        self.width = len(cells)
        self.header = self._header(above)

    def _header(self, above: list[str]) -> list[str] | None:
        """The last line that names an axis, in any separator. Failing that, the last, if it is as wide as a row."""
        for line in reversed(above):
            line = re.sub(r"^[#/% ]*(\w+: )?", "", line)  # a label, such as "columns:"
            for names in (self._split(line), re.findall(r"[^\s,;]+(?: [(\[]\w+[)\]])?", line)):
                if any(map(AXIS.fullmatch, names)) and len(names) == self.width:
                    return names
            if sum(bool(AXIS.fullmatch(name)) for name in names) == len(names) == 3:
                raise InputError(f"its header names 3 columns, and line {self.first[0]} has {self.width}")
        names = self._split(above[-1]) if above and not above[-1].startswith(COMMENTS) else []
        return names if len(names) == self.width else None

    def _split(self, line: str) -> list[str]:
        return [cell.strip(' \t"\r\n') for cell in line.replace("\N{MINUS SIGN}", "-").split(self.separator)]

    def numbers(self, columns: "list[int] | range") -> np.ndarray:
        """Read the rest of the file: (row, len(columns))."""
        if self.width < 3:
            raise InputError(f"line {self.first[0]} has fewer than three columns")
        try:
            return np.loadtxt(self._rows(), delimiter=self.separator, usecols=list(columns), comments=None, ndmin=2)
        except (InputError, UnicodeDecodeError):
            raise
        except ValueError as error:
            raise InputError(f"line {self.first[0]} is not a row of numbers: {self.first[1].strip()!r:.60}") from error

    def _rows(self) -> Iterator[str]:
        """Each row in the form that NumPy reads. `first` follows the line last given out."""
        mark, commas, points = self.separator, 0, False
        for self.first in itertools.chain([self.first], self.lines):  # noqa: B020
            number, line = self.first
            start = line.lstrip(' \t,;"\r\n')
            if not start or (start.startswith(COMMENTS) and not FAILED.match(start)):
                continue
            if number > MAX_POINTS + PREAMBLE:
                raise InputError(f"a cloud holds at most {MAX_POINTS:,} points")
            if mark != "," and "," in line:
                commas = number
            points = points or "." in line
            if commas and points:
                raise InputError(f"the comma in line {commas} is ambiguous: write numbers with a point and no grouping")
            line = line if mark == "," else line.replace(",", ".")
            line = line.replace('"', "").replace("\N{MINUS SIGN}", "-").strip(" \r\n")
            cells = line.split(mark)
            if len(cells) != self.width:
                raise InputError(f"line {number} has {len(cells)} columns, where the first row has {self.width}")
            yield (mark or " ").join(cell or "nan" for cell in cells) if "" in cells else line
