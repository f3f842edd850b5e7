import datetime
import re
from pathlib import Path

import pytest
import yaml

from odlib.cli.main import parse
from odlib.cli.schedule import deployments_of
from odlib.errors import OdlibError
from odlib.options import DateOptions
from odlib.options.job_files import JobFile

DEPLOYMENTS = Path(__file__).parents[2] / "deployments"
BASE = "data: nights/{date}.csv\nmodel: model\nout: ../results\n"


@pytest.fixture
def job(tmp_path):
    """The options that a command takes from a job file with this text, and from its flags."""

    def checked(text, command="score", *flags):
        (tmp_path / "job.yaml").write_text(text)
        return parse([command, "--config", str(tmp_path / "job.yaml"), *flags])[1]

    return checked


def test_paths_are_relative_to_the_file_but_those_of_flags_are_not(job, tmp_path):
    found = job(BASE + "expectations: s3://bucket/suite.json", "score", "--model", "other")
    assert (found.data, found.out) == (f"{tmp_path}/nights/{{date}}.csv", f"{tmp_path.parent}/results")
    assert (found.model, found.expectations) == ("other", "s3://bucket/suite.json")


def test_each_command_takes_its_own_options(job, tmp_path):
    text = BASE + "max-rejected: 0.2\nwait_for_input: 1h30m\ntrain:\n  data: past\n  label: y\nevaluate:\n  folds: 3"
    score, train, evaluate = job(text), job(text, "train"), job(text, "evaluate")
    assert (score.max_rejected, score.wait_for_input) == (0.2, datetime.timedelta(minutes=90))
    assert (train.data, train.label, train.wait_for_input) == (f"{tmp_path}/past", "y", datetime.timedelta())
    assert (evaluate.data, evaluate.label, evaluate.folds) == ((train.data,), "y", 3)
    assert job(text, "models").model == job(text, "learn", "reviewed.csv").model == score.model
    assert job(text, "backfill", "--from", "2026-01-01", "--to", "2026-01-02").max_rejected == 0.2


def test_values_are_taken_as_typed(job):
    found = job(BASE + "label: no\nnormal: [007, yes, 1.50]\nid: on\nseed: 010\nexclude:", "train")
    assert (found.label, found.normal, found.id, found.seed) == ("no", ("007", "yes", "1.50"), ("on",), 10)


def test_anchors_and_merges(job):
    text = """
x-columns: &columns [a, b]
defaults: &defaults {seed: 1, label: y, out: elsewhere, exclude: *columns}
train: &train
  <<: [{seed: 2, method: iforest}, *defaults]
  label: z
evaluate:
  <<: *train
  folds: 3
learn:
"""
    train, evaluate = job(BASE + text, "train"), job(BASE + text, "evaluate")
    assert (train.seed, train.label, train.exclude, train.method) == (2, "z", ("a", "b"), "iforest")
    assert (evaluate.seed, evaluate.folds) == (2, 3) and evaluate.out.endswith("elsewhere")


@pytest.mark.parametrize(
    ("first", "level", "use", "message"),
    [
        ("{seed: 7}", "{{<<: [{0}, {0}, {0}]}}", "train: {<<: *a99}", None),
        ("[x]", "[{0}, {0}, {0}]", "exclude: *a99", "takes a value or a list"),
        ("[x]", "[{0}, {0}, {0}]", "train: {? *a99 : *a99}", "a key must be"),
    ],
)
def test_nested_aliases_are_never_expanded(job, first, level, use, message):
    """Expanded, these would have 3 ** 99 items."""
    levels = [f"a{n}: &a{n} {level.format(f'*a{n - 1}') if n else first}" for n in range(100)]
    text = BASE + "\n".join([*levels, use])
    if message is None:
        assert job(text, "train").seed == 7
    else:
        with pytest.raises(OdlibError, match=message):
            job(text, "train")


def test_a_flag_also_replaces_what_it_cannot_go_with(job):
    text = "data: postgresql://host/db\nquery: SELECT 1\nmodel: m\nout: o\nfalse_alarm_rate: 0.01"
    found = job(text, "score", "night.csv", "--contamination", "0.1")
    assert (found.query, found.false_alarm_rate, found.contamination) == (None, None, 0.1)


