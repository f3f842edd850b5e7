"""Looking back on the entities of a night's rows, and preparing the history that is published with it."""

import datetime
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from odlib.errors import listing
from odlib.history.derived import DerivedColumns
from odlib.history.events import NORMAL, UNKNOWN
from odlib.history.files import Destination, StoredEvents
from odlib.history.lookback import Derivation, Lookback
from odlib.history.nights import PublishedHistory, labels_end
from odlib.history.past import EntityPast
from odlib.history.shuffle import Shuffled
from odlib.labels.ages import end_of_day
from odlib.labels.keys import ids_repeat
from odlib.labels.store import Labels, LabelStore
from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.readers.partitions import Plan
from odlib.scoring.late_labels import LateLabels, with_late_labels
from odlib.storage.nights import GIVEN_HISTORY, HISTORY, Results
from odlib.storage.staging import Staging
from odlib.workers import Workers

_REPEATED = 0.98  # of a file's rows
_LEAST_ROWS = 10  # of a file that is refused, unless it is the whole night
_NAMED = 40  # missing nights


@dataclass(frozen=True)
class NightPast:
    columns: DerivedColumns | None = None
    tables: tuple[str, ...] = ()  # of history, in the staging folder
    expired: tuple[Location, ...] = ()
    failures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def look_back(
    workers: Workers,
    model: FittedModel,
    past: EntityPast,
    plan: Plan,
    given_plan: Plan | None,
    results: Results,
    staging: Staging,
    store: LabelStore,
    rest_normal: bool,
) -> NightPast:
    """`given_plan` is that of --history. `store` has the labels that came late."""
    reader = past.reader(model.schema, model.kinds)
    for each in filter(None, (plan, given_plan)):
        each.require(reader.required_names)
    published = PublishedHistory.open(results, workers, replaces_given=given_plan is not None)
    scored = [night.events for night in published.scored]
    # Where they disagree on a label, the last holds. Training and --history had the labels that came late.
    stored = [*scored, *model.history, *(night.events for night in published.given)]

    lookback = Lookback(workers, staging, past, replace(reader, no_label=NORMAL) if rest_normal else reader)
    own_reader = replace(
        reader,
        # Where labels are delivered, only a delivery says that a night's are all in.
        no_label=NORMAL if rest_normal and not store.deliveries else UNKNOWN,
        keeps_source=not reader.ids,
    )
    own = replace(lookback, reader=own_reader).deal(plan.parts, "the night", stored)
    if not own.timed_rows:
        return NightPast(lookback.derive(own, []).columns, (HISTORY,))
    if given_plan:
        stored.append(lookback.given_history(given_plan.parts, own, GIVEN_HISTORY))
    if past.label_delay is not None and (store.deliveries or rest_normal):
        late = _late_labels(past, published, len(model.history), results, store, rest_normal)
        stored = with_late_labels(lookback, stored, late[: len(stored)], own)

    edges = np.cumsum([0, *(segment.rows for segment in plan.segments)])[:-1].tolist()
    derived = lookback.derive(own, stored, Destination(staging, HISTORY), watched=len(scored), edges=edges)
    return NightPast(
        columns=derived.columns,
        tables=(HISTORY, GIVEN_HISTORY) if given_plan else (HISTORY,),
        expired=tuple(published.expired(past, results.date, own.middle)),
        failures=tuple(_repeated_files(plan, derived.repeats, derived.recorded.rows)),
        warnings=tuple(_warnings(past, published, results, own, stored, derived)),
    )


def _late_labels(
    past: EntityPast, published: PublishedHistory, trained: int, results: Results, store: LabelStore, rest_normal: bool
) -> list[LateLabels]:
    """For each scored night, each of the model's `trained` sources, each --history, and last for tonight's."""
    of_scored = []
    for night in published.scored:
        normal_before = np.inf if store.is_complete(night.date) else -np.inf
        of_scored.append(LateLabels(store.of_night(night.date), normal_before))
    if ids_repeat(results.folder):  # only its night says which row a label is of
        of_trained = LateLabels(Labels())
    else:
        first_date = results.date - datetime.timedelta(seconds=2 * past.reach)
        last = store.normal_through
        of_trained = LateLabels(store.since(first_date), end_of_day(last) if last else -np.inf)
    of_given = LateLabels(of_trained.labels, np.inf) if rest_normal else of_trained
    return [*of_scored, *[of_trained] * trained, *[of_given] * (len(published.given) + 1)]


def _repeated_files(plan: Plan, repeats: np.ndarray, events: int) -> Iterator[str]:
    """`repeats` are by segment. Only the `events` rows that have a time and a key can be known again."""
    rows: Counter[str] = Counter()
    repeated: Counter[str] = Counter()
    for segment, count in zip(plan.segments, repeats.tolist(), strict=True):
        rows[segment.source] += segment.rows
        repeated[segment.source] += count
    least_share = _REPEATED * events / plan.rows
    files = [file for file in +repeated if repeated[file] >= least_share * rows[file]]
    if sum(rows[file] for file in files) >= min(_LEAST_ROWS, plan.rows):
        verb = "repeats" if len(files) == 1 else "repeat"
        yield f"{listing(files, 3)} {verb} the rows of an earlier night; check the export, or give that night's --date"


def _warnings(
    past: EntityPast,
    published: PublishedHistory,
    results: Results,
    own: Shuffled,
    stored: Sequence[StoredEvents],
    derived: Derivation,
) -> Iterator[str]:
    if missing := published.missing_nights(past, results.date, own.middle, stored, derived.recorded):
        nights = ", ".join(map(str, missing[-_NAMED:]))
        more = f" and {len(missing) - _NAMED:,} earlier ones" if len(missing) > _NAMED else ""
        yield (
            f"The history lacks the {'night' if len(missing) == 1 else 'nights'} {nights}{more}, so entities look "
            "quieter than they were. Score what is missing, or give its rows with --history."
        )
    if end := labels_end(past, own.middle, [*stored, derived.recorded]):
        yield (
            f"The history has no label for rows after {end}, and the model reads labels. "
            "Record them with `odlib label`, or give --history."
        )
    if repeats := int(derived.repeats.sum()):
        yield f"{repeats:,} rows were in an earlier night too. They are scored, and count once in the history."
    if untimed := own.wanted_rows - own.timed_rows:
        yield f"{untimed:,} rows have no time in {past.time!r}, so they have no past and leave none."
