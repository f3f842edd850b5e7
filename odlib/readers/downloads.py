"""A file in an object store, of which only the bytes that are read are downloaded."""

import io
from bisect import bisect_right
from collections.abc import Iterable

from odlib.locations import Location
from odlib.retries import retrying

_REQUEST = 2**23  # bytes, up to which neighbouring ranges are joined
_GAP_SHARE = 0.05  # of a range: bytes before it that are cheaper to download than to make a request for


class RemoteFile(io.RawIOBase):
    """fsspec's own files read tens of megabytes ahead, which in Parquet are other columns and other workers' rows."""

    def __init__(self, location: Location, size: int) -> None:
        self.location = location
        self.size = size
        self._position = 0
        self._starts: list[int] = []
        self._held: list[bytes] = []

    def prefetch(self, ranges: Iterable[range]) -> None:
        """Download these ranges side by side, in place of those that were held."""
        self._starts = []
        self._held = []
        joined = _joined(ranges)
        self._held = self._fetch(joined)
        self._starts = [each.start for each in joined]

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self.size if size < 0 else min(start + size, self.size)
        content = b""
        if (n := bisect_right(self._starts, start) - 1) >= 0:
            content = self._held[n][start - self._starts[n] : stop - self._starts[n]]
        if start + len(content) < stop:
            content += self._fetch([range(start + len(content), stop)])[0]
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def _fetch(self, ranges: list[range]) -> list[bytes]:
        copies = self.location.copies
        return copies.ranges(str(self.location), ranges, self._download) if copies else self._download(ranges)

    @retrying
    def _download(self, ranges: list[range]) -> list[bytes]:
        paths = [self.location.path] * len(ranges)
        starts = [each.start for each in ranges]
        stops = [each.stop for each in ranges]
        contents = self.location.fs.cat_ranges(paths, starts, stops) if ranges else []
        for content in contents:
            if isinstance(content, Exception):
                raise content
        return contents


def _joined(ranges: Iterable[range]) -> list[range]:
    joined: list[range] = []
    for each in sorted(filter(None, ranges), key=lambda each: each.start):
        if joined and len(joined[-1]) < _REQUEST and each.start - joined[-1].stop <= _GAP_SHARE * len(each):
            each = range(joined.pop().start, each.stop)
        joined.append(each)
    return joined
