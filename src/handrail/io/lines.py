"""The lines and cells of a text table."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import TextIO

from handrail.errors import InputError

BLOCK = 2**20
"""The characters read at a time."""
MAX_LINE = 2**24
MAX_BREAKS = 1000
"""The most line breaks in one cell."""
FILLER = ' \t,;|"'
"""A line of these alone is empty."""
COMMENTS = ("#", "//", "%")
SPREADSHEET_ERROR = re.compile(r"#(N/[AD]|NV\b|[¡¿]?[A-Z/0]+[!?])")
THOUSANDS = re.compile(
    r"[+\-\N{MINUS SIGN}]?[1-9]\d{0,2}(?P<mark>[,.'\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}])"
    r"\d{3}((?P=mark)\d{3})*(?P<decimals>(?!(?P=mark))[.,]\d+)?"
)
OPENS = re.compile(r'(^|[,;\t|]) *"([^"]|"")*+$')
CONTINUES = re.compile(r'([^"]|"")*+($|" *([,;\t|]|$))')


def line_blocks(file: TextIO) -> Iterator[tuple[int, list[str]]]:
    """The number of a line, from 1, and the lines from there on, a block at a time.

    A line that ends inside quotes is joined with those that continue it. They are left empty, which keeps the numbers.
    """
    number, unread = 1, ""
    while text := unread + file.read(BLOCK) + _rest_of_line(file):
        if "\0" in text:
            raise UnicodeError
        lines, unread = text.removesuffix("\n").split("\n"), ""
        if '"' in text:
            count = len(lines)
            count = max(count, _join_quoted(lines, file))
            lines, unread = lines[:count], "".join(f"{line}\n" for line in lines[count:])
        yield number, lines
        number += len(lines)


def _rest_of_line(file: TextIO) -> str:
    rest = file.readline(MAX_LINE)
    if len(rest) == MAX_LINE:
        raise InputError(f"a line holds at most {MAX_LINE:,} characters")
    return rest


def _join_quoted(lines: list[str], file: TextIO) -> int:
    """Join in place, appending lines from `file` as needed. Returns the end of the last line that was joined.

    A quote that never closes at the end of a cell is a stray one, and joins nothing.
    """
    end = 0
    for first in [i for i, line in enumerate(lines) if line.count('"') % 2]:
        if lines[first].startswith(COMMENTS) or not OPENS.search(lines[first]):
            continue
        quotes = 1
        for last in range(first + 1, first + 1 + MAX_BREAKS):
            if last == len(lines) and (line := _rest_of_line(file)):
                lines.append(line.removesuffix("\n"))
            if last == len(lines) or not CONTINUES.match(lines[last]):
                break
            if (quotes := quotes + lines[last].count('"')) % 2 == 0:
                lines[first : last + 1] = " ".join(lines[first : last + 1]), *itertools.repeat("", last - first)
                end = last + 1
                break
    return end


def split(line: str, separator: str | None) -> list[str]:
    """The cells of a line, without the spaces and quotes round them. A separator of None is any run of spaces."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    if separator is None:
        line, separator = " ".join(line.split()), " "
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def ungrouped(cell: str) -> str:
    """A number without the marks between its thousands, where those cannot be a decimal mark."""
    match = THOUSANDS.fullmatch(cell)
    is_clear = match and (match["mark"] not in ".," or match["decimals"] or cell.count(match["mark"]) > 1)
    return cell.replace(match["mark"], "") if match and is_clear else cell


def to_number(cell: str) -> float | None:
    """The number in a cell, with a decimal point or comma; or None."""
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    """Whether `to_number` reads it."""
    return to_number(cell) is not None
