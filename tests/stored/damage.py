"""Load models that each have one field damaged: python -m tests.stored.damage

It prints each damage before trying it, so that a crash names its cause. It runs apart, since that would end pytest.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import odlib
from odlib.locations import Location
from odlib.model.persistence import from_stored
from odlib.storage import versions
from odlib.storage.records import Record

STORED = Path(__file__).parent / "format-1"


def damaged(value):
    """Wrong values for a field, by name."""
    if isinstance(value, np.ndarray) and value.size:
        yield "short", value[:-1]
        if value.ndim > 1:
            yield "narrow", value[..., :-1]
        if value.dtype.kind == "i":
            for wrong in 2**30, -(2**30):
                changed = value.copy()
                changed.flat[value.size // 2 :] = wrong
                yield f"index {wrong}", changed
        if value.dtype == np.uint8:
            yield "reversed", value[::-1]
    elif isinstance(value, int) and not isinstance(value, bool):
        yield from (("huge", 2**30), ("negative", -5), ("zero", 0))
    elif isinstance(value, tuple) and value:
        yield "short", value[:-1]


def records_in(value):
    if isinstance(value, Record):
        yield value
        value = value.fields
    if isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from records_in(item)


def main():
    night, tried, refused = pd.read_parquet(STORED / "night.parquet"), set(), 0
    for folder in sorted(STORED.glob("models/*")):
        stored = versions.read(versions.find(Location.from_url(folder)))
        scored = odlib.load(folder).score(night).score.count()
        for record in records_in(stored.parts):
            for name, sound in record.fields.items():
                for damage, value in damaged(sound):
                    if (case := (record.tag, name, damage)) in tried:
                        continue
                    tried.add(case)
                    print(*case, flush=True)
                    record.fields[name] = value
                    try:
                        model = odlib.Model(from_stored(stored, Location.from_url(folder)))
                    except odlib.OdlibError as error:
                        assert "is damaged" in str(error)
                        refused += 1
                    else:  # what loads must work
                        assert model.score(night).score.count() == scored
                        model.explain(night[2:4])
                        model.drift(night)
                    record.fields[name] = sound
    print(f"{refused} of {len(tried)} refused")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
