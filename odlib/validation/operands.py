"""Which view of a column a comparison gets.

A column is seen as it is stored, as Great Expectations would see it on its own. Text is parsed in three cases: it comes
from a source with no types, training read it as numbers or times, or it is put in order against them.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from odlib.validation.views import View, Views

_NUMERIC = "number", "boolean"


def view_for_values(views: Views, name: str, literals: Sequence[Any], ordered: bool) -> View:
    """For comparing a column with a rule's own values: by their order, or else for equality."""
    texts = [literal for literal in literals if isinstance(literal, str)]
    has_numbers = any(isinstance(literal, int | float) for literal in literals)
    stored_as = views.stored_as(name)
    if ordered and has_numbers:
        return views.numbers(name)
    if stored_as == "time" or (stored_as == "number" and not ordered):
        return views.stored(name)
    if has_numbers and (views.is_untyped(name) or views.trained_kind(name) in _NUMERIC):
        return views.inferred(name, texts)
    if texts and _may_hold_times(views, name, ordered):
        times = views.times(name)
        if not any(isinstance(times.literal(text), str) for text in texts):
            return times
    return views.text(name, texts)


def _may_hold_times(views: Views, name: str, ordered: bool) -> bool:
    trained = views.trained(name)
    if trained and trained.kind == "timestamp":
        return bool(trained.date_format) or views.is_untyped(name)
    return ordered and views.is_untyped(name)


def view_for_bounds(views: Views, name: str, bounds: Sequence[Any]) -> View:
    """For the bounds of a rule, which are numbers or times and never text."""
    holds_times = views.stored_as(name) == "time"
    if bounds:
        wants_times = any(isinstance(bound, str) for bound in bounds)
    else:
        wants_times = holds_times or views.trained_kind(name) == "timestamp"
    if not wants_times:
        return views.numbers(name)
    return views.stored(name) if holds_times else views.times(name)


def views_for_equality(views: Views, names: Sequence[str]) -> list[View]:
    """For asking whether the cells of a row are equal."""
    stored = {views.stored_as(name) for name in names}
    beside_typed = stored != {"text"}

    def is_parsed(name: str, kinds: Sequence[str]) -> bool:
        return views.trained_kind(name) in kinds and (views.is_untyped(name) or beside_typed)

    if "text" in stored and all(views.stored_as(name) == "time" or is_parsed(name, ["timestamp"]) for name in names):
        return [views.times(name) for name in names]

    def view(name: str) -> View:
        if views.stored_as(name) != "text":
            return views.stored(name)
        if is_parsed(name, _NUMERIC):
            return views.inferred(name)
        return views.inferred(name, codes_as_text=True) if views.is_untyped(name) else views.text(name)

    return [view(name) for name in names]


def views_for_order(views: Views, first: str, second: str) -> list[View]:
    """For asking which of two cells of a row is the greater."""
    names = first, second
    stored = {views.stored_as(name) for name in names}
    trained = {views.trained_kind(name) for name in names}
    if stored in ({"number"}, {"time"}):
        return [views.stored(name) for name in names]
    if "time" in stored or trained == {"timestamp"}:
        return [views.times(name) for name in names]
    if "number" in stored:
        return [views.numbers(name) for name in names]
    if all(map(views.is_untyped, names)):
        return _numbers_or_text(views, names)
    if trained <= {*_NUMERIC}:
        return [views.numbers(name) for name in names]
    return [views.text(name) for name in names]


def _numbers_or_text(views: Views, names: Sequence[str]) -> list[View]:
    """A row's cells as numbers if all of them are, and else as text."""
    numbers = [views.numbers(name).values for name in names]
    texts = [views.text(name).values for name in names]
    is_text = pd.Series(False, texts[0].index)
    for number, text in zip(numbers, texts, strict=True):
        is_text |= number.isna() & text.notna()
    if not is_text.any():
        return [View(number) for number in numbers]
    return [
        View(number.astype(object).mask(is_text, text.astype(object)))
        for number, text in zip(numbers, texts, strict=True)
    ]
