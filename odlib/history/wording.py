"""Times and numbers in the words of a reason."""

import math

_UNITS = ((86_400, "day", "d"), (3600, "hour", "h"), (60, "minute", "m"), (1, "second", "s"))


def _in_largest_unit(seconds: float) -> tuple[float, str, str]:
    size, word, letter = next((unit for unit in _UNITS if seconds >= unit[0]), _UNITS[-1])
    return seconds / size, word, letter


def short_duration(seconds: float) -> str:
    """As options take it, such as 7d."""
    amount, _, letter = _in_largest_unit(seconds)
    return f"{round(amount, 1):g}{letter}"


def duration(seconds: float) -> str:
    amount, word, _ = _in_largest_unit(seconds)
    text = number(amount, 2)
    return f"{text} {word}" if text == "1" else f"{text} {word}s"


def number(value: float, digits: int = 4) -> str:
    """With so many significant digits, or more if they stand before the point."""
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
