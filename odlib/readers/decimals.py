"""Which decimal mark the numbers in a block of text are written with."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SAMPLE_ROWS = 2000
_SHORT_SAMPLE_ROWS = 100  # where no comma stands before a digit, so that there is little to tell apart
_LEAST_PROOF = 0.05  # of a column's cells that have a mark: fewer may be typing errors
_MOSTLY = 0.9


def _number(digits: str) -> str:
    """A pattern for a cell of these digits, with any sign, currency or spaces around them."""
    return rf"^[^A-Za-z\d.,]*({digits})([eE][+-]?\d+)?[^A-Za-z\d.,]*$"


def _proof_of(mark: str, other: str) -> str:
    """A pattern for the cells that make no sense with the other mark."""
    grouped_with_fraction = rf"\d+([{other} \xa0]\d\d\d)+[{mark}]\d+"
    not_three_decimals = rf"\d*[{mark}](\d\d?|\d{{4,}})"
    not_a_first_group = rf"(0|\d{{4,}})[{mark}]\d+"
    grouped_twice = rf"\d{{1,3}}([{other}]\d\d\d){{2,}}"
    return _number(f"{grouped_with_fraction}|{not_three_decimals}|{not_a_first_group}|{grouped_twice}")


_PROVES_COMMA = _proof_of(",", other=".")
_PROVES_POINT = _proof_of(".", other=",")
# Dates, addresses and lists do not match this. Nor does 04.03, for its leading zero.
_ANY_NUMBER = _number(r"(0|[1-9]\d*|[1-9]\d{0,2}([., \xa0]\d\d\d)+)([.,]\d+)?|[.,]\d+")


@dataclass(frozen=True)
class DecimalMarks:
    proved: tuple[str | None, ...] = ()  # for each column, the mark that its own cells or an option settle
    guess: str | None = None  # for the others, the mark that the file's columns of numbers agree on

    @classmethod
    def given(cls, mark: str | None, columns: int) -> DecimalMarks:
        return cls((mark,) * columns)


def find_decimal_marks(table: pa.Table, delimiter: str | None = None) -> DecimalMarks:
    """The marks of a table of text, from rows spread evenly over it."""
    if not (table.num_rows and table.num_columns):
        return DecimalMarks.given(None, table.num_columns)
    rows = _SAMPLE_ROWS if _has_comma_before_digit(table) else _SHORT_SAMPLE_ROWS
    sample = table if len(table) <= rows else table.take(np.linspace(0, len(table) - 1, rows, dtype=int))
    cells = pa.chunked_array([chunk for column in sample.columns for chunk in column.chunks]).combine_chunks()

    def count(matches: pa.Array) -> np.ndarray:
        """How many cells of each column match."""
        found = matches.fill_null(False).to_numpy(zero_copy_only=False)
        return found.reshape(table.num_columns, -1).sum(axis=1)

    with_point = count(pc.match_substring(cells, "."))
    with_comma = count(pc.match_substring(cells, ","))
    comma_proofs = count(pc.match_substring_regex(cells, _PROVES_COMMA))
    point_proofs = count(pc.match_substring_regex(cells, _PROVES_POINT))
    least = _LEAST_PROOF * np.maximum(with_point, with_comma)
    proves_comma = comma_proofs - point_proofs > least
    proves_point = point_proofs - comma_proofs > least
    proved = tuple(map(_one_mark, proves_comma, proves_point, strict=True))

    with_digit = count(pc.match_substring_regex(cells, r"\d"))
    holds_numbers = count(pc.match_substring_regex(cells, _ANY_NUMBER)) >= _MOSTLY * with_digit
    suggests_comma = (holds_numbers & (comma_proofs > point_proofs)).any()
    suggests_point = (holds_numbers & (point_proofs > comma_proofs)).any()
    if delimiter == "," and not suggests_comma:  # where the comma marks decimals, it seldom separates cells
        suggests_point |= (holds_numbers & (with_point > 0)).any()
    return DecimalMarks(proved, guess=_one_mark(suggests_comma, suggests_point))


def _has_comma_before_digit(table: pa.Table) -> bool:
    """One pass over a column's bytes is much quicker than a search of each cell."""
    for column in table.columns:
        for chunk in column.chunks:
            _validity, _offsets, characters = chunk.buffers()
            if re.search(rb",\d", characters or b""):
                return True
    return False


def _one_mark(comma: bool, point: bool) -> str | None:
    if comma == point:
        return None
    return "," if comma else "."
