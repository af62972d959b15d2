"""Rows that are wrapped in an object, as in an API's reply such as {"data": {"items": [...]}}."""

import codecs
import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from dataset_merge.formats.json.reader import json_blocks
from dataset_merge.formats.limits import BadFileError
from dataset_merge.rows import codec, paths

_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_EXAMPLE_PATH = 'data.items'
_LEVELS_SEARCHED = 4


def unwrap(source: Path, target: Path, rows_at: str) -> Iterator[int]:
    """Copies the array at that path out of each of the file's objects. Yields the number of bytes read."""
    with source.open('rb') as file, target.open('wb') as unwrapped:
        if _copy_from_one_object(file, unwrapped, rows_at):
            return
        for wrappers in json_blocks(file):
            for wrapper in map(codec.parse_row, wrappers):
                if type(rows := paths.get(wrapper, rows_at)) is not list:
                    raise BadFileError(
                        f'it has an object with no array at "{rows_at}". Give the path of the rows',
                        rowsAt=place_of_rows(wrapper) or _EXAMPLE_PATH,
                    )
                unwrapped.write(codec.dumps(rows) + b'\n')
            yield file.tell()


def place_of_rows(row: codec.Row, levels: int = _LEVELS_SEARCHED) -> str | None:
    """The path of the first list of several objects in the row, if it has one."""
    for name, value in row.items():
        if type(value) is list and len(value) > 1 and type(value[0]) is dict:
            return name
        if type(value) is dict and levels > 1 and (inner := place_of_rows(value, levels - 1)):
            return f'{name}.{inner}'
    return None


def _copy_from_one_object(file: BinaryIO, unwrapped: BinaryIO, rows_at: str) -> bool:
    """Copies the array if the file is one object. It is never parsed into values, so it may be of any size."""
    with suppress(KeyError, ValueError, *codec.REFUSALS):
        part: Any = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        if part[: len(codecs.BOM_UTF8)] == codecs.BOM_UTF8:
            part = part[len(codecs.BOM_UTF8) :]
        for name in rows_at.split('.'):
            part = memoryview(_split_object(part)[name])
        if part[:1] == b'[':
            unwrapped.write(part)
            return True
    return False
