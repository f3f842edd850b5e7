"""A trained model as data, and its predictions for typed rows."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from odlib.detectors.base import Detector
from odlib.detectors.novelty import Novelty
from odlib.errors import OdlibError
from odlib.features.base import Extractor
from odlib.features.encoding import Encoding
from odlib.history.base import EntityFeatures
from odlib.history.files import StoredEvents
from odlib.history.past import EntityPast
from odlib.kernels.lanes import WIDTH
from odlib.kernels.tiles import Tiles
from odlib.model.decision import Decision, Predictions
from odlib.model.diagnostics import Diagnostics
from odlib.model.lineage import Lineage, SeenRows
from odlib.model.profile import Profile
from odlib.model.quality import Quality
from odlib.model.reasons import TypicalValues, reason_columns
from odlib.model.reference_sample import ReferenceSample
from odlib.model.reviews import Reviews
from odlib.model.rounding import rounded_reasons
from odlib.model.summary import TrainingSummary
from odlib.model.weekly_profile import WeeklyProfile
from odlib.options import NightOptions, TableOptions
from odlib.tables.classes import Classes
from odlib.tables.schema import Rows, Schema
from odlib.validation.rules import Rule, read_suite, rules_of

_CHUNK_CELLS = 2**24  # features held at once: enough to spread the fixed cost of asking the members


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that leads from a row to its score. Users hold it inside an `odlib.Model`."""

    options: dict[str, Any]  # those that were given to training
    schema: Schema
    classes: Classes
    encoding: Encoding
    extractor: Extractor
    detector: Detector
    novelty: Novelty
    decision: Decision
    quality: Quality
    training_summary: TrainingSummary
    profile: Profile
    diagnostics: Diagnostics
    typical_values: TypicalValues
    reference_sample: ReferenceSample
    reviews: Reviews | None = None
    entities: EntityFeatures | None = None
    history: tuple[StoredEvents, ...] = ()  # the latest events that training saw
    lineage: Lineage | None = None  # models of format 1 have none of these three
    seen_rows: SeenRows | None = None
    weekly_profile: WeeklyProfile | None = None
    user_suite: str | None = None
    version: str | None = None  # of a model that was loaded

    @cached_property
    def kinds(self) -> Classes:
        """The trained classes, then the outlier kinds learned from reviews."""
        new = self.reviews.new_kinds if self.reviews else ()
        return Classes(self.classes.names + new, self.classes.outlier + (True,) * len(new))

    @property
    def derived_names(self) -> tuple[str, ...]:
        return self.entities.names if self.entities else ()

    @property
    def looks_back(self) -> bool:
        return isinstance(self.entities, EntityPast)

    @property
    def label_delay(self) -> datetime.timedelta | None:
        return TableOptions.checked({"label_delay": self.options.get("label_delay")}).label_delay

    @property
    def drift_time(self) -> str | None:
        """The column by which drift compares like with like."""
        return self.weekly_profile.time if self.weekly_profile else None

    def check_history(self, is_given: bool) -> None:
        if is_given and not self.looks_back:
            raise OdlibError("This model has no use for a history. Train it with --time and --entity, or give none.")

    def rules(self, present: tuple[str, ...]) -> tuple[Rule, ...]:
        """The rules of the user's suite that apply to a table with these columns."""
        return rules_of(self.user_suite, self.schema.label, present)

    def with_options(self, options: NightOptions) -> FittedModel:
        """The model with a night's own threshold, suite and reading options in place of the trained ones."""
        return replace(
            self,
            schema=self.schema.reading(options.missing, options.date_format),
            decision=self.decision.retuned(options),
            user_suite=read_suite(options.expectations) if options.expectations else self.user_suite,
        )

    def predict_chunks(self, rows: Rows) -> Iterator[tuple[slice, Predictions]]:
        """For each chunk of typed rows: which they are, and the predictions for them."""
        for start in range(0, rows.size, self._chunk_rows):
            stop = min(start + self._chunk_rows, rows.size)
            chunk = rows if rows.size <= self._chunk_rows else rows[start:stop]
            yield slice(start, stop), self.predict(self.encoding(chunk), stop - start)

    def predict(self, x: Tiles, rows: int) -> Predictions:
        """The predictions for the first so many of these encoded rows."""
        # The ensemble's members extract their own features, and only from the rows that reach them.
        detection = self.detector(x, self.extractor(x))
        predictions = self.decision(detection, self.novelty(x))
        if self.reviews and self.reviews.patterns:
            points = self.reference_sample.space(x)
            predictions = self.reviews.overrule(predictions, detection, points, self.decision.threshold)
        if self.reviews:
            predictions = self.reviews.uphold(predictions, detection, x, self.decision.threshold)
        return predictions.take(slice(rows))

    def reasons(self, rows: Rows) -> list[pa.Array]:
        """The REASON_FIELDS of typed rows."""

        def score(x: Tiles) -> np.ndarray:
            return self.predict(x, len(x) * WIDTH).score

        columns = reason_columns(rows, self.schema, self.entities, self.encoding, self.typical_values, score)
        return rounded_reasons(columns, self.schema)

    @cached_property
    def _chunk_rows(self) -> int:
        rows = min(max(_CHUNK_CELLS // self.encoding.firsts[-1], 4096), 262_144)
        return rows // WIDTH * WIDTH
