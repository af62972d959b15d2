"""Picks a file's reader by what the file holds, as links and pipes have no extension and names are often wrong."""

import codecs
import re
import zipfile
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path, PurePath

from dataset_merge.formats.catalogue import DELIMITED, JSON, PARQUET, WORKBOOK, Format
from dataset_merge.formats.limits import JSON_IS_UTF8, BadFileError, needs_an_encoding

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


class Packing(Enum):
    GZIP = auto()
    ZIP = auto()


_SIGNATURES: dict[bytes, Format | Packing] = {
    rb'\x1f\x8b': Packing.GZIP,
    rb'PK\x03\x04|\xd0\xcf\x11\xe0': WORKBOOK,
    rb'PAR[1E][\x00-\x08\x10-\x1f]': PARQUET,
}


def binary_format(path: Path) -> Format | Packing | None:
    head = _head(path)
    found = next((found for start, found in _SIGNATURES.items() if re.match(start, head)), None)
    if found is WORKBOOK and head.startswith(b'PK'):
        with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
            return found if _IN_A_WORKBOOK.intersection(map(str.lower, archive.namelist())) else Packing.ZIP
    return found


def needs_decoding(path: Path, name: str) -> bool:
    """Whether a named encoding applies to the file. It does not to JSON, or after UTF-8's byte-order mark."""
    head = _head(path)
    return not (binary_format(path) or head.startswith(codecs.BOM_UTF8) or _is_json(head.lstrip(), name))


def format_of(path: Path, name: str, *, was_decoded: bool) -> Format:
    """The format of a file that has already been unpacked. Raises BadFileError for one that cannot be read."""
    if isinstance(found := binary_format(path), Format):
        return found
    head = _head(path).removeprefix(codecs.BOM_UTF8).lstrip()
    for start, problem in _UNREADABLE.items():
        if re.match(start, head):
            raise BadFileError(problem)
    if _is_json(head, name):
        if was_decoded or _IS_NOT_UTF8.match(head):
            raise BadFileError(f'it is not UTF-8 text. {JSON_IS_UTF8}')
        return JSON
    if _IS_NOT_UTF8.match(head):
        raise needs_an_encoding('it is not UTF-8 text, Parquet or a workbook', 'utf-16')
    return DELIMITED


def _is_json(head: bytes, name: str) -> bool:
    suffix = PurePath(name.lower().removesuffix('.gz')).suffix
    may_be_json = suffix not in DELIMITED.suffixes and _STARTS_WITH_A_BRACKET.match(head)
    return bool(_STARTS_AS_JSON.match(head) or suffix in JSON.suffixes or may_be_json)


def _head(path: Path) -> bytes:
    with path.open('rb') as file:
        return file.read(_HEAD_BYTES)
