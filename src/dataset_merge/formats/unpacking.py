"""Makes a plain UTF-8 copy of a file that is compressed or in another encoding.

The functions that copy yield the number of bytes read after every block, so that the run can attend to other things.
"""

import codecs
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from dataset_merge.formats.limits import ARCHIVE_ANY_RATIO_UP_TO_BYTES, BLOCK_BYTES, PACKING_RATIO_MAX, BadFileError
from dataset_merge.machine import MB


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
