"""Finds where the rows of a text table start, what separates its cells, and the names of its columns."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from handrail.errors import InputError
from handrail.io.lines import COMMENTS, FILLER, SPREADSHEET_ERROR, is_number, split

MAX_TITLE_LINES = 100
SEPARATORS = (",", ";", "\t", "|", None)
"""None is any run of spaces."""
COMMENT_MARK = re.compile(r"(#+|//|%+(?!time)) *(\w+: )?", re.IGNORECASE)
"""With a label that may follow it, such as `columns:`."""
USUAL_UNIT = re.compile(r"[cmk]?m|[mun]?s|sec|rad|deg|°|in|ft")
UNIT_AFTER_SPACE = re.compile(r" (?=[(\[][^()\[\]\s]+[)\]])")

Recognizer = Callable[[Sequence[str]], dict[str, int]]
"""Given a line's cells, the column of each name in it that the reader knows."""


class Header(NamedTuple):
    """The layout of a table.

    Attributes:
        start: the index of the first line that may be a row.
        names: one for each column. They are empty if the table has no header.
        known: what the `Recognizer` found among them.
    """

    start: int
    separator: str | None
    names: list[str]
    known: dict[str, int]

    @property
    def width(self) -> int:
        """The fewest cells that a row may have: those after the last name may be missing."""
        return max((i + 1 for i, name in enumerate(self.names) if name), default=len(self.names))

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether a row has a cell for each name, and nothing beyond them."""
        return len(cells) >= self.width and not any(cells[len(self.names) :])

    def is_comment(self, line: str, number: int, recognize: Recognizer) -> bool:
        """Whether a line below the header is a comment, and neither a spreadsheet's errors nor a row with a label."""
        if not line.lstrip(" ").startswith(COMMENTS):
            return False
        names = _names(line.lstrip(" "), self.separator)
        again = recognize(names) if len(names) == len(self.names) else {}
        if again.keys() == self.known.keys() and again != self.known:
            raise InputError(f"line {number} is a second header, with its columns in another order")
        cells = split(line, self.separator)
        if not self.fits(cells):
            return True
        others = [cells[i] for i in (self.known.values() if self.known else range(self.width)) if i]
        spaced = self.separator is None and cells[0] in COMMENTS
        is_row = bool(others) and not spaced and all(is_number(cell) or cell.startswith("#") for cell in others)
        return not (is_row or SPREADSHEET_ERROR.match(line))


def named_header(lines: Sequence[str], recognize: Recognizer, enough: int) -> Header | None:
    """Of the lines above the numbers, the last with most known names. A comment does not displace a plain one.

    Args:
        enough: so many known names make a line a header for sure, so that the next may be a row with text in it.
    """
    best, commented = Header(0, None, [], {}), True
    for i in _filled(lines)[:MAX_TITLE_LINES]:
        line = lines[i].strip(" ")
        if not (comment := line.startswith(COMMENTS)):
            words, row = re.findall(r"[^\s,;|\"]+", line), split(line, best.separator)
            if all(map(is_number, words)):
                if best.known or len(words) > 1:
                    break
                continue
            if len(best.known) >= enough and best.fits(row) and any(is_number(row[k]) for k in best.known.values()):
                break
        for separator in SEPARATORS:
            known = recognize(names := _names(line, separator))
            later = len(known) == len(best.known) and i >= best.start and (commented or not comment)
            if len(known) > len(best.known) or (known and later):
                best, commented = Header(i + 1, separator, names, known), comment
    if not best.known:
        return None
    rows = [i for i in _filled(lines) if i >= best.start and not lines[i].lstrip(" ").startswith(COMMENTS)][:2]
    if commented and len(rows) > 1 and len(best.names) > 2 and lines[rows[0]].strip().isdecimal():
        best = best._replace(start=rows.pop(0) + 1)  # CloudCompare's count of points
    if rows and len(best.names) > 1:  # NumPy writes a header as it is given, whatever separates the rows
        fitting = (mark for mark in (best.separator, *SEPARATORS) if best.fits(split(lines[rows[0]], mark)))
        best = best._replace(separator=next(fitting, best.separator))
    if rows and _is_units(units := [cell.strip("()[]") for cell in split(lines[rows[0]], best.separator)], best):
        pairs = itertools.zip_longest(best.names, units[: len(best.names)], fillvalue="")
        names = [f"{name} ({unit})" if unit.strip("-") else name for name, unit in pairs]
        if known := recognize(names):
            return Header(rows[0] + 1, best.separator, names, known)
    return best


def _is_units(cells: Sequence[str], header: Header) -> bool:
    """Whether the row below a header gives the columns' units."""
    return header.fits(cells) and not any(map(is_number, cells)) and any(map(USUAL_UNIT.fullmatch, cells))


def bare_header(lines: Sequence[str], width: int) -> Header:
    """The layout from the first row of `width` or more numbers. A line above it with as many cells names them."""
    above = None
    for i in _filled(lines)[:MAX_TITLE_LINES]:
        line = lines[i].strip(" ")
        if line.startswith(COMMENTS) and not SPREADSHEET_ERROR.match(line):
            continue
        separator = next((mark for mark in ";\t|" if mark in line.strip()), None)
        if separator is None and "," in line and not _has_decimal_commas(line, width):
            separator = ","
        cells = split(line, separator)
        numbers = sum(map(is_number, cells))
        has_gaps = "" in cells and numbers and numbers + cells.count("") == len(cells)
        is_index = above is None and cells == ["", *map(str, range(len(cells) - 1))]  # as pandas numbers its columns
        if not is_index and (numbers >= width or has_gaps or numbers + 1 == len(cells) == width):
            names: list[str] = [] if above is None else split(above, separator)
            return Header(i, separator, names if len(names) == len(cells) else [""] * len(cells), {})
        above = line
    raise InputError(f"its first {MAX_TITLE_LINES} lines have no row of {width} numbers, apart by spaces, tabs, , or ;")


def _has_decimal_commas(line: str, width: int) -> bool:
    """Whether spaces separate its cells, and each comma stands between digits."""
    return len(words := line.split()) >= width and all(
        is_number(word) and "," not in (word[0], word[-1]) for word in words
    )


def _filled(lines: Sequence[str]) -> list[int]:
    return [i for i, line in enumerate(lines) if line.strip(FILLER)]


def _names(line: str, separator: str | None) -> list[str]:
    """The cells of a header, which may be a comment. A unit stays with its name."""
    if mark := COMMENT_MARK.match(line):
        line = line[mark.end() :]
    return split(UNIT_AFTER_SPACE.sub("", line) if separator is None else line, separator)
