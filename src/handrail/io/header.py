"""Finds the header of a trajectory file among its titles and comments, and tells its comments from its rows."""

import csv
import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from handrail.errors import InputError
from handrail.io.cells import FAILED
from handrail.io.columns import chosen, matches

MAX_TITLE_LINES = 50
SEPARATORS = (",", ";", "\t", "|", None)
"""None is any run of spaces."""
FILLER = ' \t,;|"'
"""A line of these alone is empty."""


class Header(NamedTuple):
    """The line that names the columns."""

    end: int
    """The offset in the text at which it ends."""
    separator: str | None
    names: list[str]
    columns: dict[str, int]
    """Where each wanted channel is."""

    def is_comment(self, line: str, number: int) -> bool:
        """Whether a line below it is a comment, and neither a spreadsheet's errors nor a row with a label."""
        if not line.startswith("#"):
            return False
        names, columns = split(_uncommented(line), self.separator), self.columns
        named = matches(names, list(columns)) if len(names) == len(self.names) else {}
        if len(named) == len(columns) and any(named[name] != [i] for name, i in columns.items()):
            raise InputError(f"line {number} is a second header, with its columns in another order")
        cells = split(line, self.separator)
        if len(cells) == len(self.names):
            marked = len(cells) > 1 and all(cells[i].startswith("#") for i in columns.values())
            if marked or FAILED.match(line):
                return False
        return not any(map(is_number, cells[1:]))


def find_header(text: str, wanted: Sequence[str]) -> Header:
    """Of the lines above the numbers, the last that names most channels. A comment does not displace a plain one."""
    best, last, commented = Header(0, None, [], {}), "", True
    for found in islice((found for found in re.finditer(r".+", text) if found[0].strip(FILLER)), MAX_TITLE_LINES):
        line = found[0]
        if not (comment := line.startswith("#")):
            words, row = re.findall(r"[^\s,;|\"]+", line), split(line, best.separator)
            if all(map(is_number, words)):
                if best.columns or len(words) > 1:
                    break
                continue
            complete = len(best.columns) >= min(2, len(wanted)) and len(row) == len(best.names)
            if complete and any(is_number(row[i]) for i in best.columns.values()):
                break  # a row with some text in it
        last = line
        for separator in SEPARATORS:
            names = split(_uncommented(line), separator)
            columns = {name: own[0] for name, own in matches(names, wanted).items()}
            closer = len(columns) == len(best.columns) and found.end() > best.end and (commented or not comment)
            if len(columns) > len(best.columns) or (columns and closer):
                best, commented = Header(found.end(), separator, names, columns), comment
    if not best.columns:
        seen = f"its header {last.strip()[:80]!r} has none of" if last else "it needs a header line with"
        raise InputError(f"{seen} the channels' names, such as {','.join(wanted)[:120]}")
    return best._replace(columns=chosen(best.names, wanted))


def split(line: str, separator: str | None) -> list[str]:
    """The cells of a line, without the spaces round them."""
    if separator is None:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def is_number(cell: str) -> bool:
    """With a decimal point or comma."""
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _uncommented(line: str) -> str:
    return line.removeprefix("#").lstrip(" ")
