"""Two months in production: 60 nights of the Fraud Detection Handbook's payments, run from one job file.

The nights have no labels. A list of chargebacks arrives each day, seven days late, and the model is retrained weekly on
the last eight weeks whose labels are in. All the lists are on disk from the start, so nothing but odlib keeps it from
reading one too early. Two things go wrong:

- For one week the lists name payments at random. They are corrected after that week's retraining.
- From night 47 on, about two thirds of the frauds are of a new kind that looks like any other payment.

The checks at the end use pandas and scikit-learn alone. With --minutes it stops early, and --resume goes on.
"""

import datetime
import hashlib
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, precision_score, recall_score

from benchmarks.arguments import parser_for
from benchmarks.servers import webhook

DAY = datetime.timedelta(1)
DELAY = 7 * DAY
NIGHTS = [datetime.date(2018, 6, 10) + n * DAY for n in range(60)]
RETRAINED = NIGHTS[6::7]  # after each of these nights
SHUFFLED = NIGHTS[14:21]
CORRECTED = SHUFFLED[-1] + DELAY
CHANGED = NIGHTS[46]
ID = "TRANSACTION_ID"
JOB = """\
data: payments/{date}.parquet
labels: chargebacks/{date}.csv
model: model
out: results
rest_normal: true
amount: TX_AMOUNT

train:
  window: 8w
  label: fraud
  id: TRANSACTION_ID
  time: TX_DATETIME
  entity: [CUSTOMER_ID, TERMINAL_ID]
  label_delay: 7d
  sample_rows: 50000  # a sixth of the default, since there are nine trainings
"""


def payments(data: Path) -> pd.DataFrame:
    """With the `fraud` that is true, and the one that is `listed` at first."""
    rows = pd.read_parquet(data / "events/handbook.parquet").rename(columns={"label": "fraud"})
    rows["night"] = rows.TX_DATETIME.dt.date
    rows = rows[rows.night <= NIGHTS[-1]].copy()
    random = np.random.default_rng(0)
    late = rows.night >= CHANGED
    is_new_kind = late & (random.random(len(rows)) < 2 * rows.fraud.mean())
    rows.loc[is_new_kind, "fraud"] = 1
    rows["listed"] = rows.fraud
    week = rows.night.isin(SHUFFLED)
    rows.loc[week, "listed"] = random.permutation(rows.fraud[week])
    return rows


def write_input(rows: pd.DataFrame, folder: Path) -> None:
    for name in "payments", "chargebacks":
        (folder / name).mkdir(parents=True)
    for night, own in rows.groupby("night"):
        own.drop(columns=["fraud", "listed", "night"]).to_parquet(folder / f"payments/{night}.parquet", index=False)
        listed = own.loc[own.listed == 1, [ID]].assign(fraud=1)
        listed.to_csv(folder / f"chargebacks/{night + DELAY}.csv", index=False)
    rows.loc[rows.listed != rows.fraud, [ID, "fraud"]].to_csv(folder / "corrections.csv", index=False)
    before = rows[(rows.night >= NIGHTS[0] - DELAY) & (rows.night < NIGHTS[0])]
    before.drop(columns=["fraud", "listed", "night"]).to_parquet(folder / "first_week.parquet", index=False)
    (folder / "job.yaml").write_text(JOB)


def steps(folder: Path) -> list[tuple[str, datetime.date, list]]:
    """Each with its name, its date, and the arguments of `odlib`."""
    found = [("first training", NIGHTS[0] - DAY, ["train"])]
    for night in NIGHTS:
        history = ["--history", folder / "first_week.parquet"] if night == NIGHTS[0] else []
        found.append(("night", night, ["score", *history]))
        if night == CORRECTED:
            found.append(("shuffled retraining", night, ["train"]))
            found.append(("correction", night, ["label", folder / "corrections.csv"]))
        elif night in RETRAINED:
            found.append(("retraining", night, ["train"]))
    return found


def replay(folder: Path, log: list[dict], seconds: float) -> bool:
    """Go on from the end of the log. Gives whether all steps are done."""
    from odlib.cli.main import run

    stop = time.monotonic() + seconds
    with webhook() as inbox:
        block = inbox.save_block()
        for name, date, arguments in steps(folder)[len(log) :]:
            if time.monotonic() > stop:
                return False
            start = time.monotonic()
            status = run([*map(str, [*arguments, "--config", folder / "job.yaml", "--date", date, "--notify", block])])
            step = {"step": name, "date": str(date), "status": status, "seconds": time.monotonic() - start}
            log.append(step | {"messages": list(inbox.messages)})
            inbox.messages.clear()
            (folder / "log.json").write_text(json.dumps(log, indent=1))
    return True


def largest_error(rows: pd.DataFrame, out: Path) -> tuple[int, float]:
    """The nights in `performance`, and its largest difference from scikit-learn's figures."""
    table = pd.read_parquet(out / "performance").astype({"run_date": str}).set_index("run_date")
    assert list(table.index) == [str(night) for night in NIGHTS[:-7]]
    errors = []
    for night, found in table.iterrows():
        scores = pd.read_parquet(out / f"scores/run_date={night}").merge(rows, on=ID, validate="1:1")
        expected = {
            "precision": precision_score(scores.fraud, scores.is_outlier),
            "recall": recall_score(scores.fraud, scores.is_outlier),
            "average_precision": average_precision_score(scores.fraud, scores.score),
            "amount_caught": scores.TX_AMOUNT[scores.is_outlier & (scores.fraud == 1)].sum(),
            "rows_labelled": len(scores),
        }
        errors += [abs(found[name] - value) for name, value in expected.items()]
    return len(table), max(errors)


