import numpy as np
import pandas as pd
import pytest

import odlib
from odlib.tasks.scoring import suits_threads


@pytest.mark.parametrize(("columns", "expected"), [(200, True), (201, False)])
def test_a_very_wide_night_is_not_scored_in_threads(columns, expected):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, columns))).add_prefix("x")
    assert suits_threads(odlib.fit(table, method="iforest").fitted) == expected
