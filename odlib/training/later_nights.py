"""What a model keeps of its training rows so that later ones can be set against them."""

import numpy as np

from odlib.model.fitted import FittedModel
from odlib.model.lineage import SeenRows
from odlib.model.weekly_profile import WeeklyProfile
from odlib.stats.sampling import in_proportion
from odlib.training.fitting import Features
from odlib.training.sampling import Sample
from odlib.training.time_column import find_time

_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2_000_000, 5000, 100_000


def for_later_nights(sample: Sample, features: Features, model: FittedModel) -> tuple[SeenRows, WeeklyProfile | None]:
    schema = features.schema
    time = find_time(sample, schema, features.options)
    if time is None or time.is_doubtful:
        return SeenRows.fit(sample.rows, schema, times=None), None
    seen = SeenRows.fit(sample.rows, schema, time.times)
    if time.column.kind != "timestamp":
        return seen, None
    chosen = in_proportion(sample.weights, 0, min(max(_CELLS // len(schema.features), _FEWEST_ROWS), _MOST_ROWS))
    rows = sample.rows[chosen]
    scores = np.concatenate([predictions.score for _, predictions in model.predict_chunks(rows)])
    seconds = time.times[chosen]
    return seen, WeeklyProfile.fit(rows, scores, time.column.name, seconds, schema, model.encoding, model.profile)
