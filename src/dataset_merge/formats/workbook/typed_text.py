"""The text that a workbook stores as a number or a date, so that a spreadsheet can calculate with it."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

_DIGITS_MAX = 15  # Excel keeps no more
_FIRST_DAY = date(1900, 3, 1)  # Excel's calendar is wrong before it
_is_plain = re.compile(r'(?!-[0.]+$)-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?').fullmatch
_may_be_in_thousands = re.compile(r'-?[1-9][0-9]{0,2}\.[0-9]{3}').fullmatch
_is_iso = re.compile(r'\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?').fullmatch


def date_in(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text) if _is_iso(text) else None
    except ValueError:
        return None
    return moment if moment and moment.date() >= _FIRST_DAY else None


def _is_a_number(text: str) -> bool:
    return bool(_is_plain(text)) and len(text.lstrip('-').replace('.', '')) <= _DIGITS_MAX


class TextsOfAColumn:
    """Finds out whether all the text in a column is numbers, or all of it is dates."""

    def __init__(self) -> None:
        self.are_dates = True
        self._are_plain = True
        self._have_a_point = False
        self._have_a_decimal_point = False

    @property
    def are_numbers(self) -> bool:
        """In a column of only "1.200" and "950", the point may group the thousands."""
        return self._are_plain and self._have_a_point == self._have_a_decimal_point

    def add(self, values: Iterable[Any]) -> None:
        if not (self._are_plain or self.are_dates):
            return
        texts = {value for value in values if type(value) is str and value}
        self.are_dates = self.are_dates and all(map(date_in, texts))
        self._are_plain = self._are_plain and all(map(_is_a_number, texts))
        if self._are_plain and not self._have_a_decimal_point:
            with_a_point = [text for text in texts if '.' in text]
            self._have_a_point |= bool(with_a_point)
            self._have_a_decimal_point = not all(map(_may_be_in_thousands, with_a_point))
