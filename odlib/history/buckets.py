"""One task's share of looking back: merging a bucket's events with their history, and working out their features."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from odlib.history.blobs import Spill
from odlib.history.derived import Blocks, FeatureWriter
from odlib.history.events import KEY, LABEL, ROW, TIME, Events, between_keys, level_name, number_name
from odlib.history.files import Destination, FileReader, HistoryFile
from odlib.history.keys import distinct_keys
from odlib.history.measures import MEASURES, PastFeature
from odlib.history.past import EntityPast
from odlib.history.shuffle import Bucket
from odlib.history.sources import OWN, Sources
from odlib.history.timeline import Copies, Timeline, merge
from odlib.history.windows import Windows
from odlib.locations import Location

# A timeline is of a few keys, with about so many events, so that the work on it stays in the cache.
_OWN_ROWS, _EARLIER_ROWS = 20_000, 2**19
_CHUNK_ROWS = 2**15  # of a larger timeline, that are worked on at once
_MOST_CHUNKS = 32  # since each starts its windows anew


@dataclass(frozen=True)
class BucketJob:
    number: int
    bucket: Bucket
    sources: Sources


@dataclass(frozen=True)
class Settings:
    """What is the same for all buckets."""

    past: EntityPast
    blocks: Blocks
    folder: Location | None
    destination: Destination | None
    watched: int
    edges: np.ndarray


@dataclass(frozen=True)
class BucketResult:
    spills: list[Spill]
    recorded: HistoryFile | None
    repeats: np.ndarray  # for each stretch of rows that `edges` marks


def derive_bucket(job: BucketJob, settings: Settings) -> BucketResult:
    past = settings.past
    entity = job.bucket.entity
    own = job.bucket.read()
    recorded = settings.destination.write(own, entity, job.number, past.has_dates) if settings.destination else None

    features = list(past.features_of(entity).values())
    names = _columns_to_read(features)
    own = {name: own[name] for name in (KEY, TIME, ROW, *names, *job.sources.identifying) if name in own}
    is_wanted = own[ROW] >= 0
    places = own[ROW] if is_wanted.all() else own[ROW][is_wanted]
    keys = distinct_keys(own[KEY][is_wanted])
    writer = FeatureWriter(places, len(features), settings.blocks, settings.folder)
    repeats = np.zeros(len(settings.edges), np.int64)
    for timeline, copies in _timelines(own, keys, job.sources, names):
        for values in _work_out(features, timeline, past.label_delay or 0.0):
            writer.add(values)
        if copies:
            repeated = np.unique(copies.rows[(copies.sources < settings.watched) & (copies.rows >= 0)])
            repeats += np.bincount(settings.edges.searchsorted(repeated, "right") - 1, minlength=len(repeats))
    return BucketResult(writer.spills, recorded, repeats)


def _columns_to_read(features: Sequence[PastFeature]) -> list[str]:
    names = [LABEL] if any(MEASURES[feature.measure].needs_labels for feature in features) else []
    names += [number_name(feature.quantity.column) for feature in features if feature.quantity]
    names += [level_name(feature.level) for feature in features if feature.level]
    return list(dict.fromkeys(names))


def _timelines(
    own: Events, all_keys: np.ndarray, sources: Sources, names: Sequence[str]
) -> Iterator[tuple[Timeline, Copies | None]]:
    """Together they hold the events of these rising keys. Own events keep their order in them."""
    if not len(all_keys):
        return
    readers = []
    for source in sources.earlier:
        columns = {KEY, TIME, *names, *(sources.identifying if source.may_share else ())}
        readers += [(source.number, FileReader(file, columns)) for file in source.files]
    earlier_rows = sum(reader.rows_around(all_keys) for _, reader in readers)
    count = math.ceil(max(len(own[KEY]) / _OWN_ROWS, earlier_rows / _EARLIER_ROWS))

    for keys in np.array_split(all_keys, min(count, len(all_keys))):
        own_part = between_keys(own, keys[0], keys[-1])
        earlier = [(number, part) for number, reader in readers for part in reader.read_keys(keys)]
        if earlier:
            numbers, parts = zip(*earlier, (OWN, own_part), strict=True)
            yield merge(parts, numbers, keys, names, sources.identifying if sources.may_share else None)
        else:
            yield Timeline.from_ordered(own_part, names), None


def _work_out(features: Sequence[PastFeature], timeline: Timeline, label_delay: float) -> Iterator[np.ndarray]:
    """(features, rows) for each chunk of the wanted rows."""
    chunk = max(_CHUNK_ROWS, len(timeline.wanted) // _MOST_CHUNKS)
    of_timeline: dict = {}
    for start in range(0, len(timeline.wanted), chunk):
        windows = Windows(timeline, timeline.wanted[start : start + chunk], label_delay, of_timeline)
        values = np.empty((len(features), len(windows.rows)), np.float32)
        with np.errstate(over="ignore"):
            for number, feature in enumerate(features):
                values[number] = feature(windows)
        yield values
