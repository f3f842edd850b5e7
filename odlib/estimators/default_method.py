"""What the two estimators of the default method share: scikit-learn's input, training and scoring."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import _check_sample_weight, check_array, check_is_fitted, validate_data

from odlib.api import Model
from odlib.errors import OdlibError
from odlib.estimators.base import seed_from
from odlib.model.persistence import PreviousVersion
from odlib.options import FitOptions
from odlib.readers.frames import Frame, as_frame, column_names
from odlib.tables.cells import one_array
from odlib.training.sampling import Sample
from odlib.training.sequence import Training
from odlib.training.survey import TrainingSetup
from odlib.workers import Handle, InProcess


class DefaultMethodEstimator(BaseEstimator):
    """Its parameters carry the names of the options they set."""

    random_state: Any
    model_: Model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _training_frame(self, X: Any) -> pd.DataFrame:
        frame = self._checked_frame(X, reset=True)
        if len(frame) < 2:
            raise OdlibError(f"Too few rows to learn from: n_samples={len(frame)}.")
        self._columns = column_names(frame)
        frame = frame.set_axis(self._columns, axis=1)
        for place, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, pd.ArrowDtype):  # Polars stores text as views, whose rows pandas cannot take
                frame.isetitem(place, pd.arrays.ArrowExtensionArray(one_array(pa.array(frame.iloc[:, place]))))
        return frame

    def _frame_to_score(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "model_")
        return self._checked_frame(X, reset=False).set_axis(self._columns, axis=1)

    def _checked_frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if _is_frame(X):
            frame = as_frame(X)
        else:
            # NumPy would turn the numbers of a list into text, if it has any.
            cells = np.array(X, object) if isinstance(X, list | tuple) else X
            matrix = check_array(cells, dtype=None, ensure_all_finite=False, estimator=self)
            frame = pd.DataFrame(matrix).infer_objects()
        validate_data(self, frame, reset=reset, skip_check_array=True)
        return frame

    def _options(self, frame: pd.DataFrame) -> dict[str, Any]:
        """The options of `odlib.fit`, but for those of the label."""
        parameters = self.get_params()
        given = {name: value for name, value in parameters.items() if value is not None and name != "normal"}
        given.pop("random_state", None)
        # A pipeline needs an answer for every row, so none is rejected for its holes.
        options = given | {"missing": "keep", "seed": seed_from(self.random_state)}
        settings = FitOptions.checked(options)
        if not hasattr(self, "feature_names_in_"):
            # A matrix holds features only: a column that happens to count upwards is no key.
            numbers = [name for name, cells in frame.items() if cells.dtype.kind in "iuf"]
            options["number"] = [*settings.number, *(name for name in numbers if name not in settings.named_columns)]
        return options

    def _train(self, frame: pd.DataFrame, options: dict[str, Any], class_weights: dict[str, float]) -> None:
        table = Frame.from_pandas(frame, column_names(frame))
        training = _WeightedTraining(InProcess(), class_weights=class_weights)
        self.model_ = Model(training.run(table, FitOptions.checked(options), None, "X", PreviousVersion()))
        if rejected := self.model_.fitted.training_summary.rejected:
            causes = "; ".join(f"{cause} ({rows:,})" for cause, rows in rejected.items())
            warnings.warn(f"Training left out rows of X that it could not read: {causes}.", stacklevel=3)

    def _scores(self, frame: pd.DataFrame) -> pd.DataFrame:
        scores = self.model_.score(frame)
        rejected = scores["rejected"].dropna()
        if len(rejected):
            raise OdlibError(
                f"{len(rejected):,} of the {len(frame):,} rows of X cannot be scored. The first is row "
                f"{rejected.index[0]}: {rejected.iloc[0]}. Mend or empty such cells; `model_.score(X)` lists them all."
            )
        return scores


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    return _check_sample_weight(sample_weight, np.empty(rows), dtype=np.float64, ensure_non_negative=True)


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns") or hasattr(X, "__arrow_c_stream__")


@dataclass(frozen=True)
class _WeightedTraining(Training):
    """Each row of a class stands for so many, as it does when training samples a large class."""

    class_weights: dict[str, float] = field(default_factory=dict)

    def fit_features(self, sample: Handle, setup: TrainingSetup, options: FitOptions) -> Handle:
        factors = [self.class_weights[name] for name in setup.classes.names]
        return super().fit_features(self.workers.call(_reweighted, sample, factors), setup, options)


def _reweighted(sample: Sample, factors: Sequence[float]) -> Sample:
    weights = sample.weights * np.append(factors, 1.0)[sample.y]  # UNLABELLED comes last
    return replace(sample, weights=weights, is_oversampled=True)
