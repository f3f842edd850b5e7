"""Opening a file's content: unpacking it, and telling its format."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.readers.file_names import format_by_name

MAX_LINE = 8 * 2**20
_START = 512  # bytes that tell a format
_SMALL_BLOCK = 2**13
_BLOCK = 2**23
ZIP_SIGNATURES = b"PK\x03\x04", b"PK\x05\x06"
_NOT_TABLES = (".orc", ".avro", ".feather", ".arrow", ".pkl", ".db", ".sqlite")
_OTHER_FORMATS = b"Obj\x01", b"ARROW1", b"SQLite format"
_WORKBOOK_SIGNATURES = b"\xd0\xcf\x11\xe0", *ZIP_SIGNATURES  # Excel's old format, and the zip files of today's
SAVE_AS = "odlib reads Parquet, CSV, TSV, JSON Lines and workbooks. Save it as one of these"
UNREADABLE = (
    OSError,
    EOFError,
    UnicodeError,
    NotImplementedError,  # a zip file's method of compression
    pa.ArrowException,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)
# By first bytes, since exports often have no suffix, and a download may unpack a file without renaming it.
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00|\]\x00\x00": lzma.open,
    # pzstd starts with a frame that readers skip.
    rb"\(\xb5/\xfd|P\*M\x18": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
    rb"\x04\"M\x18": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "lz4")),
}


@dataclass(frozen=True)
class Content:
    """What a file holds once it is unpacked, or one member of a zip file."""

    location: Location
    member: str | None = None
    file: Any = field(default=None, compare=False)  # if it is open already, so that what was downloaded is kept

    @classmethod
    @contextlib.contextmanager
    def held_open(cls, location: Location) -> Iterator[Content]:
        """A file's start is read several times, to tell how it is written. An object store sends it once."""
        cache = {"cache_type": "blockcache", "block_size": _BLOCK, "cache_options": {"maxblocks": 3}}
        with location.fs.open(location.path, "rb", **cache) as file:
            yield cls(location, file=file)

    @property
    def name(self) -> str:
        return self.member or self.location.name

    @contextlib.contextmanager
    def open_packed(self) -> Iterator[Any]:
        """The file as it is stored. Unless it is held open, an object store is asked for little at a time."""
        if self.file is not None:
            yield _SharedFile(self.file)
            return
        with self.location.fs.open(self.location.path, "rb", block_size=_SMALL_BLOCK) as file:
            yield file

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        with contextlib.ExitStack() as stack:
            stream = stack.enter_context(self.open_packed())
            if self.member is not None:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(self.member))
            decompressor = _decompressor(stream.read(_START))
            stream.seek(0)
            # The files of object stores cannot bound the length of a line that they read.
            yield stack.enter_context(decompressor(stream) if decompressor else io.BufferedReader(stream))

    @contextlib.contextmanager
    def open_text(self, encoding: str | None) -> Iterator[io.TextIOWrapper]:
        with self.open() as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if encoding in (None, "utf-8") else encoding, newline="")

    def text_format(self, encoding: str | None) -> str:
        """One of "workbook", "csv" and "jsonl". Text is told by the name, or else by the first characters."""
        with self.open() as stream:
            start = stream.read(_START)
        if start.startswith(b"PAR1") or start[257:262] == b"ustar":
            raise OdlibError("it is a tar archive, or Parquet inside an archive. Unpack it")
        if start.startswith(_OTHER_FORMATS) or self.name.lower().endswith(_NOT_TABLES):
            raise OdlibError(SAVE_AS)
        if start.startswith(_WORKBOOK_SIGNATURES):
            return "workbook"
        text = start.decode(encoding or "utf-8", errors="ignore").lstrip("\ufeff")
        if re.match(r"\s*<(\?xml|!doctype|html|table)\b", text, re.IGNORECASE):  # web pages export these as `.xls`
            raise OdlibError(f"it is HTML or XML. {SAVE_AS}")
        by_content = "jsonl" if re.match(r"\s*(\[\s*)?\{", text) else "csv"
        return format_by_name(self.name) or by_content


class _SharedFile(io.RawIOBase):
    """One of several readers of an open file. It has a position of its own, and closing it leaves the file open."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._position = 0

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        left = max(self._file.size - self._position, 0)  # the block cache of fsspec 2026.6 fails past the end
        size = self._file.readinto(memoryview(buffer)[:left])
        self._position += size
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._position = self._file.seek(offset, whence)
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def is_parquet(location: Location) -> bool:
    if format_by_name(location.name) == "parquet":
        return True
    return format_by_name(location.name) is None and location.fs.cat_file(location.path, start=0, end=4) == b"PAR1"


def read_lines(stream: io.TextIOWrapper, characters: int, at_least: int = 0) -> list[str]:
    """Whole lines, until they have this many characters and are `at_least` this many."""
    lines: list[str] = []
    while characters > 0 or len(lines) < at_least:
        line = stream.readline(MAX_LINE + 1)
        if not line:
            break
        if len(line) > MAX_LINE:
            raise OdlibError(f"a line is longer than the limit of {MAX_LINE >> 20} MB")
        lines.append(line)
        characters -= len(line)
    return lines


def _decompressor(start: bytes) -> Callable[[Any], Any] | None:
    return next((opener for signature, opener in _DECOMPRESSORS.items() if re.match(signature, start)), None)
