"""The options that say how input is read."""

import codecs
import csv
from typing import Literal

from pydantic import field_validator

from odlib.options.fields import Options, Text, Texts, option


class ReadOptions(Options):
    """How text and workbooks are read."""

    delimiter: str | None = option(None, "the separator in CSV files (default: detected)", "CHAR")
    decimal: Literal[".", ","] | None = option(None, "the decimal mark in text (default: detected)")
    encoding: str | None = option(None, "the encoding of text files (default: UTF-8)", "NAME")
    header_line: int | None = option(None, "the line that holds the column names, from 1 (default: detected)", ge=1)
    column_names: Texts = option((), "the names of the columns, for files that have no header", "A,B,...")
    sheet: Text | None = option(None, "the sheet to read in a workbook (default: the one that holds the table)", "NAME")
    date_format: str | None = option(None, "the strptime format of dates that are not ISO 8601", "FORMAT")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = "\t" if value in ("tab", "\\t") else value
        if value is not None and (len(value.encode()) != 1 or value in '"\r\n'):
            raise ValueError(f"The delimiter must be one ASCII character or 'tab', not {value!r}.")
        return value

    @field_validator("column_names")
    @classmethod
    def _listed_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        """One value is a header line, so a name that holds a comma is quoted."""
        if len(names) == 1:
            names = tuple(next(csv.reader([" ".join(names[0].splitlines())], skipinitialspace=True)))
        return tuple(name.strip() for name in names)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            return value and codecs.lookup(value).name
        except LookupError:
            raise ValueError(f"There is no encoding {value!r}. Common ones are cp1252, latin-1 and utf-16.") from None
