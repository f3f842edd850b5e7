"""The members of a zip file."""

import zipfile
from functools import partial

from fsspec.implementations.zip import ZipFileSystem

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.readers.files import files_under
from odlib.readers.selection import select_tables
from odlib.readers.streams import SAVE_AS, SMALL_BLOCK, ZIP_SIGNATURES, Content, first_bytes

_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}


def contents_of(location: Location) -> list[Content]:
    """The file itself, or the members of a zip file, which are chosen as a folder's files are."""
    if not first_bytes(location).startswith(ZIP_SIGNATURES):
        return [Content(location)]
    with location.fs.open(location.path, "rb", block_size=SMALL_BLOCK) as stream:
        archive = ZipFileSystem(stream)
        if _WORKBOOK_MEMBERS.intersection(archive.zip.namelist()):
            return [Content(location)]
        names = _member_names(archive.zip)
        visible = files_under(archive, "") or names  # a file that was packed alone may have any name
        tables = select_tables(archive, sorted(visible), partial(Content, location))
    if names and not tables:
        raise OdlibError(f"it holds no table. {SAVE_AS}")
    return [Content(location, name) for name in tables]


def _member_names(archive: zipfile.ZipFile) -> list[str]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    names = [member.filename for member in members]
    if any(member.flag_bits & 1 for member in members):
        raise OdlibError("it has a password. Unpack it")
    if len(set(names)) < len(names):
        raise OdlibError("it holds several files of one name. Pack it again")
    return names
