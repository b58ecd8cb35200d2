"""openpi's messages: MessagePack maps, in which an array is a map of its bytes, its type and its shape.

Only the few arrays that a filter reads are decoded, and only as numbers. All else is passed on as it came.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.errors import InputError, require

ARRAY, SCALAR = b"__ndarray__", b"__npgeneric__"
NUMBERS = re.compile(r"[<>|=][iuf][1248]")
"""The types of array that are read."""


def unpack(message: Any) -> dict[Any, Any]:
    """The map in a binary message, with its arrays still encoded."""
    msgpack = require("msgpack", "serve")
    if not isinstance(message, bytes):
        raise InputError(f"it is text: {str(message).strip().rpartition(chr(10))[2]:.200}")
    try:
        content = msgpack.unpackb(message)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise InputError(f"it is not MessagePack ({type(error).__name__})") from error
    if not isinstance(content, dict):
        raise InputError(f"it is a {type(content).__name__}, and not a map")
    return content


def pack(content: Mapping[Any, Any]) -> bytes:
    """A binary message. Its values may be numpy arrays."""
    return require("msgpack", "serve").packb(content, default=_encoded)


def _encoded(array: Array) -> dict[bytes, Any]:
    return {ARRAY: True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def numbers_at(content: Mapping[Any, Any], key: str) -> Array:
    """The array, list or number under `key`."""
    if key not in content:
        raise InputError(f"it has no {key}, only {', '.join(map(str, content)):.200}")
    value = content[key]
    try:
        if not isinstance(value, dict) or SCALAR in value:
            return np.array(value[b"data"] if isinstance(value, dict) else value, np.float64)
        if not NUMBERS.fullmatch(value[b"dtype"]):
            raise ValueError(f"its type is {value[b'dtype']:.20}")
        array = np.frombuffer(value[b"data"], value[b"dtype"]).reshape(value[b"shape"])
        return array.astype(array.dtype.newbyteorder("="))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"its {key} is not an array of numbers: {error}") from error
