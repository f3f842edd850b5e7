"""How a delimited file quotes its cells, told by trying each usual way on the lines that hold a quote.

DuckDB's sniffer is no help here. It misses an escape when it may skip lines, and gives up on a ragged line otherwise.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

BACKSLASH = "\\"
_SAMPLE_BYTES = 2**15  # of each block
_SAMPLE_LINES = 500
_LEFTOVER_COST = 0.1  # of a cell that keeps its quotes or escapes, where a line that is no row costs 1
_UNUSUAL_COST = 0.95  # of a rare way of quoting: an apostrophe here and there is no sign of it
_MAY_BE_UNQUOTED = "\t|\x01"  # writers that quote nothing choose a separator that text seldom holds


@dataclass(frozen=True)
class Quoting:
    """The default is RFC 4180: double quotes, which are written twice inside a cell."""

    quote: str | None = '"'
    escape: str | None = None

    def reader(self, lines: Sequence[str], delimiter: str, strict: bool = False) -> Any:
        mode: Any = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        if self.escape:
            lines = [self.protect_backslashes(line.encode(), delimiter).decode() for line in lines]
        return csv.reader(
            lines, delimiter=delimiter, quotechar=self.quote, escapechar=self.escape, quoting=mode, strict=strict
        )

    def reduced_to(self, marks: set[str]) -> Quoting:
        """The simplest way that reads alike the lines that hold only these marks."""
        if self.escape in marks:
            return self
        if self.quote in marks:
            return Quoting(self.quote)
        return Quoting(None)

    def protect_backslashes(self, text: bytes, delimiter: str) -> bytes:
        r"""Double each backslash that escapes nothing. Parsers would drop it, from `\N` and from `C:\temp`."""
        escapable = re.escape(self.quote or f"{delimiter}\r\n").encode()
        # Split at the escaped backslashes first, so that the second of a pair is not taken for an escape.
        lone_backslash = re.compile(rb"\\(?![" + escapable + rb"])")
        pieces = [lone_backslash.sub(rb"\\\\", piece) for piece in text.split(b"\\\\")]
        return b"\\\\".join(pieces)


class OtherQuoting(Exception):
    """Later lines show that the file is not quoted as its first lines suggested. It must be read again."""

    def __init__(self, quoting: Quoting) -> None:
        self.quoting = quoting


class QuotingSniffer:
    """Keeps, for each way of quoting, how badly it has read the lines seen so far."""

    def __init__(self, delimiter: str, width: int) -> None:
        self.delimiter = delimiter
        self.width = width
        # On a tie the first is taken.
        self.costs = {Quoting(): 0.0, Quoting('"', BACKSLASH): 0.0}
        if delimiter in _MAY_BE_UNQUOTED:
            self.costs[Quoting(None)] = 0.0
        # The rare ways, each with its sign, until that sign is seen.
        self.unseen = {
            Quoting(None, BACKSLASH): BACKSLASH + delimiter,
            Quoting("'"): f"{delimiter}'",
            Quoting("'", BACKSLASH): f"{delimiter}'",
        }
        self.costs |= dict.fromkeys(self.unseen, _UNUSUAL_COST)

    @classmethod
    def for_lines(cls, lines: Sequence[str], delimiter: str) -> QuotingSniffer:
        """A sniffer that has seen these lines, the first of which is the header."""
        header = next(Quoting().reader(lines, delimiter))
        while header and not header[-1].strip():  # a separator at the line's end
            header.pop()
        return cls(delimiter, len(header)).with_first_lines(lines)

    def with_first_lines(self, lines: Sequence[str]) -> QuotingSniffer:
        self._add_lines(lines, wrapping_quotes="\"'")
        return self

    @property
    def best(self) -> Quoting:
        """A rare way of quoting needs a sign of its own. Otherwise it would win wherever a double quote is astray."""
        possible = [quoting for quoting in self.costs if quoting not in self.unseen]
        return min(possible, key=self.costs.__getitem__)

    def add_block(self, block: bytes) -> None:
        """Add a sample of the lines that tell ways of quoting apart, from the first escaped quote if there is one."""
        marks = [mark for mark in (b'"', b"'", b"\\") if mark in block]
        first_escape = block.find(b'\\"') if b'"' in marks and b"\\" in marks else -1
        if marks:
            lines = _lines_holding(marks[0], block, start=max(first_escape, 0))
            # So far into a file, a word in single quotes is part of its text.
            self._add_lines(lines, wrapping_quotes='"')

    def _add_lines(self, lines: Sequence[str], wrapping_quotes: str) -> None:
        text = "".join(self.delimiter + line for line in lines)  # so that a first cell starts as any other does
        present = {mark for mark in ('"', "'", BACKSLASH) if mark in text}
        if not present:
            return
        self.unseen = {quoting: sign for quoting, sign in self.unseen.items() if sign not in text}
        cost_of = cache(lambda quoting: self._cost(quoting, lines, wrapping_quotes))
        for quoting in self.costs:
            # Ways that differ only in marks that these lines lack read them alike.
            self.costs[quoting] += cost_of(quoting.reduced_to(present))

    def _cost(self, quoting: Quoting, lines: Sequence[str], wrapping_quotes: str) -> float:
        """The lines that give no row of their own, and a little for each cell that still looks quoted."""
        reader = quoting.reader(lines, self.delimiter, strict=True)
        cost = 0.0
        while reader.line_num < len(lines):
            lines_before = reader.line_num
            try:
                row = next(reader)
            except csv.Error:
                row = []
            line_count = reader.line_num - lines_before
            if len(row) < self.width or any(row[self.width :]):
                cost += line_count
            else:
                # Of two readings without a fault, the one that joins fewer lines cannot be hiding rows.
                cost += _LEFTOVER_COST * (line_count - 1 + _leftovers(row, wrapping_quotes))
        return cost


def _leftovers(row: list[str], wrapping_quotes: str) -> int:
    """How many cells are wrapped in quotes, or have a backslash before each quote."""
    count = 0
    for cell in row:
        if '"' in cell or "'" in cell:
            is_wrapped = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in wrapping_quotes
            is_escaped = 0 < cell.count('\\"') == cell.count('"')
            count += is_wrapped or is_escaped
    return count


def _lines_holding(mark: bytes, block: bytes, start: int) -> list[str]:
    """The first few, from the line in which `start` falls."""
    lines: list[bytes] = []
    size = 0
    while size < _SAMPLE_BYTES and (found := block.find(mark, start)) >= 0:
        line_start = block.rfind(b"\n", 0, found) + 1
        start = block.find(b"\n", found) + 1 or len(block)
        lines += block[line_start:start].splitlines(keepends=True)
        size += start - line_start
    return [line.decode(errors="replace") for line in lines[:_SAMPLE_LINES]]
