"""The apostrophe that stops a spreadsheet from running text as a formula. Reading takes off what writing puts on."""

import re

from dataset_merge.formats.tables.cells import Cells, any_of

_LOOKS_LIKE_A_FORMULA = re.compile(r"(?!-\d+(?:[.,]\d+)?\Z)'*(?:[\t\r]|\s*[=+\-@])")
_TEXT_AS_A_FORMULA = re.compile(r'="((?:[^"]|"")*)"')  # exports write ="007" so that a spreadsheet keeps the zeros
_MAY_START_A_FORMULA = any_of(
    b"'=+-@\xc2\xe1\xe2\xe3" + bytes(range(33))
)  # including the first bytes of Unicode's spaces
_MAY_START_A_GUARD = any_of(b"'=")


def guarded(cells: Cells) -> Cells:
    return cells.edited(_MAY_START_A_FORMULA, lambda text: f"'{text}" if _LOOKS_LIKE_A_FORMULA.match(text) else text)


def unguarded(cells: Cells) -> Cells:
    return cells.edited(_MAY_START_A_GUARD, without_a_guard)


def without_a_guard(text: str) -> str:
    if wrapped := _TEXT_AS_A_FORMULA.fullmatch(text):
        return wrapped[1].replace('""', '"')
    return text[1:] if text.startswith("'") and _LOOKS_LIKE_A_FORMULA.match(text, 1) else text
