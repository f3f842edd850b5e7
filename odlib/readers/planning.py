"""Opening a table's files, a few to a task."""

import math
from collections.abc import Sequence

from odlib.locations import Location
from odlib.options import ReadOptions
from odlib.readers.database import Query
from odlib.readers.inputs import Input
from odlib.readers.segments import Segment, segments_of, spool_blocks

Numbered = tuple[int, Input]


def bundles(files: Sequence[Input], workers: int) -> list[list[Numbered]]:
    """Runs of files, so that thousands of small ones do not each cost a task."""
    numbered, size = list(enumerate(files)), min(math.ceil(len(files) / (4 * workers)), 200)
    return [numbered[start : start + size] for start in range(0, len(files), size)]


def open_files(
    files: Sequence[Numbered], spool: Location, options: ReadOptions, expected: Sequence[str]
) -> list[Segment]:
    """`expected` are names that the header should hold, which tell it from a title."""
    segments = []
    for n, file in files:
        if isinstance(file, Query):
            segments += spool_blocks(file.blocks(), str(file), spool / str(n))
        else:
            segments += segments_of(file, spool / str(n), options, expected)
    return segments
