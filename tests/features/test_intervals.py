import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import odlib


def orders(seed):
    """An order is an outlier if it took a month to ship. Neither date alone shows that."""
    random = np.random.default_rng(seed)
    is_late = random.random(1500) < 0.02
    ordered = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(200 * 86_400, size=1500), "s")
    days = np.where(is_late, 30, random.uniform(1, 3, 1500))
    shipped = (ordered + pd.to_timedelta(days, "D")).round("s")
    return pd.DataFrame({"shipped": shipped, "ordered": ordered, "late": is_late})


@pytest.mark.parametrize("label", ["late", None])
def test_the_time_between_two_timestamps_is_a_feature_and_a_reason(label):
    model = odlib.fit(orders(0), label=label, exclude=() if label else "late")
    tonight = orders(1)
    assert average_precision_score(tonight.late, model.score(tonight).score) > 0.95
    reason = model.explain(tonight[tonight.late]).iloc[0]
    assert (reason.reason_1, reason.reason_1_value) == ("time from ordered to shipped", "30 days")
    assert reason.reason_1_typical in ("1.9 days", "2 days", "2.1 days")
