"""The members of a zip file."""

import zipfile
from dataclasses import replace

from fsspec.implementations.zip import ZipFileSystem

from odlib.errors import OdlibError
from odlib.readers.files import files_under
from odlib.readers.selection import select_tables
from odlib.readers.streams import SAVE_AS, ZIP_SIGNATURES, Content

_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}


def contents_of(file: Content) -> list[Content]:
    """The file itself, or the members of a zip file, which are chosen as a folder's files are."""
    with file.open_packed() as stream:
        if not stream.read(4).startswith(ZIP_SIGNATURES):
            return [file]
        archive = ZipFileSystem(stream)
        if _WORKBOOK_MEMBERS.intersection(archive.zip.namelist()):
            return [file]
        names = _member_names(archive.zip)
        members = {archive.info(name)["name"]: replace(file, member=name) for name in names}  # "./a" is listed as "a"
        visible = files_under(archive, "") or members  # a file that was packed alone may have any name
        tables = select_tables(archive, sorted(visible), members.__getitem__)
    if names and not tables:
        raise OdlibError(f"it holds no table. {SAVE_AS}")
    return [members[name] for name in tables]


def _member_names(archive: zipfile.ZipFile) -> list[str]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    names = [member.filename for member in members]
    if any(member.flag_bits & 1 for member in members):
        raise OdlibError("it has a password. Unpack it")
    if len(set(names)) < len(names):
        raise OdlibError("it holds several files of one name. Pack it again")
    return names
