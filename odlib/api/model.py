"""The public `Model`, and saving and loading it."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from odlib.api.keywords import DecimalMark, PathOrURL, given_keywords
from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.model.persistence import load_model, to_stored
from odlib.model.quality import Quality
from odlib.options import Missing, NightOptions, ReviewOptions
from odlib.readers.frames import Frame, as_frame, check_matrix_width, column_names
from odlib.reports.text import describe
from odlib.scoring.frame_past import with_derived_columns
from odlib.scoring.frame_types import for_each_row, for_whole_table
from odlib.scoring.frames import drift_of_frame, explain_frame, score_frame, score_with_expected_loss
from odlib.storage import versions
from odlib.training import learning


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained outlier detector. Get one from `odlib.fit` or `odlib.load`, and print it to see what training found.

    A model never changes: `learn` gives a new one.

    Attributes
    ----------
    version : str or None
        The name of the version that it was loaded from.
    threshold : float
        The score above which a row is flagged.
    quality : Quality
        The measures on held-out rows: `average_precision`, `roc_auc`, `precision`, `recall` and `false_alarm_rate`.
        They are NaN without labelled outliers.
    fitted : FittedModel
        The fitted parts. Their layout may change in any release.
    """

    fitted: FittedModel

    @property
    def version(self) -> str | None:
        return self.fitted.version

    @property
    def threshold(self) -> float:
        return self.fitted.decision.threshold

    @property
    def quality(self) -> Quality:
        return self.fitted.quality

    def score[AnyFrame](
        self,
        frame: AnyFrame,
        *,
        history: pd.DataFrame | None = None,
        amount: str | None = None,
        false_alarm_rate: float | None = None,
        contamination: float | None = None,
        missing: Missing | None = None,
        expectations: PathOrURL | None = None,
        decimal: DecimalMark | None = None,
        date_format: str | None = None,
        **options: Any,
    ) -> AnyFrame:
        """Score each row, or say why it cannot be scored.

        Parameters
        ----------
        frame : DataFrame
            Rows with the columns that the model was trained on, in any order. Other columns are ignored. A matrix
            works too. A Polars, Arrow or Dask frame gives one of its own type, and Dask's is lazy.
        history : DataFrame, optional
            For a model with a time and entities: earlier rows that training did not see, with any labels. A row that
            the model or the frame has too counts once. The model does not remember them.
        amount : str, optional
            The column that says what a missed outlier costs. The default is as in training.
        false_alarm_rate : float, optional
            Use the threshold that flags this share of normal rows.
        contamination : float, optional
            Use the threshold that flags this share of rows like the training ones.
        missing : {"auto", "drop", "keep"}, optional
            "drop" rejects every incomplete row, and "keep" scores them all. The default is as in training.
        expectations : path, optional
            A Great Expectations suite as JSON, in place of the one given to training. Only its row rules apply.
        decimal : {".", ","}, optional
            The decimal mark of numbers that are held as text.
        date_format : str, optional
            The `strptime` format of dates that are held as text and are not ISO 8601.
        **options
            Any other option of `odlib score` that says how text is read.

        Returns
        -------
        DataFrame
            On the frame's index: `score` (higher is more anomalous), `is_outlier`, `kind`, `probability`, `novelty`
            and `rejected`. A row that cannot be scored has an empty `score`, and its reason in `rejected`. With an
            amount there is also `expected_loss`, by which a night ranks its alerts: `probability` times the amount.

        Raises
        ------
        OdlibError
            If a column is missing or an option is wrong.

        Examples
        --------
        >>> from odlib import fit
        >>> from odlib.datasets import digits
        >>> history, tonight = digits()
        >>> model = fit(history, label="label", ids=["id"])
        >>> model.score(tonight.head(1).assign(pixel_3_3="smudge"))["rejected"].tolist()
        ["not a number in 'pixel_3_3': smudge"]
        """
        fitted = self._with_options(
            false_alarm_rate=false_alarm_rate,
            contamination=contamination,
            missing=missing,
            expectations=expectations,
            decimal=decimal,
            date_format=date_format,
            **options,
        )
        amount = amount or fitted.options.get("amount")
        function = partial(score_with_expected_loss, amount) if amount else score_frame
        return for_each_row(function, fitted, frame, decimal, history)

    def explain[AnyFrame](
        self,
        frame: AnyFrame,
        *,
        history: pd.DataFrame | None = None,
        false_alarm_rate: float | None = None,
        contamination: float | None = None,
        missing: Missing | None = None,
        expectations: PathOrURL | None = None,
        decimal: DecimalMark | None = None,
        date_format: str | None = None,
        **options: Any,
    ) -> AnyFrame:
        """Name the three columns that raise each row's score most.

        Explaining a row costs up to 100 times as much as scoring it, so pass the alerts only.

        Parameters
        ----------
        frame : DataFrame
            The rows to explain.
        history, false_alarm_rate, contamination, missing, expectations, decimal, date_format
            As in `score`.
        **options
            Any other option of `odlib score` that says how text is read.

        Returns
        -------
        DataFrame
            On the frame's index: `reason_1` to `reason_3`, each with the row's value (`reason_1_value`) and a typical
            one (`reason_1_typical`) as text. They are empty for a row that cannot be scored.
        """
        fitted = self._with_options(
            false_alarm_rate=false_alarm_rate,
            contamination=contamination,
            missing=missing,
            expectations=expectations,
            decimal=decimal,
            date_format=date_format,
            **options,
        )
        return for_each_row(explain_frame, fitted, frame, decimal, history)

    def drift[AnyFrame](
        self,
        frame: AnyFrame,
        *,
        history: pd.DataFrame | None = None,
        false_alarm_rate: float | None = None,
        contamination: float | None = None,
        missing: Missing | None = None,
        expectations: PathOrURL | None = None,
        decimal: DecimalMark | None = None,
        date_format: str | None = None,
        **options: Any,
    ) -> AnyFrame:
        """Compare rows with the training table, column by column.

        Parameters
        ----------
        frame : DataFrame
            The rows of a night.
        history, false_alarm_rate, contamination, missing, expectations, decimal, date_format
            As in `score`.
        **options
            Any other option of `odlib score` that says how text is read.

        Returns
        -------
        DataFrame
            The night's `drift` table: a row for each column and one for the score, with `drifted` and its `finding`.
        """
        fitted = self._with_options(
            false_alarm_rate=false_alarm_rate,
            contamination=contamination,
            missing=missing,
            expectations=expectations,
            decimal=decimal,
            date_format=date_format,
            **options,
        )
        return for_whole_table(drift_of_frame, fitted, frame, decimal, history)

    def learn(
        self,
        frame: pd.DataFrame,
        label: str | None = None,
        normal: Any = None,
        *,
        new_kind: Any = None,
        history: pd.DataFrame | None = None,
        missing: Missing | None = None,
        decimal: DecimalMark | None = None,
        date_format: str | None = None,
        **options: Any,
    ) -> Model:
        """Add the labels that an analyst gave to some rows, as `odlib learn` does.

        Parameters
        ----------
        frame : DataFrame
            The reviewed rows, such as an alerts table with a column of labels. Rows with no label are left out.
        label : str, optional
            The column of labels. By default "verdict", its training name, or "label".
        normal : value or list of values, optional
            Labels that the model does not know, and that mean a normal row.
        new_kind : value or list of values, optional
            Labels that the model does not know, and that name a new outlier kind.
        history, missing, decimal, date_format
            As in `score`. An alerts table needs no history, since it holds what was derived from it.
        **options
            Any other option of `odlib learn` that says how text is read.

        Returns
        -------
        Model
            A new model, which gives these rows and those close to them the analyst's labels. It is not saved.
        """
        given = given_keywords(
            label=label, normal=normal, new_kind=new_kind, missing=missing, decimal=decimal, date_format=date_format
        )
        settings = ReviewOptions.checked(given | options)
        frame = as_frame(frame)
        check_matrix_width(frame, self.fitted.schema, settings.label)
        frame = with_derived_columns(self.fitted, frame, settings.decimal, _optional_frame(history))
        columns = learning.columns_of(self.fitted, column_names(frame), settings.label, "The frame")
        table = Frame.from_pandas(frame, columns, settings.decimal)
        reviewed = learning.read_reviewed([table], columns, self.fitted, settings)
        return Model(learning.learn(self.fitted, reviewed, settings).model)

    def save(self, folder: PathOrURL) -> str:
        """Add this model to a folder as a new version, and make it the current one.

        A version that was chosen with `odlib models --use` stays current, unless this model was learned from it.

        Parameters
        ----------
        folder : path or fsspec URL
            The model's folder. It is made if it is absent, and its earlier versions stay.

        Returns
        -------
        str
            The name of the new version.
        """
        place = Location.from_url(folder)
        version = save_version(self.fitted, place)
        if versions.current(place) != version:
            warnings.warn(f"{version} is saved, but is not current: {versions.WHY_PINNED}.", stacklevel=2)
        return version

    def __str__(self) -> str:
        return "\n".join(describe(self.fitted))

    def __repr__(self) -> str:
        method = self.fitted.options.get("method", "auto")
        return f"<odlib.Model {method}, {len(self.fitted.schema.features)} columns: {self.quality}>"

    def _with_options(self, **options: Any) -> FittedModel:
        given = given_keywords(**options)
        return self.fitted.with_options(NightOptions.checked(given)) if given else self.fitted


def load(folder: PathOrURL, version: str | None = None) -> Model:
    """Open a saved model.

    Parameters
    ----------
    folder : path or fsspec URL
        A model's folder, or the folder of one version.
    version : str, optional
        The version's name, as `odlib models` lists it. By default the current one.

    Returns
    -------
    Model

    Raises
    ------
    OdlibError
        If there is no such model, it is damaged, or a later odlib wrote it.
    """
    return Model(load_model(versions.find(Location.from_url(folder), version)))


def save_version(fitted: FittedModel, folder: Location, promote: bool = True) -> str:
    from odlib.reports.model import model_report  # scoring need not wait for Jinja

    lineage = fitted.lineage
    extends = lineage.parent if lineage and lineage.made_by == "learn" else None
    return versions.save(to_stored(fitted), folder, partial(model_report, fitted), promote, extends)


def _optional_frame(table: Any) -> pd.DataFrame | None:
    return None if table is None else as_frame(table)
