"""Tables as files. In JSON and CSV, each part of a figure is a column of numbers, and a share runs from 0 to 1."""

import csv
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.errors import InputError
from handrail.io.atomic import replacing, write_json
from handrail.io.reading import reading
from handrail.io.trajectories import as_text
from handrail.results.figures import Figure
from handrail.results.table import Row, Table

FORMAT = 2
MAX_BYTES = 2**26
PARTS = {"low": "low", "high": "high", "published": "published", "spread": "published spread"}
"""What each part of a `Figure` adds to the name of its column."""
NUMBER = r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?%?"
PRINTED = re.compile(rf"({NUMBER}|-)(?: \(({NUMBER})\))?")
"""Format 1 stored figures as they were printed, such as `1.609 (1.519)` with the published one in brackets."""


def write_table(path: Path, table: Table) -> None:
    """Write the JSON file `path`, a Markdown page, and a CSV file whose rows have the seeds, options and versions."""
    rows = [_flat(row) for row in table.rows]
    shares = [name for name in table.columns if any(getattr(row.get(name), "percent", False) for row in table.rows)]
    origin = {"seeds": list(table.seeds), "options": table.options, "versions": table.versions}
    content = {"title": table.title, "columns": table.columns, "shares": shares, "rows": rows}
    write_json(path, {"format": FORMAT, **content, "notes": list(table.notes), **origin})
    written = {name: json.dumps(value, ensure_ascii=False) for name, value in origin.items()}
    write_csv(path.with_suffix(".csv"), table.rows, written)
    with replacing(path.with_suffix(".md")) as scratch:
        scratch.write_text(table.page(), encoding="utf-8")


def write_csv(path: Path, rows: Sequence[Row], shared: Row | None = None) -> None:
    """Write `rows`, each followed by the `shared` cells. Text is quoted, and no spreadsheet takes it for a formula."""
    flat = [_flat(row) for row in rows]
    names = dict.fromkeys(name for row in rows for name in row)
    used = {name for row in flat for name in row}
    columns = [own for name in names for own in (name, *(f"{name} {part}" for part in PARTS.values())) if own in used]
    columns, shared = list(dict.fromkeys(columns)), shared or {}
    lines: list[list[Any]] = [[*columns, *shared], *([*map(row.get, columns), *shared.values()] for row in flat)]
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([as_text(value) if isinstance(value, str) else value for value in line] for line in lines)


def read_table(path: str | Path) -> Table:
    """The table in a JSON file of any format so far. Figures that format 1 kept as text come back as numbers."""
    with reading(Path(path), MAX_BYTES):
        stored = json.loads(Path(path).read_bytes())
        if not isinstance(stored, dict) or not {"format", "title", "rows"} <= stored.keys():
            raise InputError("not a table that `handrail bench` wrote")
        if stored["format"] not in (1, FORMAT):
            raise InputError(f"it has format {stored['format']!r:.20}, and this release reads formats 1 and {FORMAT}")
        if stored["format"] == 1:
            rows = [{name: _parsed(value) for name, value in row.items()} for row in stored["rows"]]
        else:
            rows = [_joined(row, stored["columns"], stored["shares"]) for row in stored["rows"]]
        notes = [str(note) for note in stored.get("notes", ())]
        origin = list(stored.get("seeds", ())), dict(stored.get("options", {})), dict(stored.get("versions", {}))
        return Table(str(stored["title"]), rows, notes, *origin)


def _flat(row: Row) -> Row:
    flat = {}
    for name, value in row.items():
        flat[name] = _plain(value.value if isinstance(value, Figure) else value)
        for field, part in PARTS.items() if isinstance(value, Figure) else ():
            if (number := _plain(getattr(value, field))) is not None:
                flat[f"{name} {part}"] = number
    return flat


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _joined(flat: Row, columns: Sequence[str], shares: Sequence[str]) -> Row:
    row = {name: flat[name] for name in columns if name in flat}
    for name, value in row.items():
        keys = {field: f"{name} {part}" for field, part in PARTS.items()}
        parts = {field: validate.number(key, flat[key]) for field, key in keys.items() if key in flat.keys() - row}
        if parts or name in shares:
            row[name] = Figure(
                math.nan if value is None else validate.number(name, value), **parts, percent=name in shares
            )
    return row


def _parsed(value: Any) -> Any:
    if not isinstance(value, str) or not (match := PRINTED.fullmatch(value)):
        return value
    if value == "-":
        return None
    own, published = (
        math.nan if text in (None, "-") else float(text.replace(",", "").replace("%", "e-2")) for text in match.groups()
    )
    return Figure(own, published=published, percent="%" in value) if match[2] or "%" in value else own
