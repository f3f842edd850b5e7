"""Paths and URLs."""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from odlib.errors import OdlibError
from odlib.local_copies import LocalCopies
from odlib.passwords import without_password
from odlib.retries import retrying


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute path on a file system. It means the same on the driver and on every worker.

    Reading is retried. Writing is not, since a write that comes late may come after its lease has run out.
    """

    fs: AbstractFileSystem
    path: str
    copies: LocalCopies | None = field(default=None, compare=False)  # of remote files here, if they never change

    @classmethod
    def from_url(cls, url: Any) -> Location:
        try:
            fs, path = url_to_fs(str(url))
        except (ImportError, ValueError) as error:
            raise OdlibError(f"Cannot open {without_password(str(url))}: {error}.") from None
        return cls(fs, path.rstrip("/") or "/")

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return replace(self, path=self.path.rpartition("/")[0])

    def __truediv__(self, name: str) -> Location:
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    def with_ending(self, ending: str) -> Location:
        return replace(self, path=self.path + ending)

    def __repr__(self) -> str:
        return self.path if self.is_local else without_password(self.fs.unstrip_protocol(self.path))

    @retrying
    def exists(self) -> bool:
        self.fs.invalidate_cache()
        return self.fs.exists(self.path)

    @retrying
    def children(self) -> list[Location]:
        """The entries of a folder by name, or none if there is no such folder."""
        paths = self.fs.ls(self.path, detail=False) if self.exists() else []
        return [Location(self.fs, path.rstrip("/")) for path in sorted(paths) if path.rstrip("/") != self.path]

    def open(self, mode: str = "rb") -> Any:
        """A file for Arrow. Local ones are Arrow's own, which do not need the GIL.

        Arrow asks for the ranges that it needs, so nothing is read ahead of them.
        """
        import pyarrow as pa

        if "w" in mode:
            self.parent.create()
        if self.is_local:
            return pa.OSFile(self.path, mode)
        if self.copies:
            if "w" in mode:
                return self._written_at_once()
            with contextlib.suppress(OSError):
                return pa.OSFile(str(self.copies.whole(str(self))))
        return self.fs.open(self.path, mode, cache_type="none")

    @contextlib.contextmanager
    def _written_at_once(self) -> Iterator[io.BytesIO]:
        yield (stream := io.BytesIO())
        self.write(stream.getvalue())

    def create(self) -> None:
        """Make this folder. Object stores have none."""
        if self.is_local:
            self.fs.makedirs(self.path, exist_ok=True)

    @retrying
    def read(self) -> bytes:
        if self.copies and not self.is_local:
            with contextlib.suppress(OSError):
                return self.copies.whole(str(self)).read_bytes()
        content = self.fs.cat_file(self.path)
        self._keep(content)
        return content

    def write(self, content: bytes) -> None:
        self.parent.create()
        self.fs.pipe_file(self.path, content)
        self._keep(content)

    def copy_to(self, target: Location) -> None:
        """Within one store, nothing is downloaded."""
        if self.fs != target.fs:
            return target.write(self.read())
        target.parent.create()
        self.fs.cp_file(self.path, target.path)

    def _keep(self, content: bytes) -> None:
        if self.copies and not self.is_local:
            self.copies.keep_whole(str(self), content)

    def remove(self) -> None:
        if self.exists():
            self.fs.rm(self.path, recursive=True)
