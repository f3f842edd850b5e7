"""Paths and URLs."""

from dataclasses import dataclass
from typing import Any

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from odlib.errors import OdlibError
from odlib.passwords import without_password
from odlib.retries import retrying


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute path on a file system. It means the same on the driver and on every worker.

    Reading is retried. Writing is not, since a write that comes late may come after its lease has run out.
    """

    fs: AbstractFileSystem
    path: str

    @classmethod
    def from_url(cls, url: Any) -> "Location":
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
    def parent(self) -> "Location":
        return Location(self.fs, self.path.rpartition("/")[0])

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, f"{self.path.rstrip('/')}/{name}")

    def __repr__(self) -> str:
        return self.path if self.is_local else without_password(self.fs.unstrip_protocol(self.path))

    @retrying
    def exists(self) -> bool:
        self.fs.invalidate_cache()
        return self.fs.exists(self.path)

    @retrying
    def children(self) -> list["Location"]:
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
        return pa.OSFile(self.path, mode) if self.is_local else self.fs.open(self.path, mode, cache_type="none")

    def create(self) -> None:
        """Make this folder. Object stores have none."""
        if self.is_local:
            self.fs.makedirs(self.path, exist_ok=True)

    @retrying
    def read(self) -> bytes:
        return self.fs.cat_file(self.path)

    def write(self, content: bytes) -> None:
        self.parent.create()
        self.fs.pipe_file(self.path, content)

    def remove(self) -> None:
        """s3fs says nothing of a delete that the store denies. Where that matters, look again afterwards."""
        if self.exists():
            self.fs.rm(self.path, recursive=True)
