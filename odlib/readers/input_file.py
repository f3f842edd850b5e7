"""A file that a job reads."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from odlib.locations import Location

# What file systems change when a file is written. A disk's "created" also changes with permissions and links.
_DISK_STAMPS = "ino", "mtime"
_OTHER_STAMPS = "mtime", "created", "ETag", "etag", "generation"


@dataclass(frozen=True)
class InputFile:
    location: Location
    size: int
    root: str  # the folder that DATA named, or the one above its first wildcard
    stamp: str | None = None  # it differs once the file is written again, on the file systems that tell

    @classmethod
    def from_entry(cls, location: Location, entry: dict[str, Any], root: str) -> InputFile:
        if entry.get("islink") and entry["size"]:  # a listing gives the times of the link, not of its file
            entry = location.fs.info(location.path)
        keys = _DISK_STAMPS if location.is_local else _OTHER_STAMPS
        stamp = " ".join(str(entry[key]) for key in keys if key in entry)
        return cls(location, entry["size"], root, stamp or None)

    def __str__(self) -> str:
        return str(self.location)

    def hive_values(self, below_root: bool = False) -> dict[str, str | None]:
        """The `key=value` folders above the file."""
        folders = self.location.parent.path.removeprefix(self.root if below_root else "")
        values = {}
        for folder in folders.split("/"):
            key, equals, value = folder.partition("=")
            if key and equals:
                values[unquote(key)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        return values
