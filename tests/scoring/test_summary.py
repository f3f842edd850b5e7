import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from odlib.model.profile import SCORE_BINS
from odlib.readers.frames import Frame
from odlib.scoring.batches import scored_batches
from odlib.scoring.summary import NightSummary, _histogram


@given(st.lists(st.integers(-200, 200).map(lambda n: n / 8) | st.sampled_from([-1e300, 1e300]), max_size=50))
def test_the_histogram_matches_numpy(scores):
    score, edges = np.array(scores, float), -5 + np.arange(SCORE_BINS + 1) / 2
    bins = np.searchsorted(edges[1:-1], score)
    expected = [np.bincount(bins[side], minlength=SCORE_BINS) for side in (score <= 0, score > 0)]
    assert np.array_equal(_histogram(score, score > 0, -5.0, 2.0), expected)


def test_an_empty_label_is_left_out_and_a_new_one_is_an_outlier(model):
    ordinary, fraud = (20.0, 40, 10.0, "food"), (130.0, 40, 18.0, "food")
    rows = [(*ordinary, "ok"), (*ordinary, "new"), (*ordinary, None), (*fraud, "fraud"), (*fraud, None)]
    frame = pd.DataFrame([(None, *ordinary[1:], "fraud"), *rows], columns=[*model.fitted.schema.names, "label"])
    ((screened, columns),) = scored_batches(Frame.from_pandas(frame, tuple(frame)), model.fitted, (), None, "label")
    summary = NightSummary.from_batch(screened, columns, model.fitted, 6)
    assert summary.labelled.tolist() == [[1, 0], [1, 1]]
    assert (summary.scored, summary.flagged, summary.figures(rest_normal=True).precision) == (5, 2, 0.5)
