"""Turns sqlglot's tree of an expression into ours, and refuses every form that is not listed here."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dateutil.relativedelta import relativedelta
from sqlglot import exp

from dataset_merge.expressions.sql_functions import CALCULATIONS, calculation, cast, function_call, shifted
from dataset_merge.expressions.sql_parser import DEPTH_MAX, TOO_DEEP, parse_sql, shown
from dataset_merge.expressions.tree import (
    CALCULATION,
    COLUMN,
    NOW,
    Node,
    call,
    comparison,
    condition,
    constant,
    membership,
    named,
)
from dataset_merge.rows.dates import time_span
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import plain_number

_PIPES_FOR_OR = 'should have OR between conditions, as || joins texts'
_NODES_FOR_A_LEVEL = 3

_BOTH_SIDES = ('this', 'expression')
_COMPARISONS = {
    exp.EQ: 'eq', exp.NEQ: 'ne', exp.GT: 'gt', exp.GTE: 'gte', exp.LT: 'lt', exp.LTE: 'lte',
    exp.NullSafeEQ: 'eq', exp.NullSafeNEQ: 'ne',
}  # fmt: skip
_SHIFTS = {exp.Add: 'add', exp.Sub: 'subtract'}
_CALLS: dict[type, tuple[str, tuple[str, ...]]] = {
    exp.Mul: ('multiply', _BOTH_SIDES),
    exp.Div: ('divide', _BOTH_SIDES),
    exp.Mod: ('remainder', _BOTH_SIDES),
    exp.Neg: ('negate', ('this',)),
    exp.Trim: ('trim', _BOTH_SIDES),
    exp.Substring: ('substr', ('this', 'start', 'length')),
    exp.Like: ('like', _BOTH_SIDES),
    exp.ILike: ('ilike', _BOTH_SIDES),
}
"""For each of sqlglot's forms that is a plain call: the function, and sqlglot's names for its arguments."""
_OTHER_FORMS: dict[type, tuple[str, ...]] = {
    **dict.fromkeys([*_COMPARISONS, *_SHIFTS, exp.Is, exp.And, exp.Or, exp.DPipe, exp.Extract], _BOTH_SIDES),
    **dict.fromkeys([exp.Null, exp.CurrentTimestamp, exp.CurrentDate], ()),
    **dict.fromkeys([exp.Literal, exp.Boolean], ('this', 'is_string')),
    **dict.fromkeys([exp.Cast, exp.TryCast], ('this', 'to')),
    exp.Anonymous: ('this', 'expressions'),
    exp.Paren: ('this',),
    exp.Not: ('this',),
    exp.Interval: ('this', 'unit'),
    exp.Between: ('this', 'low', 'high'),
    exp.In: ('this', 'expressions'),
    exp.Case: ('this', 'ifs', 'default'),
    exp.If: ('this', 'true', 'false'),
}
_CONNECTIVES = {exp.And: 'and', exp.Or: 'or', exp.Not: 'not'}
_DATE_WITHOUT_QUOTES = re.compile(r'\d{4}([-/])(?:\d\d?\1\d\d?|0\d)|\d\d?([-/])\d\d?\2\d{4}')
_HARMLESS_FLAGS = {'negate', 'safe', 'typed', 'uses_session_timezone', 'zero_based_dow'}

Translate = Callable[[Any], Node]


@dataclass(frozen=True)
class Scope:
    """What an expression may use beside its row's columns."""

    aliases: Mapping[str, Node] = field(default_factory=dict)
    may_calculate: bool = False
    """Whether a calculation over rows, such as a sum, may stand here."""
    used: set[str] = field(default_factory=set)
    """It gains the aliases that are met."""


def parse_expression(text: str) -> Node:
    """Raises ValueError, with a message that completes "the expression ..."."""
    return translated(parse_sql(text, is_a_query=False), Scope())


