"""The HTML in the 3-D view's panel. Every name and cause is escaped here, so it stays text."""

from collections.abc import Iterable, Sequence
from html import escape

from handrail.plot.viewer_stage import Color

MAX_OPEN = 12
"""A longer list starts folded."""
STYLE = """<style>
.handrail { margin: 0 12px 6px; font-size: 13px; line-height: 1.4; overflow-wrap: anywhere }
.handrail p, .handrail ul { margin: 2px 0 }
.handrail ul { padding-left: 18px }
.handrail summary { font-weight: 600; cursor: pointer }
.handrail i { display: inline-block; width: 11px; height: 11px; margin-right: 5px; border-radius: 2px }
.handrail span { display: inline-block; margin-right: 12px }
@media (max-width: 36em) {
  div:has(> .mantine-Paper-root .handrail) { flex-direction: column }
  div:has(> .mantine-Paper-root .handrail) > div:has(canvas) { height: 58% !important; flex-grow: 0 !important }
  .mantine-Paper-root:has(.handrail) { width: 100% !important; max-height: 42% !important }
  .mantine-Paper-root:has(.handrail) div[style*="width: 20em"] { width: 100vw !important }
}
</style>"""
"""On a phone, the panel would lie over the scene. It goes below it."""


def block(content: str) -> str:
    """What the other functions give, ready for the panel."""
    return f'<div class="handrail">{content}</div>'


def line(text: str, color: Color | None = None) -> str:
    """A paragraph, after a swatch of any colour."""
    return f"<p>{_swatch(color) if color else ''}{escape(text)}</p>"


def legend(keys: Iterable[tuple[str, Color]]) -> str:
    """Names, each after its swatch."""
    return "<p>" + " ".join(f"<span>{_swatch(color)}{escape(name)}</span>" for name, color in keys) + "</p>"


def listing(title: str, entries: Sequence[str], folded: bool = False) -> str:
    """A whole list, with its length in its title."""
    items = "".join(f"<li>{escape(entry)}</li>" for entry in entries)
    opened = "" if folded or len(entries) > MAX_OPEN else " open"
    return f"<details{opened}><summary>{escape(title)} ({len(entries):,})</summary><ul>{items}</ul></details>" * bool(
        items
    )


def _swatch(color: Color) -> str:
    return f'<i style="background: rgb{color}"></i>'
