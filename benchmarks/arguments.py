"""The command line that the benchmarks on public tables share."""

import argparse
import os
from collections.abc import Collection, Sequence
from pathlib import Path


def parser_for(description: str | None, results: str | None = None) -> argparse.ArgumentParser:
    """With a name for its `results`, a benchmark keeps them on disk and can be resumed."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("ODLIB_DATA", "../shared/data"))
    if results:
        parser.add_argument("--out", type=Path, default=f"benchmarks/results/{results}")
        parser.add_argument("--resume", action="store_true", help="keep what has finished")
    return parser


def parse(
    parser: argparse.ArgumentParser, parts: Collection[str], arguments: Sequence[str] | None = None
) -> argparse.Namespace:
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)} (default: all)")
    given = parser.parse_args(arguments)
    if set(given.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    if not (given.data / "paper").is_dir():
        parser.error(f"{given.data} has no folder paper/. Give --data.")
    given.parts = given.parts or list(parts)
    return given
