"""Numbers as people and spreadsheets write them, such as `$1,200.50`, `(3,5)` and `12%`."""

import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError

STRAY_SHARE = 0.01  # of a column's cells: so few that are ambiguous cost their rows, not the run
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_NUMBER_WITH_COMMA = _NUMBER.replace(r"\.", ",")
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}((,\d\d)*({separator}\d{{3}})+)({mark}\d*)?$"
_CURRENCY = r"[$€£¥₹]"
_FULL_WIDTH = r"^[ -~\x{ff01}-\x{ff5e}\x{ffe5}]*[\x{ff10}-\x{ff19}][ -~\x{ff01}-\x{ff5e}]*$"
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2},\d{3}$"  # 1,234: about one, or about a thousand


def parse_numbers(text: pa.Array, decimal: str | None) -> pa.Array:
    """Floats from trimmed text in lower case, with null for a cell that is no number."""
    is_plain = pc.match_substring_regex(text, _NUMBER_WITH_COMMA if decimal == "," else _NUMBER).fill_null(True)
    with_point = pc.replace_substring(text, ",", ".") if decimal == "," else text
    plain_numbers = pc.if_else(is_plain, with_point, None).cast(pa.float64())

    is_formatted = pc.invert(is_plain)
    formatted = _half_width(text.filter(is_formatted))
    is_percent = pc.ends_with(formatted, "%")
    digits = _without_symbols(formatted)
    if decimal is None:
        digits = _without_ambiguous_commas(digits, len(text))
    digits = _with_point_only(digits, decimal)
    numbers = pc.if_else(pc.match_substring_regex(digits, _NUMBER), digits, None).cast(pa.float64())
    numbers = pc.if_else(is_percent, pc.divide(numbers, 100.0), numbers)
    return pc.replace_with_mask(plain_numbers, is_formatted, numbers)


def _half_width(text: pa.Array) -> pa.Array:
    """East Asian keyboards type wide digits. Other cells stay as they are, or a raised 2 would become a digit."""
    is_wide = pc.match_substring_regex(text, _FULL_WIDTH)
    return pc.if_else(is_wide, pc.utf8_normalize(text, "NFKC"), text) if is_wide.true_count else text


def _without_symbols(text: pa.Array) -> pa.Array:
    """Drop currency and percent signs, and write `(5)` and `5-` as `-5`."""
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    return pc.replace_substring_regex(text, rf"^([+-]?){_CURRENCY}\pZ?|\pZ?({_CURRENCY}|%)$", r"\1")


def _without_ambiguous_commas(text: pa.Array, column_size: int) -> pa.Array:
    ambiguous = pc.match_substring_regex(text, _EITHER_MARK)
    if ambiguous.true_count > STRAY_SHARE * column_size:
        example = text.filter(ambiguous)[0].as_py()
        raise OdlibError(
            f"the comma in {example!r} may mark decimals or thousands. Give --decimal ',' or --decimal '.'"
        )
    return pc.if_else(ambiguous, None, text)


def _with_point_only(text: pa.Array, decimal: str | None) -> pa.Array:
    """Drop the separators of thousands, and make the decimal mark a point."""
    mark, other_mark = (",", r"\.") if decimal == "," else (r"\.", ",")
    separator = rf"[{other_mark}'\x{{2019}}\pZ]"
    is_grouped = pc.match_substring_regex(text, _GROUPED.format(separator=separator, mark=mark))
    text = pc.if_else(is_grouped, pc.replace_substring_regex(text, separator, ""), text)
    if decimal == ",":
        text = pc.if_else(pc.match_substring(text, "."), None, text)  # a point that is left separated no thousands
    return text if decimal == "." else pc.replace_substring(text, ",", ".")
