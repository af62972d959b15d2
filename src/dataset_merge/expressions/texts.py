"""The functions on texts and lists."""

import hashlib
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import groupby, repeat
from operator import contains, itemgetter
from typing import Any

from dataset_merge.expressions.results import as_json
from dataset_merge.rows.ordering import UNLIKE
from dataset_merge.rows.patterns import Pattern
from dataset_merge.rows.spelling import plain_number, spell, spell_all
from dataset_merge.rows.values import is_blank, with_blanks_as

_TEXT_LENGTH_MAX = 10**7
_number = lru_cache(maxsize=256)(plain_number)  # it is mostly the same in every row
_WILDCARD_OR_CHARACTER = re.compile(r'\\(.)|(.)', re.DOTALL)


def replaced(text: str, old: str, new: str) -> str | None:
    if old and len(text) + text.count(old) * (len(new) - len(old)) > _TEXT_LENGTH_MAX:
        return None
    return text.replace(old, new) if old else text


def length(value: Any) -> int:
    """Gives the length of a text, or the number of a list's elements. A null is as long as an empty cell."""
    return len(value if type(value) is list else as_text(value) or '')


def text_to_join(value: Any) -> str:
    return '' if is_blank(value) else spell(as_json(value))


def joined(*values: Any) -> str:
    return ''.join([as_text(value) or '' for value in values])


def substring(value: Any, *bounds: Any) -> str | None:
    """`bounds` are the start and an optional length. The start counts from 1, or from the end if it is negative."""
    text = as_text(value)
    numbers = [bound if type(bound) is int else _number(spell(as_json(bound))) for bound in bounds]
    start, *count = (number for number in [*numbers, 0] if type(number) is int)
    if text is None or len(count) < len(bounds):
        return None
    first = start - 1 if start >= 0 else len(text) + start
    return text[max(0, first) : max(0, first + count[0]) if len(bounds) > 1 else None]


def left(text: str, count: str) -> str | None:
    """A negative count leaves out that many at the other end, as it does for `right`."""
    number = _number(count)
    return text[:number] if type(number) is int else None


def right(text: str, count: str) -> str | None:
    start = left(text[::-1], count)
    return start and start[::-1]


def split_part(text: str, separator: str, place: str) -> str | None:
    """The place counts from 1, or from the end if it is negative."""
    number = _number(place)
    if type(number) is not int:
        return None
    parts = text.split(separator) if separator else list(text)
    return parts[number - (number > 0)] if 0 < abs(number) <= len(parts) else ''


def md5(text: str) -> str:
    return hashlib.md5(text.encode(errors='surrogatepass'), usedforsecurity=False).hexdigest()


def elements_of(value: Any) -> list[Any]:
    """Any other value is a list of one, as a scraper may give a single email without its list."""
    return value if type(value) is list else [value]


def list_as_text(value: Any, separator: Any) -> str | None:
    filled = [spell(as_json(element)) for element in elements_of(value) if not is_blank(element)]
    return (as_text(separator) or '').join(filled) if filled else None


def hold_for(test: Callable[[list[str]], Iterable[bool]], values: list[Any]) -> list[Any]:
    """Tests the spelling of each value. A blank gives None, and a list or an object UNLIKE."""
    values = with_blanks_as(None, values)
    if set(map(type, values)) <= {str}:
        return list(test(values))
    no_texts = (list, dict, type(None))
    verdicts = iter(test([spell(as_json(value)) for value in values if type(value) not in no_texts]))
    return [None if value is None else UNLIKE if type(value) in no_texts else next(verdicts) for value in values]


def are_like(values: list[Any], patterns: list[Any], *, ignoring_case: bool) -> list[Any]:
    """The pattern is mostly the same in every row."""
    verdicts: list[Any] = []
    for layout, pairs in groupby(zip(values, map(as_text, patterns), strict=True), itemgetter(1)):
        alike = list(map(itemgetter(0), pairs))
        verdicts += [None] * len(alike) if layout is None else hold_for(_matcher(layout, ignoring_case), alike)
    return verdicts


@lru_cache(maxsize=256)
def _matcher(layout: str, ignoring_case: bool) -> Callable[[list[str]], Iterable[bool]]:
    if ignoring_case:
        return lambda texts: _matcher(layout.lower(), False)(list(map(str.lower, texts)))
    inside = layout[1:-1]
    if len(layout) > 1 and layout[0] == layout[-1] == '%' and not set(inside) & set('%_\\'):
        return lambda texts: map(contains, texts, repeat(inside))  # the usual pattern, and many times faster
    parts = (
        {'%': '.*', '_': '.'}.get(match[2]) or f'\\x{{{ord(match[1] or match[2]):x}}}'
        for match in _WILDCARD_OR_CHARACTER.finditer(layout)
    )
    try:
        return Pattern(f'(?s)^{"".join(parts)}$').is_in_each
    except ValueError:  # the pattern is too long to compile
        return lambda texts: [False] * len(texts)


def as_text(value: Any) -> str | None:
    if type(value) is str:
        return value
    plain = as_json(value)
    return None if plain is None else spell(plain)


def as_texts(values: list[Any]) -> list[Any]:
    return spell_all(values) if set(map(type, values)) <= {str, int} else list(map(as_text, values))