def translated(sql: Any, scope: Scope, depth: int = 0) -> Node:
    if depth > DEPTH_MAX:
        raise ValueError(TOO_DEEP)
    if (name := column_name(sql)) is not None:
        if name in scope.aliases:
            scope.used.add(name)
        return scope.aliases.get(name) or named(name)
    _check_the_form(sql)
    _refuse_a_slip(sql)
    if (value := _constant_value(sql)) is not MISSING:
        return constant(value, shown(sql))
    if type(sql) is exp.Anonymous and sql.name.lower() in CALCULATIONS:
        node = _calculation(sql, scope, depth)
    else:
        node = _composed(sql, partial(translated, scope=scope, depth=depth + 1))
    if sql.args.get('negate'):
        node = call('not', node)
    if node.height > _NODES_FOR_A_LEVEL * DEPTH_MAX:  # an alias adds its own levels
        raise ValueError(TOO_DEEP)
    return node if node.shown else replace(node, shown=shown(sql))


def column_name(sql: Any) -> str | None:
    if type(sql) is exp.Column and all(type(part) is exp.Identifier for part in sql.parts):
        return '.'.join(part.name for part in sql.parts)
    return None


def _calculation(sql: Any, scope: Scope, depth: int) -> Node:
    if not scope.may_calculate:
        raise ValueError(
            f'should not have {shown(sql)} here. A calculation over rows can stand only in the SELECT, HAVING or ORDER '
            'BY of "query", and not inside another'
        )
    arguments = sql.expressions
    is_distinct = bool(arguments) and type(arguments[0]) is exp.Distinct
    if is_distinct:
        arguments = [*arguments[0].expressions, *arguments[1:]]
    if [type(argument) for argument in arguments] == [exp.Star] and not is_distinct:
        arguments = []
    parts = [translated(argument, replace(scope, may_calculate=False), depth + 1) for argument in arguments]
    if any(node.form == CALCULATION for part in parts for node in part.walk()):
        raise ValueError(f'should not have the alias of one calculation over rows inside another, as in {shown(sql)}')
    return calculation(sql.name.lower(), parts, is_distinct=is_distinct, shown=shown(sql))


def _composed(sql: Any, translate: Translate) -> Node:
    kind = type(sql)
    if kind in _CALLS:
        function, names = _CALLS[kind]
        return call(function, *map(translate, _arguments(sql, names)))
    if kind is exp.Anonymous:
        return function_call(sql.name, map(translate, sql.expressions))
    if kind is exp.Extract:
        return function_call('date_part', [constant(sql.name), translate(sql.expression)])
    if kind in _CONNECTIVES:
        return call(_CONNECTIVES[kind], *map(condition, map(translate, _arguments(sql, _BOTH_SIDES))))
    if kind is exp.DPipe:
        sides = map(translate, _arguments(sql, _BOTH_SIDES))
        return call('concat', *(call('text_to_join', side) if side.form == COLUMN else side for side in sides))
    if kind in (exp.CurrentTimestamp, exp.CurrentDate):
        return Node(NOW) if kind is exp.CurrentTimestamp else call('date', Node(NOW))
    if kind in (exp.Case, exp.If):
        return _choice(sql, translate)
    return _about_a_subject(sql, translate(sql.this), translate)


def _about_a_subject(sql: Any, subject: Node, translate: Translate) -> Node:
    kind = type(sql)
    if kind in _SHIFTS:
        return shifted(_SHIFTS[kind], subject, translate(sql.expression))
    if kind in _COMPARISONS:
        return comparison(_COMPARISONS[kind], subject, translate(sql.expression))
    if kind in (exp.Cast, exp.TryCast):
        return cast(subject, sql.to.this.name, [plain_number(size.name) for size in sql.to.expressions])
    if kind is exp.Between:
        if subject.is_a_test:
            raise ValueError('should not ask whether a condition is BETWEEN two values. Join conditions with AND')
        low = call('gte', subject, translate(sql.args['low']))
        return call('and', low, call('lte', subject, translate(sql.args['high'])))
    if kind is exp.Is:
        return call({None: 'is_blank', True: 'is_true', False: 'is_false'}[translate(sql.expression).value], subject)
    if kind is exp.In:
        return membership(subject, list(map(translate, sql.expressions)))
    return subject  # it stood in brackets


def _choice(sql: Any, translate: Translate) -> Node:
    is_case = type(sql) is exp.Case
    subject = translate(sql.this) if is_case and sql.this else None
    parts = []
    for branch in sql.args['ifs'] if is_case else [sql]:
        test = translate(branch.this)
        parts += [membership(subject, [test]) if subject else condition(test), translate(branch.args['true'])]
    otherwise = sql.args.get('default' if is_case else 'false')
    return call('case', *parts, translate(otherwise) if otherwise else constant(None))


