"""The functions that SQL can call by name, with their arguments as in DuckDB. Each becomes some nodes of a tree."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from inspect import signature
from typing import Any

from dateutil.relativedelta import relativedelta

from dataset_merge.expressions.calendar import BEGINNINGS, DAYS_THAT_BEGIN, PARTS
from dataset_merge.expressions.tree import (
    CALCULATION,
    CONSTANT,
    NOW,
    SOURCE,
    SOURCE_TIME,
    Node,
    call,
    comparison,
    constant,
)
from dataset_merge.rows.dates import ISO, parse_moment
from dataset_merge.rows.patterns import compiled
from dataset_merge.wording import did_you_mean, listed

CALCULATIONS = {
    'count': 'count', 'sum': 'sum', 'avg': 'mean', 'mean': 'mean', 'median': 'median', 'min': 'min', 'max': 'max',
    'array_agg': 'every', 'string_agg': 'every',
}  # fmt: skip
"""The calculations over the rows of a group, each with its name in `group_by`."""
_OF_DISTINCT_VALUES = {'count': 'count_distinct', 'every': 'list', 'min': 'min', 'max': 'max'}
_DIRECTIVES = re.compile(r'(?:[^%\0\ud800-\udfff]|%[aAbBdfGHIjmMpSuUVwWyY%]|%-[dHIjmMS])*+')
_WHOLE_TYPES = ('TINYINT', 'SMALLINT', 'INT', 'BIGINT')
_FORM_BY_TYPE = {
    **dict.fromkeys([*_WHOLE_TYPES, 'FLOAT', 'DOUBLE', 'DECIMAL'], 'as_number'),
    **dict.fromkeys(['TEXT', 'VARCHAR'], 'as_text'),
    **dict.fromkeys(['TIMESTAMP', 'TIMESTAMPTZ', 'DATETIME'], 'as_moment'),
    'BOOLEAN': 'as_truth',
    'DATE': 'date',
}
_ZERO = constant(0)
_NO_OPTIONS = constant('')


def function_call(name: str, arguments: Iterable[Node]) -> Node:
    build = _BUILDERS.get(_OTHER_NAMES.get(name.lower(), name.lower()))
    if not build:
        hint = did_you_mean(name.lower(), [*_BUILDERS, *CALCULATIONS]).rstrip('.')
        raise ValueError(
            f'should not call {name[:60]}, which is none of the functions that are supported' + (hint and f'.{hint}')
        )
    parts = list(arguments)
    try:
        signature(build).bind(*parts)
    except TypeError:
        wanted = ', '.join(signature(build).parameters)
        raise ValueError(f'should give {name} the arguments ({wanted}), and gives it {len(parts)}') from None
    return build(*parts)


def calculation(name: str, parts: list[Node], *, is_distinct: bool, shown: str) -> Node:
    function = _OF_DISTINCT_VALUES.get(CALCULATIONS[name]) if is_distinct else CALCULATIONS[name]
    if len(parts) not in {'count': (0, 1), 'string_agg': (1, 2)}.get(name, (1,)) or not function:
        raise ValueError(f'should not have {shown}, which is none of the calculations that are supported')
    node = Node(CALCULATION, tuple(parts[:1]), function, shown)
    return call('array_to_string', node, *parts[1:] or [constant(',')]) if name == 'string_agg' else node


def cast(subject: Node, type_name: str, sizes: Sequence[Any]) -> Node:
    """A number is read as `parse_number` reads it, and then rounded as SQL does."""
    if not (form := _FORM_BY_TYPE.get(type_name)):
        raise ValueError(f'should CAST to INTEGER, DOUBLE, VARCHAR, BOOLEAN, DATE or TIMESTAMP, and not to {type_name}')
    if form in ('date', 'as_moment') and subject.form == CONSTANT and not parse_moment(subject.value, ISO):
        raise ValueError(f"should write the date {subject.shown} as '2026-03-04'")
    node = call(form, subject, shown=subject.shown)
    if type_name == 'DECIMAL' and sizes:
        return call('round', node, constant([*sizes, 0][1]))
    return call('round', node) if type_name in _WHOLE_TYPES else call(form, subject)


def shifted(form: str, one: Node, other: Node) -> Node:
    """An addition or a subtraction. Beside what is surely a whole day, a whole number counts days."""
    if form == 'add' and one.form == CONSTANT:
        is_a_span = type(one.value) is relativedelta or _is_a_day(other)
        one, other = (other, one) if is_a_span else (one, other)
    span = other.value if other.form == CONSTANT else None
    if type(span) is int and _is_a_day(one):
        span = relativedelta(days=span)
        other = constant(span, other.shown)
    node = call(form, one, other, shown=f'{one.shown} {"+" if form == "add" else "-"} {other.shown}'[:60])
    is_whole_days = type(span) is relativedelta and not (span.hours or span.minutes or span.seconds)
    return call('as_precise_as', node, one) if is_whole_days and one.form != NOW else node


def _is_a_day(node: Node) -> bool:
    while node.form == 'as_precise_as':
        node = node.parts[1]
    return node.form == 'date' or (node.form == 'date_trunc' and node.value in DAYS_THAT_BEGIN)


def _fixed_text(node: Node, what: str) -> str:
    if node.form != CONSTANT or type(node.value) is not str:
        raise ValueError(f'should have {what} as text in single quotes, and not {node.shown}')
    return node.value


def _by_unit(form: str, units: Collection[str], unit: Node, date: Node) -> Node:
    name = _fixed_text(unit, 'the part of a date').lower().removesuffix('s')
    if name not in units:
        raise ValueError(f'should have one of {", ".join(units)} as the part of a date, and not {listed([name])}')
    return Node(form, (date,), name)


def _strftime(date: Node, layout: Node) -> Node:
    if date.form == CONSTANT and layout.form != CONSTANT:
        date, layout = layout, date
    if not _DIRECTIVES.fullmatch(text := _fixed_text(layout, 'the format of strftime')):
        raise ValueError(f"should have a format such as '%Y-%m-%d %H:%M' in strftime, and not {layout.shown}")
    return Node('strftime', (date,), text)


def _pattern(pattern: Node, options: Node, allowed: str = 'cis') -> str:
    letters = _fixed_text(options, 'the options of a regular expression')
    if not set(letters) <= set(allowed):
        raise ValueError(f'should have only the letters {allowed} as the options of a regular expression')
    source = ''.join(f'(?{flag})' for flag in 'is' if flag in letters) + _fixed_text(pattern, 'a regular expression')
    compiled(source)
    return source


def _regexp_extract(text: Node, pattern: Node, group: Node = _ZERO, options: Node = _NO_OPTIONS) -> Node:
    source = _pattern(pattern, options)
    if type(group.value) is not int or not 0 <= group.value <= compiled(source).groups:
        raise ValueError(f"should have the number of one of the pattern's groups, and not {group.shown}")
    return Node('regexp_extract', (text,), (source, group.value))


def _regexp_replace(text: Node, pattern: Node, replacement: Node, options: Node = _NO_OPTIONS) -> Node:
    source = _pattern(pattern, options, 'cisg')
    template = _fixed_text(replacement, 'a replacement').replace('$', '$$')  # in SQL only \1 stands for a group
    compiled(source).replacer(template)
    return Node('regexp_replace', (text,), (source, template, 'g' in options.value))


def _of_one(form: str) -> Callable[..., Node]:
    return lambda value: call(form, value)


def _of_two(form: str) -> Callable[..., Node]:
    return lambda value, other: call(form, value, other)


def _of_several(form: str) -> Callable[..., Node]:
    return lambda value, *others: call(form, value, *others)


_BUILDERS: dict[str, Callable[..., Node]] = {
    **{name: _of_one(name) for name in ('lower', 'upper', 'length', 'md5', 'abs', 'floor', 'ceil', 'to_timestamp')},
    **{name: _of_two(name) for name in ('left', 'right', 'contains', 'starts_with', 'ends_with', 'array_to_string')},
    **{name: _of_several(name) for name in ('concat', 'coalesce', 'greatest', 'least')},
    **{name: partial(_by_unit, 'date_part', PARTS, constant(name)) for name in ('year', 'month', 'day')},
    'substr': lambda text, start, length=None: call('substr', text, start, *filter(None, [length])),
    'replace': lambda text, old, new: call('replace', text, old, new),
    'split_part': lambda text, separator, place: call('split_part', text, separator, place),
    'regexp_matches': lambda text, pattern, options=_NO_OPTIONS: Node(
        'regexp_matches', (text,), _pattern(pattern, options)
    ),
    'regexp_extract': _regexp_extract,
    'regexp_replace': _regexp_replace,
    'round': lambda number, places=None: call('round', number, *filter(None, [places])),
    'mod': _of_two('remainder'),
    'number': lambda text: call('as_number', call('first_amount', text, shown=text.shown)),
    'now': lambda: Node(NOW),
    'date': lambda value: cast(value, 'DATE', ()),
    'date_trunc': partial(_by_unit, 'date_trunc', BEGINNINGS),
    'date_part': partial(_by_unit, 'date_part', PARTS),
    'strftime': _strftime,
    'list_contains': lambda elements, sought: call('contains', call('as_list', elements, shown=elements.shown), sought),
    'nullif': lambda value, other: call('case', comparison('eq', value, other), constant(None), value),
    'source': lambda: Node(SOURCE),
    'source_time': lambda: Node(SOURCE_TIME),
}
_OTHER_NAMES = {
    'len': 'length', 'char_length': 'length', 'character_length': 'length', 'lcase': 'lower', 'ucase': 'upper',
    'ifnull': 'coalesce', 'nvl': 'coalesce', 'ceiling': 'ceil',
}  # fmt: skip
