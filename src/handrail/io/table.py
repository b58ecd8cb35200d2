"""Tables of numbers as text: what programs, scanners and spreadsheets save. They are read a block at a time."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np

from handrail.errors import InputError
from handrail.io.header import MAX_TITLE_LINES, Header, Recognizer, bare_header, named_header
from handrail.io.lines import COMMENTS, FILLER, is_number, line_blocks, split, to_number, ungrouped

HEAD_ROWS = 100
"""The rows that are looked at to tell what a column holds."""
GROUPED = re.compile(r"[+\-\N{MINUS SIGN}]?[1-9]\d{0,2},\d{3}")
"""1,234 is a thousand and more in some places, and little more than one in others."""


class TextTable:
    """The columns of an open text file, below its titles and comments.

    Args:
        recognize: finds the names that mark a line as the header.
        enough: so many of those make it the header for sure.
        headerless: whether a file may have no header, and rows of `enough` or more numbers.

    Attributes:
        names: of the columns; empty for those that have none.
        known: what `recognize` found among them.
    """

    def __init__(self, file: TextIO, recognize: Recognizer, enough: int, headerless: bool = False) -> None:
        self._recognize, self._rest = recognize, line_blocks(file)
        self._top: list[str] = []
        filled = 0
        while filled < MAX_TITLE_LINES + HEAD_ROWS and (block := next(self._rest, None)):
            self._top += block[1]
            filled += sum(bool(line.strip(FILLER)) for line in block[1])
        header = named_header(self._top, recognize, enough)
        if headerless and (header is None or self._is_title(header, enough)):
            header = bare_header(self._top, enough)
        self._header = header or Header(0, None, [], {})
        self.names, self.known = self._header.names, self._header.known
        self._head = list(itertools.islice(self._rows(self._header), HEAD_ROWS))
        self._decimal_mark: str | None = None

    @property
    def title(self) -> str:
        """The last line above the numbers, for a message about a header that was not recognised."""
        lines = (line.strip() for line in self._top[:MAX_TITLE_LINES] if line.strip(FILLER))
        above = itertools.takewhile(lambda line: not any(map(is_number, re.split(r"[\s,;|\"]+", line))), lines)
        return "".join(list(above)[-1:])

    def head(self, column: int) -> np.ndarray:
        """A column's first cells: numbers if any is one, with NaN for those that are not; or else text."""
        cells = [row[column] for row in self._head if column < len(row)]
        values = [to_number(ungrouped(cell)) for cell in cells]
        return np.array(cells, str) if all(value is None for value in values) else np.array(values, float)

    def blocks(
        self, numbers: Sequence[int], texts: Sequence[int] = (), gaps: bool = False
    ) -> Iterator[dict[int, np.ndarray]]:
        """Read the file: for each block of rows, the cells (row,) of the columns `numbers`, as float64, and `texts`.

        An empty cell among `numbers` is NaN with `gaps`, and otherwise an error that names its line.
        """
        start = self._header.start
        for first, lines in itertools.chain([(start + 1, self._top[start:])], self._rest):
            text = "\n".join(lines)
            if any(mark in text for mark in COMMENTS):
                numbered = enumerate(lines, first)
                lines = ["" if self._header.is_comment(line, i, self._recognize) else line for i, line in numbered]
            if body := [line for line in lines if line.strip(FILLER)]:
                yield self._at_once(body, text, numbers, texts) or self._cell_by_cell(
                    lines, first, numbers, texts, gaps
                )

    def _rows(self, header: Header) -> Iterator[list[str]]:
        """The cells of the first rows."""
        lines = (line for line in self._top[header.start :] if line.strip(FILLER))
        return (split(line, header.separator) for line in lines if not line.lstrip(" ").startswith(COMMENTS))

    def _is_title(self, header: Header, enough: int) -> bool:
        """Whether a line only mentions some of the names, or has them among more words than a row has cells."""
        row = next(self._rows(header), header.names)
        is_prose = len(header.names) > len(row) and " ".join(header.names) in self._top[header.start - 1]
        return not header.fits(row) and (len(header.known) < enough or is_prose)

    def _at_once(
        self, body: list[str], text: str, numbers: Sequence[int], texts: Sequence[int]
    ) -> dict[int, np.ndarray] | None:
        """A plain block, through NumPy; None if it is ragged, or has a cell that NumPy does not read."""
        separator = self._header.separator
        if self._decimal_mark == ",":
            if "." in text or separator == "," or texts:
                return None
            body = [line.replace(",", ".") for line in body]
        kinds = [(str(i), "f8" if i in numbers else "O" if i in texts else "U1") for i in range(len(self.names))]
        try:
            table = np.loadtxt(body, kinds, delimiter=separator, quotechar='"', comments=None, ndmin=1)
        except ValueError:
            return None
        if len(table) != len(body):  # a stray quote has swallowed lines
            return None
        block = {i: table[str(i)] for i in numbers}
        if self._decimal_mark is None and any((column % 1 > 0).any() for column in block.values()):
            self._decimal_mark = "."
        return block | {i: np.strings.strip(table[str(i)].astype(str)) for i in texts}

    def _cell_by_cell(
        self, lines: list[str], first: int, numbers: Sequence[int], texts: Sequence[int], gaps: bool
    ) -> dict[int, np.ndarray]:
        """Reads ragged rows, empty cells and decimal commas, and names any fault."""
        header, values, words, commas, points = self._header, [], [], [], self._decimal_mark == "."
        for number, line in enumerate(lines, first):
            if not line.strip(FILLER):
                continue
            cells = split(line, header.separator)
            if not header.fits(cells):
                model = "the header" if any(self.names) else "the first row"
                raise InputError(f"line {number} has {len(cells)} cells, and {model} has {len(self.names)}")
            cells += [""] * (len(self.names) - len(cells))
            for i in numbers:
                cell = ungrouped(cells[i])
                if (value := math.nan if gaps and not cell else to_number(cell)) is None:
                    fault = f"{cell!r:.40}, not a number" if cell else "empty"
                    raise InputError(f"line {number}: {self.names[i] or f'column {i + 1}'} is {fault}")
                values.append(value)
                points = points or "." in cell
                if "," in cell:
                    commas.append((number, cell))
                elif "." in cell and self._decimal_mark == ",":
                    commas.insert(0, (number, cell))
            words.append([cells[i] for i in texts])
        if commas and (points or (not self._decimal_mark and all(GROUPED.fullmatch(cell) for _, cell in commas))):
            number, cell = commas[0]
            raise InputError(f"line {number}: {cell!r:.40} is ambiguous; write numbers with a point and no grouping")
        self._decimal_mark = "," if commas else "." if points else self._decimal_mark
        block = dict(zip(numbers, np.reshape(values, (len(words), -1)).T, strict=True))
        return block | dict(zip(texts, np.array(words, str).T, strict=True))
