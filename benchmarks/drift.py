"""The detection benchmark's part on drift: how often it is reported, with and without a shift."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import odlib
from benchmarks.markdown import markdown
from benchmarks.trials import SEED, Trials, verdict

TABLES = ("credit_card", "forest_cover", "htru2", "page_blocks", "mnist", "nsl_kdd")
SIZES, NIGHTS = (100, 300, 2000), 50
_TRAINING_ROWS = 10_000


def drift_trial(table: pd.DataFrame) -> dict[str, list[int]]:
    """For each size, the undisturbed nights that report drift, and the nights that report their shifted column."""
    rng = np.random.default_rng(SEED)
    table = table.sample(frac=1, random_state=rng)
    past = table[: min(len(table) // 2, _TRAINING_ROWS)]
    rest = table[len(past) :].drop(columns="label")
    model = odlib.fit(past, label="label", normal="normal" if "normal" in set(past["label"]) else None)
    varying = [c.name for c in model.fitted.schema.features if c.kind == "number" and past[c.name].nunique() > 1]

    def is_found(size: int, name: str) -> bool:
        night = rest.sample(size, random_state=rng)
        night[name] = night[name] + rng.choice([-0.5, 0.5]) * past[name].std()
        return bool(model.drift(night).set_index("column")["drifted"][name])

    def is_false(size: int) -> bool:
        return bool(model.drift(rest.sample(size, random_state=rng))["drifted"].any())

    return {
        "false": [sum(is_false(size) for _ in range(NIGHTS)) for size in SIZES],
        "found": [sum(is_found(size, name) for name in np.resize(rng.permutation(varying), NIGHTS)) for size in SIZES],
    }


def drift(trials: Trials) -> Iterator[str]:
    def table(name: str) -> pd.DataFrame:
        if name != "nsl_kdd":
            return trials.table(name)
        # Its test rows really do differ from its training rows.
        return pd.read_parquet(trials.data / "nsl_kdd.parquet").query("split == 'train'").drop(columns="split")

    found = {name: trials.result(f"drift/{name}", drift_trial, table(name)) for name in TABLES}
    headings = ["table", *(f"{what}, {size:,} rows" for what in ("undisturbed", "shifted") for size in SIZES)]
    rows = ([name, *each["false"], *each["found"]] for name, each in found.items())
    yield markdown(f"Nights with drift reported, of {NIGHTS}", headings, rows)
    yield verdict("no undisturbed night reports drift", not any(any(each["false"]) for each in found.values()))
    shifts = all(min(each["found"][1:]) == NIGHTS for each in found.values())
    yield verdict(f"half a deviation is reported, from {SIZES[1]} rows a night", shifts)
