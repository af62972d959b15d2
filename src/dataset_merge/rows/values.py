"""Which values are blank, and which stand for nothing or cannot be a key."""

import re
from itertools import compress, count
from operator import itemgetter
from typing import Any, Literal

from dataset_merge.rows.paths import MISSING

DecimalMark = Literal['.', ',']
DateOrder = Literal['day-first', 'month-first']
NUMBERS = frozenset({int, float})

_PLACEHOLDER_LENGTH_MAX = 24
# This must match no real name or code, such as "NA", "Nan", "Nil" or "$$".
_PLACEHOLDER = re.compile(
    r'[(\[<]?(?:[-\u2013\u2014\u2026.?_/*\s]+|NaN|nan|nil|(?i:n ?[./] ?a|none|null|undefined|unknown|missing|tb[acd]'
    r'|x{3,}|no (?:data|e-?mail|phone|website|name)|not (?:available|applicable|provided|found|specified|listed|set)'
    r'|object object))\.?[)\]>]?|#(?:N/A|VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!|ERROR!)|=""|[+(]*(?:0[-.()\s]*){7,}'
)
_SPOILT_ID = re.compile(r'\d(?:[.,]\d{1,14})?E\+[12]\d|\d(?:\.\d{1,16})?e\+(?:1[6-9]|20)')  # by Excel, or by Python
SPOILT_FROM = 1e15
_SPOILT_BELOW = 1e21  # JSON spells these in full, so such a float came from a workbook
_MAY_START_NO_KEY = frozenset('([{<-\u2013\u2014\u2026.?_/*#=+0nNuUtToOmMxX')
_start = itemgetter(slice(1))


def is_blank(value: Any) -> bool:
    """Whether the value is missing, null or white space, or holds only blanks. 0 and false are not blank."""
    kind = type(value)
    if kind is str:
        return not value or value.isspace()
    if kind is list or kind is dict:
        return all(map(is_blank, value.values() if kind is dict else value))
    return value is None or value is MISSING


def with_blanks_as(replacement: Any, values: list[Any]) -> list[Any]:
    kinds = set(map(type, values))
    if kinds <= NUMBERS or (
        kinds == {str} and not any(map(str.isspace, values)) and (replacement == '' or all(values))
    ):
        return values
    return [replacement if is_blank(value) else value for value in values]


def is_placeholder(value: Any) -> bool:
    """Whether the value is a placeholder or a blank, or a list or object that holds nothing else."""
    kind = type(value)
    if kind is str:
        if not (bare := value.strip()):
            return True
        may_be = len(bare) <= _PLACEHOLDER_LENGTH_MAX and bare[0] in _MAY_START_NO_KEY
        return may_be and _PLACEHOLDER.fullmatch(bare) is not None
    if kind is list or kind is dict:
        holders = [value]
        for holder in holders:  # level by level, as a value near the top mostly settles it
            for part in holder.values() if type(holder) is dict else holder:
                if type(part) is list or type(part) is dict:
                    holders.append(part)
                elif not is_placeholder(part):
                    return False
        return True
    return is_blank(value)


def is_spoilt_id(value: Any) -> bool:
    """Whether this is a long ID that a spreadsheet has rounded to 15 digits, which makes many IDs the same."""
    if type(value) is float:
        return SPOILT_FROM <= abs(value) < _SPOILT_BELOW and (abs(value) > 2**53 or value % 10 == 0)
    return type(value) is str and _SPOILT_ID.fullmatch(value) is not None


def is_no_key(value: Any) -> bool:
    return is_placeholder(value) or is_spoilt_id(value)


def without_a_key(values: list[Any], spelt: list[str]) -> list[int]:
    """The indexes of the values that cannot be a key. The first character rules out most, and often a whole batch."""
    if not values:
        return []
    lowest = min(spelt)[:1]
    highest = max(spelt)[:1]
    if lowest == highest and lowest.isalpha() and lowest not in _MAY_START_NO_KEY:
        return []
    starts = {lowest, *map(_start, spelt)}
    doubtful = {start for start in starts if start in _MAY_START_NO_KEY or not start.strip()}
    if any(map(str.isdigit, starts)) and (
        'E+' in (joined := ''.join(spelt)) or 'e+' in joined or (spelt is not values and float in map(type, values))
    ):
        doubtful = starts
    candidates = compress(count(), map(doubtful.__contains__, map(_start, spelt))) if doubtful else ()
    return [index for index in candidates if is_no_key(values[index])]


def tidy_number(number: float) -> int | float:
    """Turns a whole float into an int, so that a calculation gives 2 and not 2.0."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
