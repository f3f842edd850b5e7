"""A trained model, and scoring a DataFrame with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from odlib.detectors.novelty import Novelty
from odlib.drift.profile import Profile
from odlib.features.encoding import Encoding
from odlib.kernels.lanes import WIDTH
from odlib.kernels.tiles import Tiles
from odlib.options import NightOptions, ReviewOptions
from odlib.parts import Detector, Extractor
from odlib.scoring.background import Background
from odlib.scoring.columns import ScoreColumns
from odlib.scoring.decision import Decision, Verdict
from odlib.scoring.outputs import input_names
from odlib.scoring.reasons import REASON_FIELDS, Typical, reason_columns
from odlib.scoring.reviews import Reviews
from odlib.storage import versions
from odlib.tables.batches import batch_rows
from odlib.tables.classes import Classes
from odlib.tables.frames import Frame, as_frame, column_names
from odlib.tables.locations import Location
from odlib.tables.names import require
from odlib.tables.schema import Rows, Schema
from odlib.threads import in_threads
from odlib.training.quality import Quality
from odlib.training.study import Study
from odlib.training.summary import Intake, describe
from odlib.validation.contract import columns_to_read, generated_suite
from odlib.validation.rules import Rule, read_suite, rules_of
from odlib.validation.screening import screen

_CHUNK_CELLS = 2**20  # features held at once: few enough to stay in cache, and enough to spread each call's cost


@dataclass(frozen=True, eq=False)
class Model:
    """All that leads from a row to its score. Get one from `odlib.fit` or `odlib.load`."""

    options: dict[str, Any]  # those that were given to training
    schema: Schema
    classes: Classes
    encoding: Encoding
    extractor: Extractor
    detector: Detector
    novelty: Novelty
    decision: Decision
    quality: Quality
    intake: Intake
    profile: Profile
    study: Study
    typical: Typical
    background: Background
    reviews: Reviews | None = None
    user_suite: str | None = None
    version: str | None = None  # of a model that was loaded

    def score(self, frame: pd.DataFrame, **options: Any) -> pd.DataFrame:
        """`score`, `is_outlier`, `kind`, `probability` and `novelty` for each row, on the frame's index.

        A row that cannot be scored has an empty score and its cause in `rejected`. The keywords are those of
        `odlib score`: `false_alarm_rate`, `contamination`, `missing`, `expectations`, `decimal` and `date_format`.
        """
        settings = NightOptions.checked(options) if options else None
        model = self if settings is None else self.under(settings)
        frame = as_frame(frame)
        table, rules = model.table_of(frame, settings.decimal if settings else None)
        columns = ScoreColumns(len(frame), self.kinds)

        # Threads share a wide frame in shorter stretches. GX has a fixed cost a call, which longer ones spread.
        stretch = 2**20 if rules else min(batch_rows(len(table.columns)), 2**17)

        def score_stretch(start: int) -> None:
            for screened in screen(table.stretch(start, stretch), model.schema, rules):
                columns.fill(screened, model.verdicts(screened.rows))

        in_threads(score_stretch, range(0, len(frame), stretch))
        return columns.frame(frame.index)

    def explain(self, frame: pd.DataFrame, **options: Any) -> pd.DataFrame:
        """`reason_1` to `reason_3`, each with the row's value and a typical one as text, on the frame's index.

        Every row that can be scored is explained, at up to 100 times the cost of scoring it: pass the alerts only.
        The keywords are those of `score`.
        """
        settings, frame = NightOptions.checked(options), as_frame(frame)
        model = self.under(settings)
        table, rules = model.table_of(frame, settings.decimal)
        parts = [REASON_FIELDS.empty_table()]
        for screened in screen(table, model.schema, rules):
            rejected = screened.rejections.mask
            places = pa.array(np.cumsum(~rejected) - 1, mask=rejected)
            parts.append(pa.table(model.reasons(screened.rows), schema=REASON_FIELDS).take(places))
        return pa.concat_tables(parts).to_pandas().set_axis(frame.index)

    def drift(self, frame: pd.DataFrame, **options: Any) -> pd.DataFrame:
        """The `drift` table of a night with these rows: a row for each column, and one for the score.

        The keywords are those of `score`.
        """
        from odlib.drift.in_process import drift_of

        settings = NightOptions.checked(options)
        return drift_of(self.under(settings), as_frame(frame), settings.decimal)

    def learn(self, frame: pd.DataFrame, label: str | None = None, normal: Any = None, **options: Any) -> "Model":
        """A new model that also knows the labels of these reviewed rows, as after `odlib learn`."""
        from odlib.training import learning

        settings, frame = ReviewOptions.checked({"label": label, "normal": normal} | options), as_frame(frame)
        columns = learning.columns_of(self, column_names(frame), settings.label, "The frame")
        reviewed = learning.read_reviewed([Frame.of(frame, columns, settings.decimal)], columns, self, settings)
        return learning.learn(self, reviewed, settings).model

    @cached_property
    def kinds(self) -> Classes:
        """The trained classes, then the outlier kinds learned from reviews."""
        new = self.reviews.new_kinds if self.reviews else ()
        return Classes(self.classes.names + new, self.classes.outlier + (True,) * len(new))

    def reasons(self, rows: Rows) -> list[pa.Array]:
        """The REASON_FIELDS of typed rows."""
        return reason_columns(
            rows, self.schema, self.encoding, self.typical, lambda x: self.judge(x, len(x) * WIDTH).score
        )

    def table_of(self, frame: pd.DataFrame, decimal: str | None = None) -> tuple[Frame, tuple[Rule, ...]]:
        """The columns of a frame that scoring reads, and the user's rules that apply to it."""
        present = column_names(frame)
        rules = tuple(rule for rule in self.rules(present) if rule.rejects)
        names = columns_to_read(self.schema, rules)
        table = Frame.of(frame, theirs := input_names(names, present, self.schema), decimal)
        if len(table.columns) < len(names):
            require(theirs, present, "The frame")
        if theirs != names:
            table = replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
        return table, rules

    def rules(self, present: tuple[str, ...]) -> tuple[Rule, ...]:
        return rules_of(self.user_suite, self.schema.label, present)

    def under(self, options: NightOptions) -> "Model":
        """The model with a night's own threshold, suite and reading options in place of the trained ones."""
        return replace(
            self,
            schema=self.schema.reading(options.missing, options.date_format),
            decision=self.decision.retuned(options),
            user_suite=read_suite(options.expectations) if options.expectations else self.user_suite,
        )

    def verdicts(self, rows: Rows) -> Iterator[tuple[slice, Tiles, Verdict]]:
        """For each chunk of the rows: which they are, their encoded features, and the verdict on them."""
        for start in range(0, rows.size, self._chunk):
            which = slice(start, min(start + self._chunk, rows.size))
            x = self.encoding(rows if rows.size <= self._chunk else rows[which])
            yield which, x, self.judge(x, which.stop - start)

    def judge(self, x: Tiles, rows: int) -> Verdict:
        """The verdict on encoded rows."""
        detection = self.detector(x, self.extractor(x))
        verdict = self.decision(detection, self.novelty(x))
        if self.reviews and self.reviews.patterns:
            verdict = self.reviews.overrule(verdict, detection, self.background.space(x), self.decision.threshold)
        return Verdict(*(None if each is None else each[:rows] for each in vars(verdict).values()))  # type: ignore[arg-type]

    @cached_property
    def _chunk(self) -> int:
        return min(max(_CHUNK_CELLS // self.encoding.firsts[-1], 4096), 65_536) // WIDTH * WIDTH

    def save(self, folder: str | PathLike[str]) -> str:
        """Add this model to a folder as a new version, make it the current one, and return the version's name."""
        from odlib.reports.model import model_report

        return versions.save(self, Location.of(folder), generated_suite(self.schema), partial(model_report, self))

    def __str__(self) -> str:
        return "\n".join(describe(self))

    def __repr__(self) -> str:
        return (
            f"<odlib.Model {self.options.get('method', 'auto')}, {len(self.schema.features)} columns: {self.quality}>"
        )


def load(folder: str | PathLike[str], version: str | None = None) -> Model:
    """The current model in a folder or fsspec URL, or the named version."""
    return versions.load(Model, versions.find(Location.of(folder), version))
