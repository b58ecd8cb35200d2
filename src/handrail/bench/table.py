"""Prints a benchmark's tables, and stores them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from handrail.io.atomic import write_json

FORMAT = 1
Row = dict[str, Any]


def percent(flags: Sequence[Any]) -> str:
    """The share of `flags` that are true."""
    return f"{100 * sum(map(bool, flags)) / len(flags):.1f}%".replace(".0%", "%") if len(flags) else "-"


def cell(value: Any) -> str:
    """A value as a table shows it."""
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    if not math.isfinite(value):
        return "-"
    return f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value:.3f}" if abs(value) < 100 else f"{value:,.0f}"


def markdown(rows: Sequence[Row]) -> str:
    """An aligned Markdown table. The columns are the rows' keys."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, *([cell(row.get(key)) for key in columns] for row in rows)]
    widths = [max(len(line[i]) for line in lines) for i in range(len(columns))]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def show(title: str, rows: Sequence[Row], notes: Sequence[str] = (), store: Path | None = None) -> None:
    """Print a table with its notes and, if `store` names a JSON file, keep it there."""
    print(f"\n{title}\n\n{markdown(rows)}\n", *notes, sep="\n", flush=True)
    if store is not None:
        finite = [
            {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()} for row in rows
        ]
        write_json(store, {"format": FORMAT, "title": title, "rows": finite, "notes": list(notes)})