def early_labels(rows: pd.DataFrame, folder: Path, log: list[dict]) -> int:
    """Labels that some version holds, of rows that were under seven days old. Each must have just its window's."""
    dates = [datetime.date.fromisoformat(step["date"]) for step in log if "training" in step["step"]]
    early = 0
    for date, version in zip(dates, sorted((folder / "model").glob("2*")), strict=True):
        window = rows[(rows.night <= date - DELAY) & (rows.night > date - DELAY - 56 * DAY)]
        summary = json.loads((version / "manifest.json").read_text())["parts"]["training_summary"]["fields"]
        frauds = window.listed.sum() if date <= CORRECTED else window.fraud.sum()
        assert (summary["read"], summary["by_class"]["mapping"]["1"][0]) == (len(window), frauds), version
        events = pd.concat(map(pd.read_parquet, version.glob("history/*/*.parquet")))
        nights = pd.to_datetime(events.time, unit="s").dt.date
        early += int(((nights > date - DELAY) & (events.label >= 0)).sum())
    return early


def backfill_changes(folder: Path) -> int:
    """The nights whose scores or alerts change, when all are backfilled and three are forced."""
    from odlib.cli.main import run

    def contents() -> dict[str, str]:
        files = (file for table in ("scores", "alerts") for file in (folder / "results" / table).glob("*/*"))
        return {f"{file.parent}/{file.name[:10]}": hashlib.sha256(file.read_bytes()).hexdigest() for file in files}

    before = contents()
    for first, last, flags in (NIGHTS[0], NIGHTS[-1], []), (CORRECTED - 2 * DAY, CORRECTED, ["--force"]):
        assert run(["backfill", str(folder / "job.yaml"), f"--from={first}", f"--to={last}", *flags]) == 0
    return len(set(before.items()) ^ set(contents().items()))


def report(rows: pd.DataFrame, folder: Path, log: list[dict]) -> bool:
    out = folder / "results"
    nights, error = largest_error(rows, out)
    early = early_labels(rows, folder, log)
    sound = [step["status"] == 0 for step in log if step["step"] == "retraining"]
    (shuffled,) = [step for step in log if step["step"] == "shuffled retraining"]
    falls = [step["date"] for step in log for message in step["messages"] if "has fallen" in message]
    planted = [str(SHUFFLED[0] + DELAY), str(CHANGED + DELAY)]
    # The nights that looked back on the shuffled labels were scored worse, and their own labels may show that.
    in_aftermath = {str(night + 2 * DELAY) for night in SHUFFLED}
    page = (out / "reports/index.html").read_text()
    changed = backfill_changes(folder)
    real = pd.read_parquet(out / "performance").astype({"run_date": str}).set_index("run_date")
    before, after = real[: str(CHANGED - DAY)], real[str(CHANGED) :]
    seconds = pd.DataFrame(log).groupby("step").seconds.median()
    checks = {
        f"{nights} nights in `performance` differ from scikit-learn's by {error:.1e} at most": error < 1e-6,
        f"{early} labels reached a model early": early == 0,
        f"Retraining on the shuffled week ended with status {shuffled['status']}": shuffled["status"] == 7,
        f"It sent {len(shuffled['messages'])} notification": len(shuffled["messages"]) == 1,
        f"{sum(sound)} of {len(sound)} sound retrainings were made current": np.mean(sound) >= 0.9,
        f"Falls were notified on {', '.join(falls)}": sorted(set(falls) - in_aftermath) == planted,
        "The page opens with the fall": "Performance has fallen" in page,
        f"Backfills changed {changed} files of scores or alerts": changed == 0,
        "Every night was published": all(step["status"] == 0 for step in log if step["step"] == "night"),
    }
    print(*(f"{'ok    ' if is_met else 'FAILED'} {text}" for text, is_met in checks.items()), sep="\n")
    print(
        f"Mean average precision: {before.promised_average_precision.mean():.3f} promised and "
        f"{before.average_precision.mean():.3f} real before the change, {after.average_precision.mean():.3f} after it"
    )
    print(f"Median seconds: {seconds['night']:.1f} a night, {seconds['retraining']:.0f} a retraining")
    print(f"All steps: {sum(step['seconds'] for step in log):.0f} s. The page is {out / 'reports/index.html'}")
    return all(checks.values())


def main() -> int:
    parser = parser_for(__doc__, results="replay")
    parser.add_argument("--minutes", type=float, default=np.inf, help="begin no step after this long")
    arguments = parser.parse_args()
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from odlib.cli.server import prefect_api

    folder = arguments.out.absolute()
    if folder.exists() and not (arguments.resume and (folder / "job.yaml").exists()):
        parser.error(f"{folder} exists. Remove it, or give --resume.")
    rows = payments(arguments.data)
    if not folder.exists():
        write_input(rows, folder)
    log = json.loads((folder / "log.json").read_text()) if (folder / "log.json").exists() else []
    with prefect_api() as wait_for_server:
        wait_for_server()
        if not replay(folder, log, 60 * arguments.minutes):
            print(f"{len(log)} of {len(steps(folder))} steps are done. Go on with --resume.")
            return 0
        return 0 if report(rows, folder, log) else 1


if __name__ == "__main__":
    sys.exit(main())
