"""A table of results, and how it is printed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from handrail.results.figures import Figure

Row = dict[str, Any]
"""Each cell is a number, a `Figure`, text or None. A number is never put into text."""
INTERVALS = "[ ] is a 95% confidence interval."
PUBLISHED = "( ) is the published figure, with its published spread."


@dataclass
class Table:
    """Its columns are the keys of its rows."""

    title: str
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    seeds: Sequence[int] = ()
    """Those of the episodes behind each row."""
    options: dict[str, Any] = field(default_factory=dict)
    """Those of the command that made it."""
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        """In the order of their first use."""
        return list(dict.fromkeys(key for row in self.rows for key in row))

    def markdown(self) -> str:
        """The rows alone, aligned."""
        columns = self.columns
        lines = [columns, *([cell(row.get(key)) for key in columns] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)

    @property
    def legend(self) -> list[str]:
        """What the brackets mean, and then the notes."""
        figures = [value for row in self.rows for value in row.values() if isinstance(value, Figure)]
        legend = [INTERVALS] * any(math.isfinite(figure.low) for figure in figures)
        legend += [PUBLISHED] * any(math.isfinite(figure.published) for figure in figures)
        return [*legend, *self.notes]

    def page(self) -> str:
        """A Markdown page: the command, the rows, the notes and the versions."""
        command = self.options.get("command_line")
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        notes = "\n".join(f"- {note}" for note in self.legend)
        parts = f"# {self.title}", command and f"```sh\n{command}\n```", self.markdown(), notes, versions
        return "\n\n".join(filter(None, parts)) + "\n"

    def __str__(self) -> str:
        return "\n".join(["", self.title, "", self.markdown(), "", *self.legend])


def cell(value: Any) -> str:
    """A value as a table shows it."""
    if isinstance(value, Figure):
        return _figure(value)
    if not isinstance(value, float):
        return "-" if value is None or value == "" else str(value).replace("|", "\\|")
    if not math.isfinite(value):
        return "-"
    if 0 < abs(value) < 1e-3:
        return f"{value:.1e}"
    return f"{value:,.{4 if 0 < abs(value) < 0.01 else 3 if abs(value) < 100 else 0}f}"


def _figure(figure: Figure) -> str:
    def shown(number: float) -> str:
        return f"{100 * number:.1f}".removesuffix(".0") if figure.percent else cell(float(number))

    unit = "%" * figure.percent
    text = shown(figure.value) + unit if math.isfinite(figure.value) else "-"
    if math.isfinite(figure.low):
        text += f" [{shown(figure.low)}, {shown(figure.high)}]"
    if math.isfinite(figure.published):
        spread = f" ± {figure.spread:g}" if math.isfinite(figure.spread) else ""
        text += f" ({figure.published * (100 if figure.percent else 1):g}{unit}{spread})"
    return text