def _check_the_form(sql: Any) -> None:
    kind = type(sql)
    if kind is exp.Window:
        raise ValueError('should not have a window, with OVER. For the first rows of each group, use "topRowsPer"')
    if isinstance(sql, exp.Query | exp.Exists) or sql.args.get('query'):
        raise ValueError('should not have a subquery, as those are not supported. Use two runs')
    names = _CALLS[kind][1] if kind in _CALLS else _OTHER_FORMS.get(kind)
    given = {name for name, value in sql.args.items() if value} - _HARMLESS_FLAGS
    if names is None or not given <= set(names) or not _is_complete(sql):
        raise ValueError(f'should not have {shown(sql)}, which is none of the forms and functions that are supported')


def _refuse_a_slip(sql: Any) -> None:
    """These parse, but never mean what their writer did."""
    kind = type(sql)
    sides = _arguments(sql, _BOTH_SIDES) if kind in (*_COMPARISONS, *_CONNECTIVES, exp.DPipe) else []
    if kind is exp.DPipe and all(isinstance(side.unnest(), exp.Predicate | exp.Connector) for side in sides):
        raise ValueError(_PIPES_FOR_OR)
    if kind in _COMPARISONS and any(type(side) in _COMPARISONS for side in sides):
        if any(type(part) is exp.DPipe for side in sides for part in side.iter_expressions()):
            raise ValueError(_PIPES_FOR_OR)
        raise ValueError(f'should not chain comparisons, as in {shown(sql)}. Write each whole, with AND between them')
    if kind in _CONNECTIVES and any(type(side.unnest()) is exp.Literal for side in sides):
        raise ValueError(f"should have whole conditions in {shown(sql)}. For several values, write x IN ('a', 'b')")
    if kind in (exp.Sub, exp.Div) and _DATE_WITHOUT_QUOTES.fullmatch(written := _as_written(sql)):
        raise ValueError(f"should have its date in single quotes, as in '{written}'")


def _as_written(sql: Any, levels: int = 2) -> str:
    """A short chain of subtractions or divisions of plain numbers. Any other part is left out."""
    if type(sql) is exp.Literal and not sql.is_string:
        return str(sql.this)
    if not levels or type(sql) not in (exp.Sub, exp.Div):
        return '?'
    return _as_written(sql.this, levels - 1) + ('-' if type(sql) is exp.Sub else '/') + _as_written(sql.expression, 0)


def _is_complete(sql: Any) -> bool:
    if type(sql) is exp.Interval:
        return _span(sql) is not None
    if type(sql) is exp.Is:
        return type(sql.expression) in (exp.Null, exp.Boolean)
    if type(sql) is exp.Literal:
        return sql.is_string or plain_number(sql.this) is not None
    if type(sql) in (exp.Cast, exp.TryCast):
        return type(sql.to) is exp.DataType and isinstance(sql.to.this, exp.DataType.Type)
    return type(sql) is not exp.Substring or bool(sql.args.get('start'))


def _constant_value(sql: Any) -> Any:
    """Gives the value if this is a constant, and otherwise MISSING."""
    kind = type(sql)
    if kind is exp.Literal:
        return sql.this if sql.is_string else plain_number(sql.this)
    if kind is exp.Neg and type(sql.this) is exp.Literal and not sql.this.is_string:
        _check_the_form(sql.this)
        return -_constant_value(sql.this)
    if kind is exp.Interval:
        return _span(sql)
    return {exp.Null: None, exp.Boolean: sql.this}.get(kind, MISSING)


def _span(sql: Any) -> relativedelta | None:
    is_plain = type(sql.this) is exp.Literal and sql.name.strip()[:1].isdigit()
    return time_span(f'{sql.name} {sql.text("unit")}') if is_plain else None


def _arguments(sql: Any, names: Iterable[str]) -> list[Any]:
    given = [sql.args[name] for name in names if sql.args.get(name)]
    return [argument for each in given for argument in (each if isinstance(each, list) else [each])]
