"""Matching column names, whatever their case and spacing."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from odlib.errors import OdlibError, listing, suggestion


def plain(name: str) -> str:
    """The form in which names are compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def snake_case(name: str) -> str:
    """A name's words in lower case, joined by underscores: `paidAt` and `Paid at` both give `paid_at`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def named(names: Iterable[str]) -> tuple[str, ...]:
    """With pandas' name for a column that has none."""
    return tuple(name or f"Unnamed: {n}" for n, name in enumerate(names))


@lru_cache(maxsize=256)
def positions(wanted: tuple[str, ...], present: tuple[str, ...]) -> dict[str, int]:
    """Where each wanted column stands, if it is present. An exact name wins over one in another case or spacing.

    Failing those, `Paid At` stands for `paid_at`.
    """
    alike: dict[str, list[int]] = {}
    for position, name in enumerate(present):
        alike.setdefault(plain(name), []).append(position)
    spaced: dict[str, list[int]] = {}
    for position, name in enumerate(present):
        spaced.setdefault(plain(name.replace("_", " ")), []).append(position)
    found = {}
    for name in wanted:
        candidates = alike.get(plain(name)) or spaced.get(plain(name.replace("_", " ")), [])
        exact = [position for position in candidates if present[position] == name]
        unclaimed = [position for position in candidates if present[position] not in wanted]
        candidates = exact or unclaimed
        if len(candidates) > 1:
            raise OdlibError(f"There are {len(candidates)} columns named {name!r}. Rename or remove all but one.")
        if candidates:
            found[name] = candidates[0]
    return found


def require(wanted: Iterable[str], present: Sequence[str], place: str) -> dict[str, str]:
    """Each wanted column's spelling in `present`. Stops, naming them, if any are absent."""
    wanted = tuple(wanted)
    found = positions(wanted, tuple(present))
    if absent := [name for name in wanted if name not in found]:
        spare = [name for position, name in enumerate(present) if position not in found.values()]
        noun = "columns" if len(absent) > 1 else "column"
        hint = suggestion(absent[0], spare)
        raise OdlibError(f"{place} has no {noun} {listing(absent)}.{hint} Its columns are {listing(present)}.")
    return {name: present[position] for name, position in found.items()}
