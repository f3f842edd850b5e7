"""Looking back on the entities of a DataFrame's rows, in this process."""

from dataclasses import replace
from typing import cast

import pandas as pd

from odlib.history.derived import DerivedColumns
from odlib.history.events import EventReader, join
from odlib.history.lookback import Lookback
from odlib.history.past import EntityPast
from odlib.history.peers import PeerGroups
from odlib.model.fitted import FittedModel
from odlib.model.outputs import input_names
from odlib.readers.frames import Frame, column_names
from odlib.tables.names import positions, require
from odlib.workers import InProcess

_STRETCH = 2**19  # rows that one thread groups


def past_of_frame(
    model: FittedModel, frame: pd.DataFrame, decimal: str | None, history: pd.DataFrame | None
) -> DerivedColumns | None:
    model.check_history(is_given=history is not None)
    past = model.entities
    if not isinstance(past, EntityPast):
        return None
    reader = past.reader(model.schema, model.kinds)
    own = _stretches(frame, model, reader, decimal, "The frame")
    given = [] if history is None else _stretches(history, model, reader, decimal, "The history")
    return Lookback(InProcess(), None, past, reader).columns(own, "the frame", model.history, given)


def with_derived_columns(
    model: FittedModel, frame: pd.DataFrame, decimal: str | None, history: pd.DataFrame | None
) -> pd.DataFrame:
    """The frame with the columns that the model derives from its entities, unless it has them, as alerts do."""
    names = model.derived_names
    if len(positions(names, column_names(frame))) == len(names) or not len(frame):
        model.check_history(is_given=history is not None)
        return frame
    if past := past_of_frame(model, frame, decimal, history):
        return frame.assign(**past.read(0, len(frame)))
    peers = cast(PeerGroups, model.entities)
    reader = peers.reader(model.schema, model.classes)
    batches = [
        next(part.batches(reader.names, _STRETCH)) for part in _stretches(frame, model, reader, decimal, "The frame")
    ]
    return frame.assign(**join([peers(reader.read(batch)) for batch in batches]))


def _stretches(
    frame: pd.DataFrame, model: FittedModel, reader: EventReader, decimal: str | None, place: str
) -> list[Frame]:
    present = column_names(frame)
    require(input_names(reader.required_names, present, model.schema), present, place)
    trained_name = dict(zip(input_names(reader.names, present, model.schema), reader.names, strict=True))
    table = Frame.from_pandas(frame, tuple(trained_name), decimal)
    table = replace(table, columns={trained_name[name]: cells for name, cells in table.columns.items()})
    return [table.stretch(start, _STRETCH) for start in range(0, len(frame), _STRETCH)]
