"""Opening a table's files, a few to a task."""

import math
from collections.abc import Sequence

from odlib.options import ReadOptions
from odlib.tables.locations import InputFile, Location
from odlib.tables.segments import Segment, segments_of

Numbered = tuple[int, InputFile]


def bundles(files: Sequence[InputFile], workers: int) -> list[list[Numbered]]:
    """Runs of files, so that thousands of small ones do not each cost a task."""
    numbered, size = list(enumerate(files)), min(math.ceil(len(files) / (4 * workers)), 200)
    return [numbered[start : start + size] for start in range(0, len(files), size)]


def open_files(
    files: Sequence[Numbered], spool: Location, options: ReadOptions, expected: Sequence[str]
) -> list[Segment]:
    """`expected` are names that the header should hold, which tell it from a title."""
    return [segment for n, file in files for segment in segments_of(file, spool / str(n), options, expected)]
