"""A review budget that counts entities: an analyst opens a card once, however many of its rows are suspect."""

import numpy as np

from odlib.errors import OdlibError, listing
from odlib.kernels.hashing import NO_KEY
from odlib.model.fitted import FittedModel
from odlib.options import AlertOptions


def entity_to_count(model: FittedModel, options: AlertOptions) -> str | None:
    schema = model.schema
    name = options.top_entity or next(iter(model.options.get("entity", ())), None)
    if options.top is None or name is None:
        return None
    column = schema.column(name)
    if column is None or column.name not in schema.entities:
        its_own = f"Its entities are {listing(schema.entities)}." if schema.entities else "Train it with --entity."
        raise OdlibError(f"{name!r} is no entity of this model, so --top cannot count it. {its_own}")
    return column.name


def top_entities(keys: np.ndarray, flagged: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of rows that are ranked best first: the positions of the alerts, entity by entity, and each one's entity's rank.

    An entity ranks as its best row does. It brings its flagged rows, and any that outrank the last entity's best.
    """
    positions = np.arange(len(keys))
    own_keys = np.where(keys == NO_KEY, -1 - positions, keys)  # a row with no key stands alone
    _, best_rows, entity_of_row = np.unique(own_keys, return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(best_rows))[entity_of_row] + 1
    last_best_row = np.sort(best_rows)[:count][-1]
    chosen = np.flatnonzero((ranks <= count) & (flagged | (positions <= last_best_row)))
    chosen = chosen[np.argsort(ranks[chosen], kind="stable")]
    return chosen, ranks[chosen]
