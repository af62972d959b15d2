"""How large a workbook may be, and whether it can be written again from its rows alone."""

import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from defusedxml import ElementTree

from dataset_merge.formats.limits import PACKING_RATIO_MAX, UNPACKED_BYTES_MAX, BadFileError
from dataset_merge.formats.workbook.markup import Markup
from dataset_merge.machine import MB
from dataset_merge.wording import listed

_ANY_RATIO_UP_TO_BYTES = 16 * MB
_ANY_SHEET_UP_TO_CELLS = 5_000_000
_CELLS_FOR_A_BYTE = 2
_CELLS_MAX = 100_000_000  # Calamine's own limit
_FIX = 'Write the rows to another file, or keep them in a workbook of their own'
_SHEETS = r'xl/worksheets/[^/]+$'
_TAG = rb'<(?:\w+:)?%b[\s/>]'
_NOT_KEPT = {
    'a formula': (_SHEETS, b'f'),
    'a link': (_SHEETS, b'hyperlink'),
    'a drop-down list or a rule for its cells': (_SHEETS, b'dataValidation'),
    'a comment': (r'xl/.*comment', b'(?:comment|threadedComment)'),
    'a chart or a picture': (r'xl/drawings/[^/]+\.xml$', rb'\w+Anchor'),  # Google Sheets adds a drawing that is empty
    'a pivot table': (r'xl/pivottables/', b'pivotTableDefinition'),
}
"""For each thing, the files of the archive that can hold it, and its tag."""
_WRITABLE_NAME = re.compile(r"(?!')[^\[\]:*?/\\]{1,31}(?<!')")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, ElementTree.ParseError)


def unpacked_size(path: Path) -> int:
    """Refuses a workbook whose stated size is too large. One that understates it hits the limit on memory."""
    unpacked = path.stat().st_size
    size = unpacked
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


def name_of_the_only_sheet(path: Path) -> str:
    """Raises BadFileError if the workbook holds anything else than one sheet of values."""
    unpacked_size(path)
    try:
        markup = Markup(path)
        names = list(markup.sheets)
        found = [thing for thing, (parts, tag) in _NOT_KEPT.items() if markup.has(parts, re.compile(_TAG % tag))]
    except _DAMAGE:
        raise BadFileError('it is a damaged workbook. Open it in a spreadsheet and save it again') from None
    if markup.suffix != '.xlsx' or not names:
        raise BadFileError('it has a password, or is not an XLSX workbook. Save it as one, with no password')
    if len(names) > 1:
        found.insert(0, f'the sheets {listed(names)}')
    if found:
        raise BadFileError(f'it has {" and ".join(found)}, and only the values of one sheet would be kept. {_FIX}')
    if not _WRITABLE_NAME.fullmatch(names[0]):
        raise BadFileError(f'Excel does not allow its sheet\'s name, "{names[0]}". Give the sheet a short, plain one')
    return names[0]
