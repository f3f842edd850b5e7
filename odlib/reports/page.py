"""HTML pages from the templates beside this file. A page is one file, and every value written into it stays text."""

import math
from functools import cache
from numbers import Integral, Real
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from odlib import errors

_NOTHING = "\N{EN DASH}"


def render(template: str, /, **values: Any) -> str:
    """Fill a template. Pages extend base.html and take tables and the like from pieces.html."""
    return _environment().get_template(template).render(values)


def readable(value: Any, digits: int = 4) -> Any:
    """A number with separators and a few significant digits, a dash for an empty value, and anything else as it is."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return _NOTHING
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    needs_no_decimals = 10 ** (digits - 1) <= abs(float(value)) < 1e15
    if isinstance(value, Integral) or needs_no_decimals:
        return f"{round(value):,}"
    return f"{float(value):.{digits}g}"


def fixed(value: float | None, places: int = 4) -> str:
    return _NOTHING if value is None or math.isnan(value) else f"{value:,.{places}f}"


def percent(share: float | None) -> str:
    return _NOTHING if share is None or math.isnan(share) else errors.percent(share)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("odlib.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"readable": readable, "fixed": fixed, "percent": percent}
    return environment
