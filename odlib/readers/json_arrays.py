"""A JSON array of objects, cut into its elements without holding all of it."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from odlib.errors import OdlibError
from odlib.readers.streams import MAX_LINE

_DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)  # only where each element ends is wanted
_START = re.compile(r"\s*\[\s*(?=[{\]])")
_SEPARATOR = re.compile(r"\s*(?:,\s*|(?=\]))")


def array_elements(stream: TextIO) -> Iterator[list[str]]:
    """The text of each element, some megabytes of them at a time."""
    text = stream.read(MAX_LINE)
    start = _START.match(text)
    if start is None:
        raise OdlibError("it is a JSON array, but not of objects. Write one object for each row")
    position = start.end()
    while True:
        more = stream.read(MAX_LINE)
        # An element that starts in `text` ends within `more` at the latest.
        end_of_turn = len(text)
        text += more
        elements = []
        while position < end_of_turn and text[position] != "]":
            element, position = _next_element(text, position)
            elements.append(element)
        yield elements
        if text.startswith("]", position):
            break
        if not more:
            raise EOFError("its array is never closed")
        text = text[end_of_turn:]
        position -= end_of_turn
    if (text[position + 1 :] + stream.read(MAX_LINE)).strip():
        raise OdlibError("more follows its JSON array. Write one array, or one object on each line")


def _next_element(text: str, start: int) -> tuple[str, int]:
    """Also gives where the one after it starts."""
    try:
        _, end = _DECODER.raw_decode(text, start)
        separator = _SEPARATOR.match(text, end)
    except json.JSONDecodeError, RecursionError:
        separator = None
    if separator is None:
        raise OdlibError(
            f"its JSON array is cut short or not valid, at {text[start : start + 60]!r}, or an element is longer than "
            f"the limit of {MAX_LINE >> 20} MB. Export it again"
        )
    return text[start:end], separator.end()
