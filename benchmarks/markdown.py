"""Benchmarks print their results as the tables of the docs."""

from collections.abc import Iterable, Sequence
from typing import Any


def markdown(title: str, headings: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
