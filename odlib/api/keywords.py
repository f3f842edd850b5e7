"""The keywords of the public functions."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Literal

type Columns = str | Iterable[str]
type PathOrURL = str | PathLike[str]
type DecimalMark = Literal[".", ","]


def given_keywords(**keywords: Any) -> dict[str, Any]:
    """The keywords that were set. The others take their defaults from `odlib.options`."""
    return {name: value for name, value in keywords.items() if value is not None}
