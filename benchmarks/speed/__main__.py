"""Time odlib and its peers in turn, on the same cores and on distinct rows.

    python -m benchmarks.speed [--data DIR] [--scratch DIR] [--earlier CHECKOUT] [PART]...

The output is Markdown. Run nothing else meanwhile. All parts together need about 30 GB of scratch space.
The peers come with `make benchmarks`.
"""

import tempfile
from pathlib import Path

from benchmarks.arguments import parse, parser_for
from benchmarks.markdown import markdown
from benchmarks.speed import commands, features, files, history, in_memory, shapes
from benchmarks.speed.bench import Bench

PARTS = {
    part.__name__: part
    for part in (
        in_memory.frames,
        in_memory.kernels,
        in_memory.fit,
        commands.start,
        files.files,
        files.whole,
        files.workers,
        files.rules,
        files.large_csv,
        features.features,
        commands.scale,
        commands.overhead,
        shapes.shapes_in_python,
        shapes.shapes,
        history.history,
        history.thirty_nights,
    )
}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--scratch", type=Path, help="keep the generated tables here, for the next run")
    parser.add_argument("--earlier", type=Path, help="a checkout of earlier code, for the part `whole`")
    given = parse(parser, PARTS)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (given.scratch or Path(temporary)).resolve()
        bench = Bench(given.data, scratch, Path(temporary), given.earlier)
        for name in given.parts:
            headings, *rows = PARTS[name](bench)
            print(markdown(name, headings, rows), flush=True)


if __name__ == "__main__":
    main()
