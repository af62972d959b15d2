"""Picks a file's reader by what the file holds, as links and pipes have no extension and names are often wrong."""

import codecs
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path, PurePath
from typing import BinaryIO

from dataset_merge.formats.json.reader import json_blocks
from dataset_merge.formats.limits import JSON_IS_UTF8, BadFileError, needs_an_encoding
from dataset_merge.formats.options import ReadOptions
from dataset_merge.formats.writing import JSON_SUFFIXES
from dataset_merge.rows.forms import Form, Lines

_TABLE_SUFFIXES = ('.csv', '.tsv')
_HEAD_BYTES = 4096
_STARTS_AS_JSON = re.compile(rb'\{\s*["}]|\[\s*[\[\]{]')
_STARTS_WITH_A_BRACKET = re.compile(rb'[\[{]')
_UNREADABLE = {
    rb'\x1f\x8b|PK\x03\x04|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd': (
        'it is compressed, and not with gzip or ZIP alone. Unpack it first'
    ),
    rb'(?i)<(!doctype|html|head|table|\?xml)': (
        'it is a web page or XML. Give the file itself, or a link that downloads it with no sign-in'
    ),
    rb'```': 'line 1 is a Markdown code fence. Remove it, and the one at the end',
    rb'%PDF': 'it is a PDF document. Give the rows as JSON, CSV, Parquet or a workbook',
}
_IS_NOT_UTF8 = re.compile(rb'[^\n]*\0|\xff\xfe|\xfe\xff')
_IN_A_WORKBOOK = {'[content_types].xml', 'xl/workbook.xml', 'content.xml'}


class Format(Enum):
    GZIP = auto()
    ZIP = auto()
    WORKBOOK = auto()
    PARQUET = auto()
    JSON = auto()
    DELIMITED = auto()


OPTIONS_OF = {
    Format.DELIMITED: {'encoding', 'separator', 'header_line', 'footer_lines'},
    Format.WORKBOOK: {'sheets', 'header_line', 'footer_lines'},
    Format.JSON: {'rows_at'},
    Format.PARQUET: set(),
}
"""The fields of `FileOptions` that each format's reader heeds."""
_SIGNATURES = {
    rb'\x1f\x8b': Format.GZIP,
    rb'PK\x03\x04|\xd0\xcf\x11\xe0': Format.WORKBOOK,
    rb'PAR[1E][\x00-\x08\x10-\x1f]': Format.PARQUET,
}


def binary_format(path: Path) -> Format | None:
    head = _head(path)
    found = next((found for start, found in _SIGNATURES.items() if re.match(start, head)), None)
    if found is Format.WORKBOOK and head.startswith(b'PK'):
        with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
            return found if _IN_A_WORKBOOK.intersection(map(str.lower, archive.namelist())) else Format.ZIP
    return found


def needs_decoding(path: Path, name: str) -> bool:
    """Whether a named encoding applies to the file. It does not to JSON, or after UTF-8's byte-order mark."""
    head = _head(path)
    return not (binary_format(path) or head.startswith(codecs.BOM_UTF8) or _is_json(head.lstrip(), name))


def format_of(path: Path, name: str, *, was_decoded: bool) -> Format:
    """The format of a file that has already been unpacked. Raises BadFileError for one that cannot be read."""
    if (found := binary_format(path)) in (Format.WORKBOOK, Format.PARQUET):
        return found
    head = _head(path).removeprefix(codecs.BOM_UTF8).lstrip()
    for start, problem in _UNREADABLE.items():
        if re.match(start, head):
            raise BadFileError(problem)
    if _is_json(head, name):
        if was_decoded or _IS_NOT_UTF8.match(head):
            raise BadFileError(f'it is not UTF-8 text. {JSON_IS_UTF8}')
        return Format.JSON
    if _IS_NOT_UTF8.match(head):
        raise needs_an_encoding('it is not UTF-8 text, Parquet or a workbook', 'utf-16')
    return Format.DELIMITED


def file_blocks(file: BinaryIO, found: Format, options: ReadOptions) -> Iterator[Form]:
    """Reads a file in blocks of rows. Readers are imported on demand, as Arrow is slow to import."""
    if found is Format.JSON:
        return map(Lines, json_blocks(file))
    if found is Format.PARQUET:
        from dataset_merge.formats.parquet.reader import parquet_blocks  # noqa: PLC0415

        return parquet_blocks(file, options.machine)
    if found is Format.WORKBOOK:
        from dataset_merge.formats.workbook.reader import workbook_tables  # noqa: PLC0415

        return workbook_tables(Path(file.name), options)
    from dataset_merge.formats.delimited.reader import delimited_tables  # noqa: PLC0415

    return delimited_tables(file, options)


def _is_json(head: bytes, name: str) -> bool:
    suffix = PurePath(name.lower().removesuffix('.gz')).suffix
    may_be_json = suffix not in _TABLE_SUFFIXES and _STARTS_WITH_A_BRACKET.match(head)
    return bool(_STARTS_AS_JSON.match(head) or suffix in JSON_SUFFIXES or may_be_json)


def _head(path: Path) -> bytes:
    with path.open('rb') as file:
        return file.read(_HEAD_BYTES)