def test_environment_variables_are_filled_in(job, monkeypatch):
    monkeypatch.setenv("CARDS_PASSWORD", "s3cret")
    found = job("data: postgresql://ann:${CARDS_PASSWORD}@host/db\nquery: SELECT 1\nmodel: m\nout: o")
    assert found.data == "postgresql://ann:s3cret@host/db"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "time_zone: UTC", "line 4: there is no option 'time_zone'. Did you mean 'timezone'?"),
        (BASE + "train:\n  lable: y", "line 5: there is no option 'lable' for train. Did you mean 'label'?"),
        (BASE + "out: again", "'out' is given twice"),
        (BASE + "train: weekly", "'train' is a section"),
        (BASE + "trian: &t {seed: 1}\nevaluate: *t", "Did you mean 'train'?"),
        (BASE + "base: &t {sede: 1}\ntrain: {<<: *t}", "no option 'sede' for train"),
        (BASE + "train: {<<: 3}", "takes the alias of a mapping"),
        pytest.param(BASE + "id: " + "[" * 5000, "nested too deeply", id="deep"),
        (BASE + "train:\n\tseed: 1", "with spaces, not tabs"),
        (BASE + "seed:\xa01\nid: a", "no-break space"),
        (BASE + "date: 25/01/2027", "Write a date as YYYY-MM-DD"),
        (BASE + "query: {date}", "Quote a value"),
        (BASE + "cron: * * * * *", "line 4: not valid YAML"),
        (BASE + "alerts_database: postgresql://ann:s3cret@host: [", "line 4: not valid YAML"),
        (BASE + "timezone: Europe/Pariss", "Did you mean 'Europe/Paris'?"),
        (BASE + "wait_for_input: 30", "not a length of time"),
        (BASE + "workers: many", "'workers' cannot be 'many'"),
        (BASE + "scheduler: ${NO_SUCH_VARIABLE}", "NO_SUCH_VARIABLE in 'scheduler', and it is not set"),
        ("data: a\nmodel: b", "'out' is required"),
        ("", "is not a job file"),
    ],
)
def test_a_mistake_is_named(job, text, message):
    with pytest.raises(OdlibError, match=re.escape(message)) as caught:
        job(text)
    assert "job.yaml" in str(caught.value) and "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no schedule"),
        ("cron: 0 2 * * *", "needs its time zone"),
        ("cron: nightly\ntimezone: UTC", "not a cron expression"),
        ("cron: 0 2 * * *\ntimezone: UTC\ndate: 2026-01-01", "Remove the date"),
        ("timezone: UTC\ntrain:\n  cron: 0 2 * * *\n  method: pnn", "--label"),
    ],
)
def test_a_schedule_is_checked_before_it_is_served(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(BASE + text)
    with pytest.raises(OdlibError, match=message):
        deployments_of(JobFile.read(tmp_path / "job.yaml"))


@pytest.mark.parametrize(
    ("zone", "offset", "slot", "night"),
    [
        ("Asia/Tokyo", 0, "2026-03-01T15:00Z", "2026-03-02"),
        ("Asia/Tokyo", -1, "2026-03-01T15:00Z", "2026-03-01"),
        ("America/Denver", 0, "2026-03-01T06:30Z", "2026-02-28"),
        ("Europe/Paris", -1, "2026-03-29T22:00Z", "2026-03-29"),  # midnight after a day of 23 hours
    ],
)
def test_the_night_is_reckoned_in_the_jobs_time_zone(zone, offset, slot, night):
    assert str(DateOptions(timezone=zone, date_offset=offset).date_at(datetime.datetime.fromisoformat(slot))) == night


def test_the_example_jobs_and_prefect_yaml_agree():
    deployed = {
        (Path(each["parameters"]["job_file"]).name, each["entrypoint"].rpartition(".")[2], *slot.values())
        for each in yaml.safe_load((DEPLOYMENTS / "prefect.yaml").read_text())["deployments"]
        for slot in each["schedules"]
    }
    assert deployed == {
        (name, entry.flow.fn.__name__, entry.schedule.cron, entry.schedule.timezone)
        for name in ("forest_cover.yaml", "credit_card.yaml")
        for entry in deployments_of(JobFile.read(DEPLOYMENTS / name))
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train t.csv --model m --lable fraud", "Did you mean '--label'? See `odlib train --help`."),
        ("score t.csv --model m", "Usage: odlib score DATA --model DIR --out DIR [options]"),
        ("learn", "Usage: odlib learn [FILE] --model DIR [options]"),
    ],
)
def test_a_mistake_in_the_flags_shows_what_to_type(arguments, message):
    with pytest.raises(OdlibError, match=re.escape(message)):
        parse(arguments.split())
