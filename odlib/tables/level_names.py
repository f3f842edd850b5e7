"""How the levels of a category are spelled, and which spellings are one level."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Three zeros stay, since 3.000 may be three thousand.
_ZERO_FRACTION = r"^(-?\d+)[.,](00?|0{4,})$"
_BOOLEAN = r"(?i)^(true|false)$"


def standard_spelling(names: pa.Array) -> pa.Array:
    """Trimmed, with accents composed, `3.0` as `3` and `TRUE` as `True`."""
    names = pc.utf8_trim_whitespace(names)
    accented = pc.invert(pc.string_is_ascii(names))
    if accented.true_count:
        composed = [unicodedata.normalize("NFC", name) for name in names.filter(accented).to_pylist()]
        names = pc.replace_with_mask(names, accented, pa.array(composed))
    if pc.match_substring_regex(names, f"{_ZERO_FRACTION}|{_BOOLEAN}").true_count:
        names = pc.replace_substring_regex(names, _ZERO_FRACTION, r"\1")
        names = pc.if_else(pc.match_substring_regex(names, _BOOLEAN), pc.utf8_capitalize(names), names)
    return names


def without_trailing_zeros(text: pa.Array) -> pa.Array:
    """Decimals without the zeros that pad them to their scale: `2.500` as `2.5`, and `0E-9` as `0`."""
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0+$|^(-?\d+\.\d*[1-9])0+$|^(0)[Ee]-\d+$", r"\1\2\3")


def find_levels(names: pa.Array, known: pa.Array) -> np.ndarray:
    """Each name's position in `known`, or `len(known)` if it is not there.

    The exact spelling wins. Failing that, the first known level that differs only in case or in padding zeros does.
    """
    found = pc.index_in(names, known)
    if found.null_count:
        unmatched = found.is_null()
        loosely = pc.index_in(_folded(names.filter(unmatched)), _folded(known))
        found = pc.replace_with_mask(found, unmatched, loosely)
    return found.fill_null(len(known)).to_numpy()


def _folded(names: pa.Array) -> pa.Array:
    if pc.string_is_ascii(names).false_count:
        # By way of capitals, since some letters share theirs: the two Greek sigmas, and Turkish i's.
        names = pc.utf8_lower(pc.utf8_upper(names))
        names = pc.replace_substring(names, "ß", "ss")
        names = pc.replace_substring(names, "\N{COMBINING DOT ABOVE}", "")
    else:
        names = pc.ascii_lower(names)
    # The cheap tests spare a column of keys the regular expressions.
    if pc.starts_with(names, "0").true_count:
        names = pc.replace_substring_regex(names, r"^0+(\d+)$|^(0)e-\d+$", r"\1\2")
    may_be_padded = pc.ends_with(names, "0").fill_null(False)
    return pc.replace_with_mask(names, may_be_padded, without_trailing_zeros(names.filter(may_be_padded)))
