"""Measure how well the default method detects, beside its peers on the same folds.

    python -m benchmarks.detection [--data DIR] [--out DIR] [--resume] [PART]...

The output is Markdown, with a line for each target. The peers come with `pip install .[benchmarks]`.
"""

from collections.abc import Sequence

from benchmarks import analyst, business, drift, entities, labelled, later_rows, normal_only, parts, unlabelled
from benchmarks.arguments import parse, parser_for
from benchmarks.trials import Trials

PARTS = {
    part.__name__: part
    for part in (
        labelled.labels,
        labelled.few_labels,
        labelled.paper,
        labelled.other_tables,
        later_rows.later_rows,
        entities.history,
        entities.peer_groups,
        entities.handbook_nights,
        business.business,
        business.business_unlabelled,
        business.free_text,
        normal_only.normal_only,
        unlabelled.no_labels,
        unlabelled.unseen_kinds,
        unlabelled.novelty_cost,
        parts.parts,
        analyst.reasons,
        analyst.reviews,
        drift.drift,
    )
}


def main(arguments: Sequence[str] | None = None) -> None:
    given = parse(parser_for(__doc__, "detection"), PARTS, arguments)
    trials = Trials(given.data, given.out, given.resume)
    for part in given.parts:
        for table in PARTS[part](trials):
            print(table, flush=True)


if __name__ == "__main__":
    main()
