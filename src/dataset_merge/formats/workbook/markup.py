"""The few facts about a sheet that Calamine does not give, taken from the workbook's XML."""

import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from defusedxml import ElementTree

OWN_CREATOR = 'Dataset Merge'
_PIECE_BYTES = 2**17
_PADDED_WITH_ZEROS = re.compile(r'00+')
_FIXED_DECIMALS = re.compile(r'0+|0\.0+')
_BUILT_IN_FORMATS = {'1': '0', '2': '0.00'}
_STYLED_CELL = rb'<(?:\w+:)?c(?=[^<>]*\ss=["\'](%b)["\'])[^<>]*?\sr=["\']([A-Z]{1,3})(\d{1,7})'
_ROW_SPAN = re.compile(rb'number-rows-spanned=["\'](?!1["\'])')
_FORMULA = re.compile(rb'f>')
_MERGED_CELL = re.compile(rb'mergeCell')
# A formula whose result is empty text has an empty value too, but the type "str".
_FORMULA_WITH_NO_RESULT = re.compile(
    rb'<((?:\w+:)?)c (?=[^<>]*?\br="([A-Z]+)(\d+)")(?=(?:[^<>]*\b(t="str"))?)[^<>]*>'
    rb'<\1f\b(?:[^<>]*/>|[^<>]*>[^<>]*</\1f>)(?:</\1c>|(?(4)(?!)|<\1v(?: ?/>|></)))'
)
_LONGEST_FORMULA_BYTES = 2**14
_TABLE = '{urn:oasis:names:tc:opendocument:xmlns:table:1.0}'

Range = tuple[tuple[int, int], tuple[int, int]]


