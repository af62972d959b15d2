"""Makes a plain UTF-8 copy of a file that is gzipped or in another encoding.

Both functions yield the number of bytes read after every block, so that the run can attend to other things.
"""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dataset_merge.formats.limits import BLOCK_BYTES, GZIP_ANY_RATIO_UP_TO_BYTES, PACKING_RATIO_MAX, BadFileError
from dataset_merge.machine import MB


def gunzip(source: Path, target: Path) -> Iterator[int]:
    from isal import igzip, isal_zlib  # noqa: PLC0415

    gzip: Any = igzip
    damage: tuple[Any, ...] = (EOFError, igzip.BadGzipFile, isal_zlib.error)
    limit = max(GZIP_ANY_RATIO_UP_TO_BYTES, PACKING_RATIO_MAX * source.stat().st_size)
    with source.open('rb') as raw, gzip.open(raw) as packed, target.open('wb') as file:
        try:
            while piece := packed.read(4 * BLOCK_BYTES):
                if file.tell() + len(piece) > limit:
                    raise BadFileError(
                        f'it unpacks to more than the limit of {GZIP_ANY_RATIO_UP_TO_BYTES // MB} MB and '
                        f'{PACKING_RATIO_MAX} times its own size. Unpack it first'
                    )
                file.write(piece)
                yield raw.tell()
        except damage:
            raise BadFileError('it is a damaged gzip file, or is cut short. Download or export it again') from None


def decode(source: Path, target: Path, encoding: str) -> Iterator[int]:
    decoder, lines = codecs.getincrementaldecoder(encoding)(), 1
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
                f'line {lines + before.count(10)} is not {encoding} text. Check "fileEncoding" (--encoding)'
            ) from None
