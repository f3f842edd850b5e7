"""Each feature's whole command, on a small and on a large table."""

import secrets
import sys

import numpy as np
import pyarrow as pa

from benchmarks import servers
from benchmarks.speed.shapes import synthetic
from odlib.readers.database import transaction

SIZES = 2_000, 1_000_000  # rows
NIGHTS = 10
WORDS = np.array([f"word{number}" for number in range(5000)], object)
FROM_PYTHON = """
import sys
from odlib.flows.score import score
from odlib.options import ScoreJob
score(ScoreJob(data=sys.argv[1], model=sys.argv[2], out=sys.argv[3]))
"""


def with_text(table):
    """The table with a remark of eight words in each row."""
    words = np.random.default_rng(0).zipf(1.3, (len(table), 8)) % len(WORDS)
    return table.assign(remark=[" ".join(row) for row in WORDS[words]])


def works(bench, rows, database):
    """Each work's name and Python's arguments, in an order in which the earlier make what the later need."""
    (folder := bench.work / f"features-{rows}").mkdir()
    model, results, out = folder / "model", folder / "results", bench.work / "out"
    table = synthetic(rows, 10, texts=5).assign(id=np.arange(rows))
    table.to_parquet(night := folder / "night.parquet")
    table.to_csv(folder / "night.csv", index=False)
    table.to_json(folder / "night.jsonl", orient="records", lines=True)
    with_text(table).to_parquet(text := folder / "text.parquet")
    table[["id", "label"]][::10].to_parquet(folder / "labels.parquet")
    synthetic(rows // 100, 10, texts=5, seed=1).to_parquet(folder / "reviewed.parquet")
    for day in range(NIGHTS):
        table[day::NIGHTS].to_parquet(folder / f"2026-01-{day + 1:02}.parquet")
    with transaction(database) as cursor:
        cursor.adbc_ingest("night", pa.Table.from_pandas(table, preserve_index=False), "replace")

    def odlib(command, *arguments):
        return "-m", "odlib", command, *arguments

    roles = "--label", "label", "--id", "id"
    scoring = "--model", model, "--out", out
    nights = "--data", folder / "{date}.parquet", "--from", "2026-01-01", "--to", f"2026-01-{NIGHTS}"
    return {
        "`train`": odlib("train", night, *roles, "--model", model),
        "`score`, Parquet": odlib("score", night, "--model", model, "--out", results),
        "the score flow, called from Python": ("-c", FROM_PYTHON, night, model, out),
        "`score`, CSV": odlib("score", folder / "night.csv", *scoring),
        "`score`, JSON Lines": odlib("score", folder / "night.jsonl", *scoring),
        "`score`, PostgreSQL": odlib("score", database, "--query", "SELECT * FROM night", *scoring),
        f"`backfill`, as {NIGHTS} nights": odlib("backfill", *nights, *scoring),
        "`label`, a tenth of the rows": odlib("label", folder / "labels.parquet", "--model", model, "--out", results),
        "`learn`, a hundredth of the rows": odlib("learn", folder / "reviewed.parquet", "--model", model),
        "`train`, with free text": odlib("train", text, *roles, "--model", folder / "text"),
        "`score`, with free text": odlib("score", text, "--model", folder / "text", "--out", out),
        "`evaluate`, the default method": odlib("evaluate", night, *roles, "--method", "auto", "--out", out),
    }


def features(bench):
    """No server is running, so each time includes the start of one."""
    yield ["work", *(f"{rows:,} rows, s (cores busy)" for rows in SIZES)]
    programs = servers.postgres_programs() or sys.exit("The part `features` needs PostgreSQL's initdb.")
    password = secrets.token_hex()
    cells = {}
    with servers.postgres(programs, password) as address:
        for rows in SIZES:
            for work, arguments in works(bench, rows, f"postgresql://odlib:{password}@{address}/postgres").items():
                cost = bench.run(*arguments)
                cells.setdefault(work, []).append(f"{cost.seconds:.1f} ({cost.processor_seconds / cost.seconds:.1f})")
    yield from ([work, *times] for work, times in cells.items())
