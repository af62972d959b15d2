"""How large a workbook may be."""

import zipfile
from contextlib import suppress
from pathlib import Path

from dataset_merge.formats.limits import PACKING_RATIO_MAX, UNPACKED_BYTES_MAX, BadFileError
from dataset_merge.machine import MB

_ANY_RATIO_UP_TO_BYTES = 16 * MB
_ANY_SHEET_UP_TO_CELLS = 5_000_000
_CELLS_FOR_A_BYTE = 2
_CELLS_MAX = 100_000_000  # Calamine's own limit


def unpacked_size(path: Path) -> int:
    """Refuses a workbook whose stated size is too large. One that understates it hits the limit on memory."""
    unpacked = size = path.stat().st_size
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
    if unpacked > min(UNPACKED_BYTES_MAX, max(_ANY_RATIO_UP_TO_BYTES, PACKING_RATIO_MAX * size)):
        raise BadFileError(
            f'it unpacks to {unpacked // MB:,} MB, and the limit is {UNPACKED_BYTES_MAX // MB:,} MB or '
            f'{PACKING_RATIO_MAX} times its own size. Save the sheet as CSV'
        )
    return unpacked


def cells_max(unpacked_bytes: int) -> int:
    """How many cells a sheet may span. A filled cell takes some 40 bytes, so a sheet over this is 99% empty."""
    return min(_CELLS_MAX, max(_ANY_SHEET_UP_TO_CELLS, _CELLS_FOR_A_BYTE * unpacked_bytes))
