"""`Model.drift`: a night's drift table, for a DataFrame in this process."""

import pandas as pd
import pyarrow as pa

from odlib.drift.comparison import DRIFT, compare, drift_columns
from odlib.model import Model
from odlib.scoring.columns import ScoreColumns
from odlib.scoring.summary import Summary
from odlib.validation.screening import screen


def drift_of(model: Model, frame: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    table, rules = model.table_of(frame, decimal)
    summary = Summary.empty(model)
    for screened in screen(table, model.schema, rules):
        columns = ScoreColumns.of(screened.rows.size, model.kinds, model.verdicts(screened.rows))
        summary += Summary.of(screened, columns, model, table.rows)
    return pa.table(drift_columns(compare(model, summary.counts, summary.evidence)), schema=DRIFT).to_pandas()
