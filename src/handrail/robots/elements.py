"""The XML of robot files: its elements, and the numbers in them."""

import difflib
import stat
from collections.abc import Collection
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from handrail.arrays import Array
from handrail.errors import InputError, unknown

MAX_BYTES = 16 * 2**20
MAX_ELEMENTS = 200_000
LARGEST = 1e6
"""Of a length or an angle. A limit may be any number."""
TYPO = 0.8
"""A name that is at least this like a known one, by `difflib`'s ratio, is a misspelling of it."""
MACRO = "xacro:"


def content(path: Path) -> bytes:
    """The bytes of a file, without the padding that editors and exporters leave round its XML."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path.name} is not a file")
    if status.st_size > MAX_BYTES:
        raise InputError(f"a robot's file holds at most {MAX_BYTES // 2**20} MB")
    data = path.read_bytes()
    return data if b"\0" in data[:4] else data.lstrip().rstrip(b"\0\x1a")  # UTF-16 stays as it is


def parse(data: bytes) -> Element:
    """The root of some XML. Tags lose their prefixes, which real files often leave undeclared, except xacro's."""
    builder, parser, count = TreeBuilder(), expat.ParserCreate(), 0

    def local(tag: str) -> str:
        return tag if tag.startswith(MACRO) else tag.rpartition(":")[2]

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        if (count := count + 1) > MAX_ELEMENTS:
            raise InputError(f"a robot's file holds at most {MAX_ELEMENTS:,} elements")
        builder.start(local(tag), attributes)

    def external(*_: object) -> int:
        raise InputError("it has an external entity, which is not read: put that text in the file")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda tag: builder.end(local(tag))
    parser.CharacterDataHandler, parser.ExternalEntityRefHandler = builder.data, external
    try:
        parser.Parse(data, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two for an encoding that expat lacks
        raise InputError(f"it is not XML: {error}") from error
    return builder.close()


def text(element: Element, key: str) -> str:
    """An attribute that must be there."""
    if (value := element.get(key)) is None:
        raise InputError(f"a <{element.tag}> has no {key}")
    return value


def numbers(
    element: Element | None, key: str, count: int, default: float | None = None, most: float = LARGEST
) -> Array:
    """(count,): the numbers in an attribute. With a `default`, it and its element may be absent."""
    if default is not None and (element is None or key not in element.attrib):
        return np.full(count, default)
    assert element is not None
    words = text(element, key)
    try:
        values = np.array(words.replace(", ", " ").split(), float)
    except ValueError:
        values = np.empty(0)
    if len(values) != count or not np.abs(values).max() <= most:
        raise InputError(
            f"{key} of <{element.tag}> must be {count} finite number{'s' * (count > 1)}, not {words!r:.60}"
        )
    return values


def only(element: Element, tag: str) -> Element | None:
    """The child with this tag, if there is one. It may be repeated, but not with other values."""
    found = element.findall(tag)
    if any(other.attrib != found[0].attrib for other in found):
        raise InputError(f"a <{element.tag}> has two different <{tag}>s")
    return found[0] if found else None


def refuse_other_attributes(element: Element, known: Collection[str]) -> None:
    """Raise if an element, all of whose attributes bear on geometry, has one that would be skipped."""
    for key in element.attrib:
        if key not in known and key != "name" and ":" not in key and key != "xmlns":
            raise InputError(f"<{element.tag}> has an {unknown('attribute', key, known)}")


def refuse_misspellings(element: Element, known: Collection[str]) -> None:
    """Raise if a child or an attribute is nearly one of `known`. Other names belong to simulators, and are free."""
    for name in (*(child.tag for child in element), *element.attrib):
        if name not in known and (meant := difflib.get_close_matches(name.lower(), known, 1, TYPO)):
            raise InputError(f"<{element.tag}> has {name!r}, which would be skipped. Did you mean {meant[0]!r}?")
