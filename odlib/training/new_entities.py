"""Teaching a model that an entity with no past is ordinary, where its table cannot."""

import numpy as np

from odlib.features.context import EncodingContext
from odlib.features.encoding import Encoding
from odlib.history.past import EntityPast
from odlib.kernels.tiles import from_tiles
from odlib.tables.schema import Rows

_WARM_UP = 0.25  # the share of the rows, from the first on, in which entities are new because the table is
_TELLING_OUTLIERS = 3
_HIDDEN_SHARE = 0.03  # of the normal rows, for each entity alone, and again for all at once


def hide_some_pasts(
    x: np.ndarray, rows: Rows, encoding: Encoding, past: EntityPast, context: EncodingContext, seed: int
) -> None:
    """Give some normal rows of the training matrix the features of a new entity. No held-out row is used or changed.

    Otherwise a model knows new entities only from the table's first days, when no outlier had a past to explain it,
    and it flags them for that. An entity whose later newcomers include outliers is left alone: that is evidence.
    """
    assert context.targets is not None and context.times is not None
    may_learn = np.ones(rows.size, bool)
    may_learn[context.testable_rows] = False
    normal_rows = may_learn & (context.targets == 0)
    later_outliers = may_learn & (context.targets == 1) & (context.times > np.nanquantile(context.times, _WARM_UP))

    no_past = dict.fromkeys(past.names, np.full(1, np.nan, np.float32))
    (of_newcomer,) = from_tiles(encoding(Rows(1, {**rows[:1].values, **no_past})), 1)
    rng = np.random.default_rng(seed)
    hides_all = rng.random(rows.size) < _HIDDEN_SHARE
    for entity in past.entities:
        features = past.features_of(entity)
        (gap,) = (name for name, feature in features.items() if feature.measure == "since_last_row")
        is_new = np.isnan(np.asarray(rows.values[gap]))
        if np.count_nonzero(is_new & later_outliers) >= _TELLING_OUTLIERS:
            continue
        is_hidden = normal_rows & (hides_all | (rng.random(rows.size) < _HIDDEN_SHARE))
        own_columns = np.isin(encoding.names, list(features))[encoding.sources]
        x[np.ix_(is_hidden, own_columns)] = of_newcomer[own_columns]
