from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import odlib
from odlib.options import TableOptions
from odlib.readers.frames import Frame
from odlib.reports.text import roles
from odlib.tables.schema import Column
from odlib.training.survey import scope_of, setup_from_surveys, survey_part

ROWS = 400
random = np.random.default_rng(0)
stores = random.integers(400, 440, ROWS)
times = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 60 * 86_400, ROWS), "s")


def table(**columns):
    return pd.DataFrame(np.random.default_rng(1).normal(size=(ROWS, 2)), columns=["a", "b"]).assign(**columns)


def setup(frame, previous=None, **options):
    settings = TableOptions(**options)
    part = Frame.from_pandas(frame, tuple(frame), settings.decimal)
    scope = scope_of(part, settings, ())
    return setup_from_surveys([survey_part(part, scope)], scope, settings, previous and previous.schema)


def test_earlier_options_hold_until_new_ones_name_the_column():
    frame = table(store=stores, leak=stores % 3, ref=stores * 7, y=stores == 400)
    first = setup(frame, category="store", exclude="leak", id="ref", label="y")
    second = setup(frame, first, label="y")
    assert second.schema == first.schema == setup(frame, second, label="y").schema
    assert "'store' (category); 'leak' (left out: excluded); 'ref' (id)" in second.warnings[0]

    third = setup(frame, second, number=["store", "leak"])
    assert roles(third.schema) == dict.fromkeys(["a", "b", "store", "leak"], "number") | {
        "ref": "id",
        "y": "left out: excluded",
    }
    assert "'store' (was category, now number)" in third.warnings[0]


def test_the_same_table_again_changes_nothing_and_says_nothing():
    frame = table(at=times, row=np.arange(ROWS), shop=stores.astype(str), empty=None, opens=times.time)
    first = setup(frame)
    second = setup(frame, first)
    assert second.schema == first.schema and second.warnings == ()


def test_codes_stay_a_category_in_a_week_without_letters():
    first = setup(table(x=np.where(stores == 400, "V57", stores.astype(str))))
    assert roles(setup(table(x=stores), first).schema)["x"] == "category"


def test_a_few_bad_cells_do_not_change_a_role():
    first = setup(table(x=stores))
    assert setup(table(x=["ERR42"] * 4 + [*map(str, stores[4:])]), first).schema.column("x").kind == "number"


def test_the_date_format_decimal_mark_zone_and_optional_columns_carry_over():
    amounts = [f"{store // 100}.{store}" for store in stores]
    history = table(day=times.strftime("%d/%m/%Y"), at=times.tz_localize("Asia/Tokyo"), amount=amounts)
    first = setup(history.assign(a=history.a.mask(stores < 410)), decimal=",")
    either_way = [f"{store % 12 + 1:02}/03/2026" for store in stores]
    schema = setup(table(day=either_way, at=times, amount=amounts), first).schema
    assert schema.column("day").date_format == "%d/%m/%Y"
    assert schema.column("amount").decimal == ","
    assert schema.column("at").zone == "Asia/Tokyo"
    assert schema.column("a").optional


@pytest.mark.parametrize(
    ("before", "values", "after"),
    [
        (Column("x", "number"), np.where(stores == 400, "V57", stores.astype(str)), "category"),
        (Column("x", "number"), (times - times.min()).days, "left out: a running count"),
        (Column("x", "number", chosen=True), random.choice(["low", "high"], ROWS), "category"),
        (Column("x", "timestamp", date_format="%s"), random.integers(10**9, 2 * 10**9, ROWS), "number"),
        (Column("x", "category"), random.normal(size=ROWS), "number"),
        (Column("x", "category"), times.strftime("%H:00"), "time of day"),
        (Column("x", "number"), None, "left out: always empty"),
    ],
)
def test_a_role_that_would_now_do_harm_changes_and_is_named(before, values, after):
    first = setup(table(at=times))
    first = replace(first, schema=replace(first.schema, features=(*first.schema.features, before)))
    (warning,) = setup(table(at=times, x=values), first).warnings
    assert f"'x' (was {before.kind}, now {after})" in warning


def test_a_choice_outlasts_a_table_in_which_its_column_is_empty():
    first = setup(table(store=stores), category="store")
    second = setup(table(store=None), first)
    assert roles(second.schema)["store"] == "left out: always empty"
    assert roles(setup(table(store=stores), second).schema)["store"] == "category"


def test_another_table_takes_over_no_role():
    first = setup(table(store=stores), category="store")
    other = setup(pd.DataFrame({"store": stores, "c": 0.5}), first)
    assert roles(other.schema)["store"] == "number" and "other columns" in other.warnings[0]


def test_training_into_a_folder_keeps_its_roles_and_says_what_changed(cli, tmp_path):
    odlib.fit(table(store=stores), category=["store"], method="iforest").save(tmp_path / "model")
    table(store=stores).drop(columns="b").to_csv(tmp_path / "later.csv", index=False)
    said = cli("train", tmp_path / "later.csv", "--model", tmp_path / "model", "--method", "iforest").out
    assert odlib.load(tmp_path / "model").fitted.schema.column("store").kind == "category"
    assert "'b' (no longer in the table)" in said
