"""Whether a workbook can be written again from its rows alone."""

import re
import zipfile
import zlib
from pathlib import Path

from defusedxml import ElementTree

from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.workbook.markup import Markup
from dataset_merge.formats.workbook.size import unpacked_size
from dataset_merge.wording import listed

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
