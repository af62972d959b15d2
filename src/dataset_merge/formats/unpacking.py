"""Makes a plain UTF-8 copy of a file that is compressed, in another encoding, or has its rows inside an object.

The functions that copy yield the number of bytes read after every block, so that the run can attend to other things.
"""

import codecs
import mmap
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO

import msgspec

from dataset_merge.formats.json.reader import json_blocks
from dataset_merge.formats.limits import ARCHIVE_ANY_RATIO_UP_TO_BYTES, BLOCK_BYTES, PACKING_RATIO_MAX, BadFileError
from dataset_merge.machine import MB
from dataset_merge.rows import codec, paths


def gunzip(source: Path, target: Path) -> Iterator[int]:
    from isal import igzip, isal_zlib  # noqa: PLC0415

    gzip: Any = igzip
    damage: tuple[Any, ...] = (EOFError, igzip.BadGzipFile, isal_zlib.error)
    with source.open('rb') as raw, gzip.open(raw) as packed:
        try:
            for _ in _copied(packed, target, source.stat().st_size):
                yield raw.tell()
        except damage:
            raise BadFileError('it is a damaged gzip file, or is cut short. Download or export it again') from None


def only_file_in(source: Path) -> zipfile.ZipInfo:
    """The one file of a ZIP archive, not counting the hidden ones that macOS adds."""
    with zipfile.ZipFile(source) as archive:
        parts = [part for part in archive.infolist() if not part.filename.endswith('/')]
    files = [part for part in parts if not re.match(r'\._|\.DS_Store', PurePosixPath(part.filename).name)]
    if len(files) != 1:
        raise BadFileError(f'it is a ZIP archive of {len(files):,} files, not of one. Unpack it, and give its files')
    if files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack with no bound
        raise BadFileError('it is a ZIP archive with an unusual kind of compression. Unpack it first')
    return files[0]


def unzip(source: Path, target: Path, part: zipfile.ZipInfo) -> Iterator[int]:
    try:
        with source.open('rb') as raw, zipfile.ZipFile(raw) as archive, archive.open(part) as packed:
            for _ in _copied(packed, target, source.stat().st_size):
                yield raw.tell()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError):
        raise BadFileError('it is a damaged ZIP archive, or has a password. Unpack it first') from None


def _copied(packed: IO[bytes], target: Path, packed_bytes: int) -> Iterator[None]:
    limit = max(ARCHIVE_ANY_RATIO_UP_TO_BYTES, PACKING_RATIO_MAX * packed_bytes)
    with target.open('wb') as file:
        while piece := packed.read(4 * BLOCK_BYTES):
            if file.tell() + len(piece) > limit:
                raise BadFileError(
                    f'it unpacks to more than the limit of {ARCHIVE_ANY_RATIO_UP_TO_BYTES // MB} MB and '
                    f'{PACKING_RATIO_MAX} times its own size. Unpack it first'
                )
            file.write(piece)
            yield


def decode(source: Path, target: Path, encoding: str) -> Iterator[int]:
    decoder = codecs.getincrementaldecoder(encoding)()
    lines = 1
    with source.open('rb') as raw, target.open('wb') as file:
        try:
            while piece := raw.read(BLOCK_BYTES):
                text = decoder.decode(piece)
                lines += text.count('\n')
                file.write(text.encode())
                yield raw.tell()
            file.write(decoder.decode(b'', final=True).encode())
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b''
            raise BadFileError(
                f'line {lines + before.count(10)} is not {encoding} text. Name its own encoding',
                encoding='cp1252' if encoding.lower().startswith('utf') else 'utf-8',
            ) from None


_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_EXAMPLE_PATH = 'data.items'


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


def place_of_rows(row: codec.Row) -> str | None:
    """The path of the first list of several objects in the row, if it has one."""
    return next((path for path, items in paths.lists_of_objects(row) if len(items) > 1), None)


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
