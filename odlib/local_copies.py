"""What a run has downloaded or uploaded, kept on each machine's disk so that it is not downloaded again.

A copy may be absent, or be removed at any time. The bytes then come from the store.
"""

import contextlib
import hashlib
import os
import secrets
import shutil
import tempfile
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from pathlib import Path

from odlib.errors import OdlibError

_PREFIX = "odlib-copies-"
_WHOLE = "whole"
_ABANDONED = 24 * 3600  # seconds since a folder last grew
_START = attrgetter("start")


@dataclass(frozen=True)
class LocalCopies:
    """For files that do not change during the run. The processes of one machine share them."""

    run_id: str

    def whole(self, url: str) -> Path:
        """Where the whole file is, if it is kept. It raises OSError if there is no private folder for copies."""
        return self._folder_of(url) / _WHOLE

    def keep_whole(self, url: str, content: bytes) -> None:
        self._keep(url, _WHOLE, content)

    def ranges(self, url: str, wanted: Sequence[range], download: Callable[[list[range]], list[bytes]]) -> list[bytes]:
        """These ranges of a file. What is not kept yet is downloaded, in one call, and is then kept."""
        try:
            folder = self._folder_of(url)
            kept = sorted((range(*map(int, name.split("-"))) for name in os.listdir(folder)), key=_START)
            pieces = [list(_pieces(each, kept, folder)) for each in wanted]
        except OSError:
            pieces = [[each] for each in wanted]
        gaps = [piece for of_range in pieces for piece in of_range if isinstance(piece, range)]
        downloaded = dict(zip(gaps, download(gaps), strict=True))
        for gap, content in downloaded.items():
            self._keep(url, f"{gap.start}-{gap.start + len(content)}", content)
        return [b"".join(downloaded[each] if isinstance(each, range) else each for each in own) for own in pieces]

    def remove(self) -> None:
        """Also removes what killed runs have left on this machine."""
        for folder in self._folder.parent.glob(f"{_PREFIX}*"):
            with contextlib.suppress(OSError):
                if folder == self._folder or (_is_ours(folder) and folder.stat().st_mtime < time.time() - _ABANDONED):
                    shutil.rmtree(folder)

    @property
    def _folder(self) -> Path:
        return Path(tempfile.gettempdir(), _PREFIX + self.run_id)

    def _folder_of(self, url: str) -> Path:
        self._folder.mkdir(0o700, exist_ok=True)
        if not _is_ours(self._folder):
            raise PermissionError(f"{self._folder} is another user's")
        return self._folder / hashlib.sha256(url.encode()).hexdigest()

    def _keep(self, url: str, name: str, content: bytes) -> None:
        with contextlib.suppress(OSError):
            folder = self._folder_of(url)
            if shutil.disk_usage(self._folder).free - len(content) > _space_to_leave(self._folder):
                folder.mkdir(exist_ok=True)
                draft = self._folder / secrets.token_hex(8)
                draft.write_bytes(content)
                draft.replace(folder / name)


def _is_ours(folder: Path) -> bool:
    return folder.lstat().st_uid == os.getuid()


@lru_cache(maxsize=16)
def _space_to_leave(folder: Path) -> float:
    """In bytes, judged when a process first keeps a copy for the run. At least half of what is free stays free."""
    gigabytes = os.environ.get("ODLIB_CACHE_GB", "8")
    try:
        room = float(gigabytes) * 1e9
    except ValueError:
        raise OdlibError(f"ODLIB_CACHE_GB is {gigabytes!r}. Set it to a number, or to 0 to keep nothing.") from None
    free = shutil.disk_usage(folder).free
    return max(free - room, free / 2) if room else float("inf")


def _pieces(wanted: range, kept: Sequence[range], folder: Path) -> Iterator[bytes | range]:
    """The wanted range from its start to its end: the bytes that are kept, and the gaps between them."""
    position = wanted.start
    while position < wanted.stop:
        following = bisect_right(kept, position, key=_START)
        if following and position in (copy := kept[following - 1]):
            stop = min(copy.stop, wanted.stop)
            with (folder / f"{copy.start}-{copy.stop}").open("rb") as stream:
                stream.seek(position - copy.start)
                yield stream.read(stop - position)
        else:
            stop = min(kept[following].start, wanted.stop) if following < len(kept) else wanted.stop
            yield range(position, stop)
        position = stop
