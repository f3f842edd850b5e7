"""A stored model depends on its own content alone, and wrong content is refused on loading."""

import importlib
import json
import pkgutil
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import odlib
from odlib.kernels.tiles import to_tiles
from odlib.locations import Location
from odlib.model.persistence import to_stored
from odlib.model.tags import PARTS
from odlib.storage import versions
from odlib.storage.migrations import migrate
from odlib.storage.records import Record, flatten, unflatten
from tests.features.test_combinations import requests
from tests.stored.damage import STORED, records_in

FOLDERS = sorted(STORED.glob("models/*"))


def read(folder):
    return versions.read(versions.find(Location.from_url(folder)))


def saved_with_checksums(stored, folder):
    versions.save(stored, Location.from_url(folder), lambda version: "")
    return folder


def test_every_part_survives_saving_under_its_tag(model, payments, card_payments, tmp_path):
    batches = pd.DataFrame({"batch": [f"B{n % 4}" for n in range(40)]})
    others = [odlib.fit(card_payments(days=5), entities="card", time=time) for time in (None, "paid_at")]
    by_weekday = odlib.fit(card_payments(days=7).assign(day=lambda rows: rows.paid_at.dt.day_of_week), method="iforest")
    others += [by_weekday, model.learn(payments(3))]
    others.append(odlib.fit(card_payments(days=5).eval("sent_at = paid_at")))
    others.append(odlib.fit(pd.DataFrame({"remark": [f"the parcel came {n} days late" for n in range(40)]})))
    others.append(odlib.fit(card_payments(days=5), entities="card", rest_normal=True))
    others.append(odlib.fit(requests(0), label="denied"))
    few_labels = payments(400).assign(label=lambda rows: rows.label.where(rows.index < 150))
    others.append(odlib.fit(few_labels, label="label", shards=1))
    tags = set()
    for n, saved in enumerate([*map(odlib.load, FOLDERS), model, odlib.fit(batches), *others]):
        version = saved.save(folder := tmp_path / str(n))
        manifest = (folder / version / "manifest.json").read_text()
        assert json.loads(manifest)["format"] == 2 and '"odlib.' not in manifest
        before, after = (to_stored(each.fitted).parts for each in (saved, odlib.load(folder)))
        assert flatten(after) == flatten(before)
        tags |= {record.tag for record in records_in(after)}
    assert tags == PARTS.keys()


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)
def test_the_migration_leaves_no_field_to_its_default(folder):
    for record in records_in(read(folder).parts):
        assert record.fields.keys() == {each.name for each in fields(PARTS[record.tag])}, record.tag


def test_format_1_random_trees_that_had_no_say_are_dropped():
    version = next(STORED.glob("models/auto-with-reviews/2*"))
    form = json.loads((version / "manifest.json").read_text())["parts"]["detector"]
    form["fields"]["blend"]["fields"]["slopes"].pop()
    old = unflatten(form, pq.read_table(version / "detector.parquet"))
    ensemble = migrate({"detector": old}, 1)["detector"].fields
    assert [list(member.fields["voters"]) for member in ensemble["members"]] == [["pnn", "boosted_trees"]] * 2


def test_a_format_1_first_pass_is_the_first_members_pnn_and_opening_trees():
    ensemble = odlib.load(STORED / "models/auto-with-reviews").fitted.detector
    first = ensemble.members[0]
    x = to_tiles(np.random.default_rng(0).normal(size=(64, first.encoder.layers[0].weights.shape[1])))
    pnn, opening = first.votes(x)["pnn"].score, first.voters["boosted_trees"].forests[0](x).ravel()
    expected = 0.2636797 * pnn + 0.8605432 * opening - 1.5404029  # the blend in its manifest
    np.testing.assert_allclose(replace(ensemble, clearly_normal=np.inf)(x, x).score, expected, atol=1e-5)


def test_retuning_a_constant_changes_no_stored_models_output(monkeypatch):
    night = pd.read_parquet(STORED / "night.parquet").assign(distance=np.geomspace(1, 1e4, 30))
    before = [odlib.load(folder).score(night) for folder in FOLDERS]
    retuned = 0
    for found in pkgutil.walk_packages(odlib.__path__, "odlib."):
        if found.name.split(".")[1] not in ("kernels", "stats", "features", "detectors", "model"):
            continue
        module = importlib.import_module(found.name)
        is_setting = [name for name, value in vars(module).items() if name.isupper() and isinstance(value, float)]
        if found.name not in ("odlib.kernels.lanes", "odlib.kernels.adadelta"):  # mathematics, and training
            settings = set(is_setting) - {"LN2", "_LOWEST"}
            # Numba freezes a constant when it compiles, where changing it here would not show.
            for kernel in (value for value in vars(module).values() if hasattr(value, "py_func")):
                assert not settings & set(kernel.py_func.__code__.co_names), kernel
            for name in settings:
                monkeypatch.setattr(module, name, 1.7 * getattr(module, name))
            retuned += len(settings)
    assert retuned > 20
    for folder, expected in zip(FOLDERS, before, strict=True):
        pd.testing.assert_frame_equal(odlib.load(folder).score(night), expected, check_exact=True)


def test_a_wrong_index_with_a_matching_checksum_is_refused(tmp_path):
    stored = read(STORED / "models/ae-rf")
    stored.parts["detector"].fields["forest"].fields["features"][0] = -(2**30)
    with pytest.raises(odlib.OdlibError, match="is damaged"):
        odlib.load(saved_with_checksums(stored, tmp_path))


@pytest.mark.parametrize("tag", ["subprocess:Popen", "odlib.stats.splitters:Split", "split"])
def test_a_manifest_can_name_only_the_listed_parts(tag, tmp_path):
    stored = read(STORED / "models/ae-rf")
    stored.parts["quality"] = Record(tag, {})
    with pytest.raises(odlib.OdlibError, match="not a part of a model"):
        odlib.load(saved_with_checksums(stored, tmp_path))


def test_a_damaged_field_is_refused_on_loading_or_does_no_harm():
    done = subprocess.run(
        [sys.executable, "-m", "tests.stored.damage"], cwd=STORED.parents[2], capture_output=True, text=True
    )
    last = done.stdout.splitlines()[-1]
    assert done.returncode == 0, f"{last}\n{done.stderr[-2000:]}"
    assert int(last.split()[0]) > 100


def test_no_default_stands_in_for_a_stored_value(tmp_path):
    stored = read(STORED / "models/auto-unlabelled")
    del stored.parts["detector"].fields["shares"]
    with pytest.raises(odlib.OdlibError, match="its unlabelled_detector has no shares"):
        odlib.load(saved_with_checksums(stored, tmp_path))
