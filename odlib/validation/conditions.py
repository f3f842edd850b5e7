"""A rule's `row_condition`: the columns that it names, and the rows that meet it.

Great Expectations would write the condition into a string for `DataFrame.query`, which runs it as code. Here the same
comparisons are made directly, so that no column name or value is ever evaluated.
"""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from odlib.errors import OdlibError
from odlib.validation.operands import view_for_values, views_for_equality, views_for_order
from odlib.validation.views import Views

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EQUALITIES = {"==": operator.eq, "!=": operator.ne}
_MEMBERSHIPS = "IN", "NOT_IN"


def condition_columns(condition: Any) -> Iterator[str]:
    """Also the one gate for conditions: every rule's columns are asked for before it runs, even a saved model's."""
    match condition:
        case {"type": "and" | "or", "conditions": [_, *_] as parts}:
            for part in parts:
                yield from condition_columns(part)
        case {"type": "nullity", "column": {"name": str(name)}, "is_null": bool()}:
            yield name
        case {"type": "comparison", "column": {"name": str(name)}, "operator": str(sign), "parameter": parameter} if (
            _can_compare(sign, parameter)
        ):
            yield name
        case {
            "type": "column_comparison",
            "column": {"name": str(name)},
            "operator": str(sign),
            "other_column": {"name": str(other)},
        } if sign in _ORDERS or sign in _EQUALITIES:
            yield from (name, other)
        case _:
            is_code = not isinstance(condition, dict) or condition.get("type") == "pass_through"
            fault = "is an expression, which would be run as code" if is_code else "is not well formed"
            raise OdlibError(
                f"The row_condition {condition!r} {fault}. "
                "Write it with Great Expectations' Column, as in Column('amount') > 0."
            )


def _can_compare(sign: str, parameter: Any) -> bool:
    if isinstance(parameter, list):
        plain_values = all(isinstance(value, str | int | float) for value in parameter)
        return plain_values and (sign in _MEMBERSHIPS or sign in _EQUALITIES)
    return isinstance(parameter, str | int | float) and (sign in _ORDERS or sign in _EQUALITIES)


def rows_meeting(condition: dict[str, Any], views: Views) -> np.ndarray:
    """A mask over the batch."""
    if condition["type"] in ("and", "or"):
        masks = [rows_meeting(part, views) for part in condition["conditions"]]
        return np.all(masks, axis=0) if condition["type"] == "and" else np.any(masks, axis=0)
    name = condition["column"]["name"]
    if condition["type"] == "nullity":
        return views.stored(name).values.isna().to_numpy() == condition["is_null"]
    sign = condition["operator"]
    try:
        if condition["type"] == "comparison":
            return _compare_with_value(views, name, sign, condition["parameter"])
        return _compare_columns(views, name, sign, condition["other_column"]["name"])
    except TypeError as error:
        raise OdlibError(f"The row_condition on {name!r} cannot be judged: {error}.") from None


def _compare_with_value(views: Views, name: str, sign: str, parameter: Any) -> np.ndarray:
    """As in pandas, a null differs from every value, and is neither above nor below any."""
    literals = parameter if isinstance(parameter, list) else [parameter]
    view = view_for_values(views, name, literals, ordered=sign in _ORDERS)
    if not isinstance(parameter, list):
        compare = (_ORDERS | _EQUALITIES)[sign]
        return compare(view.values, view.literal(parameter)).to_numpy(bool)
    listed = view.values.isin([view.literal(literal) for literal in literals]).to_numpy()
    return listed if sign in ("IN", "==") else ~listed


def _compare_columns(views: Views, name: str, sign: str, other: str) -> np.ndarray:
    """As in Great Expectations, a row with a null on either side meets no comparison of two columns."""
    left, right = views_for_order(views, name, other) if sign in _ORDERS else views_for_equality(views, [name, other])
    compare = (_ORDERS | _EQUALITIES)[sign]
    both_present = left.values.notna() & right.values.notna()
    return (compare(left.values, right.values) & both_present).to_numpy(bool)