class Markup:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._signs: dict[str, set[re.Pattern[bytes]]] = {}
        with path.open('rb') as file:
            self._archive = zipfile.ZipFile(path) if file.read(2) == b'PK' else None
        self._parts = (
            {name.lower().replace('\\', '/'): name for name in self._archive.namelist()} if self._archive else {}
        )

    @cached_property
    def suffix(self) -> str:
        if not self._archive:  # a newer workbook with a password is wrapped in the old container
            return '.xlsx' if 'EncryptedPackage'.encode('utf-16-le') in self._path.read_bytes() else '.xls'
        if 'content.xml' in self._parts:
            return '.ods'
        return '.xlsb' if 'xl/workbook.bin' in self._parts else '.xlsx'

    def may_have_merged_cells(self, sheet: str) -> bool:
        """A quick check that spares asking Calamine for merged cells, which adds half to the time to read a sheet."""
        return self.suffix != '.ods' and (sheet not in self.sheets or _MERGED_CELL in self._signs_in(sheet))

    def cells_with_no_result(self, sheet: str) -> Iterator[tuple[int, int]]:
        """Yields the row's number and the column's index of each formula that was never calculated."""
        if sheet in self.sheets and _FORMULA in self._signs_in(sheet):
            for piece in self._overlapping_pieces(self.sheets[sheet], _LONGEST_FORMULA_BYTES):
                for _, letters, row, _ in _FORMULA_WITH_NO_RESULT.findall(piece):
                    yield int(row), _column_index(letters)

    def has(self, parts: str, pattern: re.Pattern[bytes]) -> bool:
        """Whether the pattern is in some file of the archive whose name starts as `parts` says."""
        return any(self._holds(part, pattern) for part in self._parts if re.match(parts, part))

    def numbers_that_are_text(self, sheet: str, *, is_own: bool) -> dict[int, list[tuple[int, str]]]:
        """The column and Python's format of each cell that stands for a text, by the index of its row.

        A postal code is often a number with a format such as 00000. Our own workbooks also show text as 0 or 0.00.
        """
        found = defaultdict[int, list[tuple[int, str]]](list)
        formats = self._text_formats(is_own=is_own)
        if formats and sheet in self.sheets:
            place_of = cache(lambda letters, style: (_column_index(letters), formats[style]))
            styled = re.compile(_STYLED_CELL % b'|'.join(formats))
            for piece in self._whole_tags(self.sheets[sheet]):
                for style, letters, row in styled.findall(piece):
                    found[int(row) - 1].append(place_of(letters, style))
        return found

    def merged_cells_of_ods(self, sheet: str) -> list[Range]:
        ranges: list[Range] = []
        if self._holds('content.xml', _ROW_SPAN):
            for table in self._elements('content.xml', 'table'):
                top = 0
                if table.get(f'{_TABLE}name') == sheet:
                    for row in table.iter(f'{_TABLE}table-row'):
                        column = 0
                        for cell in row:
                            if (span := int(cell.get(f'{_TABLE}number-rows-spanned', 1))) > 1:
                                ranges.append(((top, column), (top + span - 1, column)))
                            column += int(cell.get(f'{_TABLE}number-columns-repeated', 1))
                        top += int(row.get(f'{_TABLE}number-rows-repeated', 1))
        return ranges

    @cached_property
    def sheets(self) -> dict[str, str]:
        """The name of the file in the archive that holds each sheet of an XLSX workbook."""
        links = self._elements('xl/_rels/workbook.xml.rels', 'Relationship')
        targets = {link.get('Id'): posixpath.join('/xl', link.get('Target', ''))[1:].lower() for link in links}
        return {
            sheet.get('name'): targets[link]
            for sheet in self._elements('xl/workbook.xml', 'sheet')
            for name, link in sheet.items()
            if name.endswith('}id') and link in targets
        }

    def _text_formats(self, *, is_own: bool) -> dict[bytes, str]:
        """Python's format for each style that shows a number as a text."""
        if not (is_own or self._may_pad_with_zeros):
            return {}
        wanted = _FIXED_DECIMALS if is_own else _PADDED_WITH_ZEROS
        return {
            style: f'0{len(code)}.{len(code.partition(".")[2])}f'
            for style, code in self._codes_by_style.items()
            if wanted.fullmatch(code)
        }

    @cached_property
    def _may_pad_with_zeros(self) -> bool:
        return self._holds('xl/styles.xml', re.compile(rb'formatCode=["\']00+["\']'))

    @cached_property
    def _codes_by_style(self) -> dict[bytes, str]:
        codes = _BUILT_IN_FORMATS | {
            element.get('numFmtId'): element.get('formatCode', '')
            for element in self._elements('xl/styles.xml', 'numFmt')
        }
        return {
            b'%d' % number: codes.get(style.get('numFmtId'), '')
            for styles in self._elements('xl/styles.xml', 'cellXfs')
            for number, style in enumerate(styles)
        }

    def _elements(self, part: str, tag: str) -> Iterator[Any]:
        """Yields the elements with this tag in any namespace, as Strict Open XML has namespaces of its own."""
        if self._archive and part in self._parts:
            with self._archive.open(self._parts[part]) as file:
                for _, element in ElementTree.iterparse(file):
                    if element.tag.rpartition('}')[2] == tag:
                        yield element
                        element.clear()

    def _whole_tags(self, part: str) -> Iterator[bytes]:
        """Yields the XML in pieces that cut no cell's tag in two. A search in them is far quicker than a parser."""
        rest = b''
        for more in self._pieces(part):
            piece, bracket, rest = (rest[:_PIECE_BYTES] + more).rpartition(b'<')
            rest = bracket + rest
            yield piece

    def _signs_in(self, sheet: str) -> set[re.Pattern[bytes]]:
        """Looks for both in one pass, as unpacking the sheet is most of the cost."""
        if sheet not in self._signs:
            pieces = self._overlapping_pieces(self.sheets[sheet])
            signs = (_FORMULA, _MERGED_CELL)
            self._signs[sheet] = {sign for piece in pieces for sign in signs if sign.search(piece)}
        return self._signs[sheet]

    def _holds(self, part: str, pattern: re.Pattern[bytes]) -> bool:
        return any(map(pattern.search, self._overlapping_pieces(part)))

    def _overlapping_pieces(self, part: str, overlap_bytes: int = 100) -> Iterator[bytes]:
        piece = b''
        for more in self._pieces(part):
            piece = piece[-overlap_bytes:] + more
            yield piece

    def _pieces(self, part: str) -> Iterator[bytes]:
        if self._archive and part in self._parts:
            with self._archive.open(self._parts[part]) as file:
                while piece := file.read(_PIECE_BYTES):
                    yield piece


def _column_index(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord('A') + 1
    return number - 1
