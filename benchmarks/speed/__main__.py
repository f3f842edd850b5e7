"""Time odlib and its peers in turn, on the same cores and on distinct rows.

    python -m benchmarks.speed [--data DIR] [--scratch DIR] [PART]...

The output is Markdown. Run nothing else meanwhile. All parts together need about 30 GB of scratch space.
The peers come with `make benchmarks`.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.markdown import markdown
from benchmarks.speed import commands, in_memory, shapes
from benchmarks.speed.bench import Bench

PARTS = {
    part.__name__: part
    for part in (
        in_memory.frames,
        in_memory.kernels,
        in_memory.fit,
        commands.start,
        commands.files,
        commands.scale,
        commands.overhead,
        shapes.shapes,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--data", type=Path, default=os.environ.get("ODLIB_DATA", "../shared/data"))
    parser.add_argument("--scratch", type=Path, help="keep the generated tables here, for the next run")
    given = parser.parse_args()
    if set(given.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(given.data, given.scratch or Path(temporary), Path(temporary))
        for name in given.parts or PARTS:
            headings, *rows = PARTS[name](bench)
            print(markdown(name, headings, rows), flush=True)


if __name__ == "__main__":
    main()
