"""Opening a table's files, a few to a task."""

import math
from collections.abc import Sequence
from dataclasses import replace

from odlib.locations import Location
from odlib.options import ReadOptions
from odlib.readers.database import Query
from odlib.readers.inputs import Input
from odlib.readers.segments import Segment, segments_of, snapshot_segments, spool_blocks
from odlib.readers.snapshots import Snapshot

NumberedInput = tuple[int, Input]

_TASKS_PER_WORKER = 4
_MOST_FILES = 200  # in a task


def group_files(files: Sequence[Input], workers: int) -> list[list[NumberedInput]]:
    """Groups of consecutive files, so that thousands of small ones do not each cost a task."""
    files = [part for each in files for part in _one_for_each_file(each)]
    numbered = list(enumerate(files))
    size = min(math.ceil(len(files) / (_TASKS_PER_WORKER * workers)), _MOST_FILES)
    return [numbered[start : start + size] for start in range(0, len(files), size)]


def _one_for_each_file(table: Input) -> Sequence[Input]:
    return [replace(table, files=(file,)) for file in table.files] if isinstance(table, Snapshot) else [table]


def open_files(
    files: Sequence[NumberedInput], spool: Location, options: ReadOptions, expected: Sequence[str]
) -> list[Segment]:
    """`expected` are names that the header should hold, which tell it from a title.

    What is downloaded of Parquet files is kept among the copies of the `spool`.
    """
    segments = []
    for number, file in files:
        if isinstance(file, Query):
            segments += spool_blocks(file.blocks(options.decimal), str(file), spool / str(number))
        elif isinstance(file, Snapshot):
            segments += snapshot_segments(file, options, spool.copies)
        else:
            segments += segments_of(file, spool / str(number), options, expected)
    return segments
