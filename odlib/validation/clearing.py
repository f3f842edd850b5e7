"""Clearing the cells that plainly meet a simple rule, so that Great Expectations judges only the others.

Nothing here fails a cell. One that is null, or about which there is any doubt, is left for Great Expectations.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from odlib.validation.views import EXACT_IN_FLOATS

Arguments = dict[str, Any]


def plainly_passing(rule_type: str, arguments: Arguments, cells: pd.Series) -> np.ndarray | None:
    """The mask of the cells that meet the rule, or None if there is no quick way to tell."""
    clear = CLEARABLE.get(rule_type)
    return clear(cells, arguments) if clear else None


def _between(cells: pd.Series, arguments: Arguments) -> np.ndarray | None:
    low = arguments.get("min_value")
    high = arguments.get("max_value")
    if not _are_plain_numbers(cells, [bound for bound in (low, high) if bound is not None]):
        return None
    numbers = cells.to_numpy()
    passing = np.ones(len(numbers), bool)
    if low is not None:
        passing &= numbers > low if arguments.get("strict_min") else numbers >= low
    if high is not None:
        passing &= numbers < high if arguments.get("strict_max") else numbers <= high
    return passing


def _listed(cells: pd.Series, arguments: Arguments) -> np.ndarray | None:
    members = arguments.get("value_set") or []
    if _are_plain_numbers(cells, members):
        return np.isin(cells.to_numpy(), np.array(members, np.float64))
    if cells.dtype == "str" and members and all(isinstance(member, str) for member in members):
        return cells.isin(members).to_numpy()
    return None


def _unlisted(cells: pd.Series, arguments: Arguments) -> np.ndarray | None:
    listed = _listed(cells, arguments)
    return None if listed is None else ~listed & _present(cells, arguments)


def _present(cells: pd.Series, arguments: Arguments) -> np.ndarray:
    return cells.notna().to_numpy()


def _are_plain_numbers(cells: pd.Series, literals: Sequence[Any]) -> bool:
    """Whether they compare alike as integers and as floats."""
    are_exact = (type(literal) in (int, float) and abs(literal) < EXACT_IN_FLOATS for literal in literals)
    return cells.dtype.kind in "iuf" and bool(literals) and all(are_exact)


CLEARABLE: dict[str, Callable[[pd.Series, Arguments], np.ndarray | None]] = {
    "expect_column_values_to_be_between": _between,
    "expect_column_values_to_be_in_set": _listed,
    "expect_column_values_to_not_be_in_set": _unlisted,
    "expect_column_values_to_not_be_null": _present,
}
