"""Turns the text of an SQL expression into a tree, within limits on its size, its nesting and the parser's work."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.parsers.postgres import PostgresParser

from dataset_merge.expressions.tree import AMONG, COLUMN, CONSTANT, EQUALS, NOW, Node, call, column, condition, constant
from dataset_merge.rows.dates import time_span
from dataset_merge.rows.ordering import ORDERINGS
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import plain_number

LENGTH_MAX = 100_000
DEPTH_MAX = 150
TOO_DEEP = f'should have at most {DEPTH_MAX} levels. For many alternatives, use IN'

_LEVELS_ON_A_THREAD = 12
_STEPS_FOR_A_TOKEN_MAX = 20
_NODES_SHOWN_MAX = 40
_PIPES_FOR_OR = 'should have OR between conditions, as || joins texts'

_BOTH_SIDES = ('this', 'expression')
_COMPARISONS = {exp.EQ: 'eq', exp.NEQ: 'ne', exp.GT: 'gt', exp.GTE: 'gte', exp.LT: 'lt', exp.LTE: 'lte'}
_CALLS: dict[type, tuple[str, tuple[str, ...]]] = {
    exp.Add: ('add', _BOTH_SIDES),
    exp.Sub: ('subtract', _BOTH_SIDES),
    exp.Mul: ('multiply', _BOTH_SIDES),
    exp.Div: ('divide', _BOTH_SIDES),
    exp.Mod: ('remainder', _BOTH_SIDES),
    exp.Neg: ('negate', ('this',)),
    exp.Abs: ('abs', ('this',)),
    exp.Round: ('round', ('this', 'decimals')),
    exp.Contains: ('contains', _BOTH_SIDES),
    exp.StartsWith: ('starts_with', _BOTH_SIDES),
    exp.Coalesce: ('coalesce', ('this', 'expressions')),
    exp.Lower: ('lower', ('this',)),
    exp.Upper: ('upper', ('this',)),
    exp.Trim: ('trim', _BOTH_SIDES),
    exp.Length: ('length', ('this',)),
    exp.Substring: ('substr', ('this', 'start', 'length')),
    exp.Replace: ('replace', ('this', 'expression', 'replacement')),
    exp.Like: ('like', _BOTH_SIDES),
    exp.ILike: ('ilike', _BOTH_SIDES),
}
"""For each of sqlglot's forms that is a plain call: the function, and sqlglot's names for its arguments."""
_OTHER_FORMS: dict[type, tuple[str, ...]] = {
    **dict.fromkeys([*_COMPARISONS, exp.Is, exp.And, exp.Or, exp.DPipe], _BOTH_SIDES),
    **dict.fromkeys([exp.Null, exp.CurrentTimestamp], ()),
    **dict.fromkeys([exp.Literal, exp.Boolean], ('this', 'is_string')),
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
_HARMLESS_FLAGS = {'negate', 'safe', 'typed'}
_ARGUMENTS_MIN = {exp.Replace: 3, exp.Substring: 2}


class _PastALimitError(Exception):
    pass


class _Parser(PostgresParser):
    """sqlglot takes some 25 frames of the stack for each level, so that Python's limit would allow only 40 levels.

    That limit belongs to the whole process, but each thread counts from 0, so deep levels are parsed on new threads.
    """

    depth = 0
    steps_left = 0
    """Some nested forms make the parser go back and try again at every level, which doubles the work each time."""

    def _advance(self, times: int = 1) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise _PastALimitError('should be a simpler SQL expression')
        super()._advance(times)

    def _parse_unary(self) -> Any:
        self.depth += 1
        try:
            if self.depth > DEPTH_MAX + 1:
                raise _PastALimitError(TOO_DEEP)
            if self.depth % _LEVELS_ON_A_THREAD:
                return super()._parse_unary()
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(super()._parse_unary).result()
        finally:
            self.depth -= 1


def parse_expression(text: str) -> Node:
    """Raises ValueError, with a message that completes "the expression ..."."""
    return _translated(_parsed_by_sqlglot(text), 0)


def _parsed_by_sqlglot(text: str) -> Any:
    if len(text) > LENGTH_MAX:
        raise ValueError(f'should have at most {LENGTH_MAX:,} characters')
    try:
        dialect = Postgres()
        tokens = dialect.tokenize(text)
        parser = _Parser(dialect=dialect)
        parser.steps_left = _STEPS_FOR_A_TOKEN_MAX * (len(tokens) + 100)
        [tree] = parser.parse_into(exp.Condition, tokens, text)
    except _PastALimitError as error:
        raise ValueError(str(error)) from None
    except sqlglot.ParseError as error:
        fault = error.errors[0] if error.errors else {}
        line = f'line {fault["line"]}, ' if fault.get('line', 1) > 1 else ''
        place = f' at {line}character {fault["col"]}, near "{fault["highlight"]}"' if fault.get('col') else ''
        raise ValueError(
            f"should be an SQL expression, and cannot be read{place}. Put 'text' in single quotes, and a \"column "
            'name" with spaces or signs in double quotes'
        ) from None
    except sqlglot.TokenError:
        raise ValueError('should be an SQL expression, and has a quote or a comment that is never closed') from None
    except Exception:  # noqa: BLE001 - such as RecursionError, or an error from sqlglot's parser for some function
        raise ValueError('should be a simpler SQL expression') from None
    if tree is None:
        raise ValueError('should be an SQL expression, and is empty')
    return tree


def _translated(sql: Any, depth: int) -> Node:
    """Turns sqlglot's tree into ours, and refuses every form that is not listed here."""
    if depth > DEPTH_MAX:
        raise ValueError(TOO_DEEP)
    if (name := _column_name(sql)) is not None:
        return column(name)
    _check_the_form(sql)
    _refuse_a_slip(sql)
    if (value := _constant_value(sql)) is not MISSING:
        return constant(value, _shown(sql))
    node = _composed(sql, partial(_translated, depth=depth + 1))
    if sql.args.get('negate'):
        node = call('not', node)
    return node if node.shown else replace(node, shown=_shown(sql))


def _composed(sql: Any, translated: Callable[[Any], Node]) -> Node:
    kind = type(sql)
    if kind in _CALLS:
        function, names = _CALLS[kind]
        return call(function, *map(translated, _arguments(sql, names)))
    if kind in _CONNECTIVES:
        return call(_CONNECTIVES[kind], *map(condition, map(translated, _arguments(sql, _BOTH_SIDES))))
    if kind is exp.DPipe:
        sides = map(translated, _arguments(sql, _BOTH_SIDES))
        return call('concat', *(call('text_to_join', side) if side.form == COLUMN else side for side in sides))
    if kind is exp.CurrentTimestamp:
        return Node(NOW)
    if kind in (exp.Case, exp.If):
        return _choice(sql, translated)
    subject = translated(sql.this)
    if kind in _COMPARISONS:
        return _comparison(_COMPARISONS[kind], subject, translated(sql.expression))
    if kind is exp.Between:
        if subject.is_a_test:
            raise ValueError('should not ask whether a condition is BETWEEN two values. Join conditions with AND')
        low = call('gte', subject, translated(sql.args['low']))
        return call('and', low, call('lte', subject, translated(sql.args['high'])))
    if kind is exp.Is:
        return call({None: 'is_blank', True: 'is_true', False: 'is_false'}[translated(sql.expression).value], subject)
    if kind is exp.In:
        return _membership(subject, list(map(translated, sql.expressions)))
    return subject  # it stood in brackets


def _comparison(how: str, left: Node, right: Node) -> Node:
    if how in ORDERINGS:
        return call(how, left, right)
    subject, other = (right, left) if left.form == CONSTANT else (left, right)
    asks_for_a_blank = other.form == CONSTANT and other.value in ('', None)
    test = call('is_blank', subject) if asks_for_a_blank else _membership(subject, [other])
    return call('not', test) if how == 'ne' else test


def _membership(subject: Node, listed: list[Node]) -> Node:
    tests = [call(EQUALS, subject, node) for node in listed if node.form != CONSTANT]
    if constants := [node.value for node in listed if node.form == CONSTANT]:
        tests.append(Node(AMONG, (subject,), constants))
    return tests[0] if len(tests) == 1 else call('or', *tests)


def _choice(sql: Any, translated: Callable[[Any], Node]) -> Node:
    is_case = type(sql) is exp.Case
    subject = translated(sql.this) if is_case and sql.this else None
    parts = []
    for branch in sql.args['ifs'] if is_case else [sql]:
        test = translated(branch.this)
        parts += [
            _membership(subject, [test]) if subject else condition(test),
            translated(branch.args['true']),
        ]
    otherwise = sql.args.get('default' if is_case else 'false')
    return call('case', *parts, translated(otherwise) if otherwise else constant(None))


def _check_the_form(sql: Any) -> None:
    kind = type(sql)
    names = _CALLS[kind][1] if kind in _CALLS else _OTHER_FORMS.get(kind)
    given = {name for name, value in sql.args.items() if value} - _HARMLESS_FLAGS
    if names is None or not given <= set(names) or not _is_complete(sql):
        raise ValueError(f'should not have {_shown(sql)}, which is none of the forms and functions that are supported')


def _refuse_a_slip(sql: Any) -> None:
    """These parse, but never mean what their writer did."""
    kind = type(sql)
    sides = _arguments(sql, _BOTH_SIDES) if kind in (*_COMPARISONS, *_CONNECTIVES, exp.DPipe) else []
    if kind is exp.DPipe and all(isinstance(side.unnest(), exp.Predicate | exp.Connector) for side in sides):
        raise ValueError(_PIPES_FOR_OR)
    if kind in _COMPARISONS and any(type(side) in _COMPARISONS for side in sides):
        if any(type(part) is exp.DPipe for side in sides for part in side.iter_expressions()):
            raise ValueError(_PIPES_FOR_OR)
        raise ValueError(f'should not chain comparisons, as in {_shown(sql)}. Write each whole, with AND between them')
    if kind in _CONNECTIVES and any(type(side.unnest()) is exp.Literal for side in sides):
        raise ValueError(f"should have whole conditions in {_shown(sql)}. For several values, write x IN ('a', 'b')")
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
    return len(list(sql.iter_expressions())) >= _ARGUMENTS_MIN.get(type(sql), 0)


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


def _column_name(sql: Any) -> str | None:
    if type(sql) is exp.Column and all(type(part) is exp.Identifier for part in sql.parts):
        return '.'.join(part.name for part in sql.parts)
    if type(sql) is exp.Dot and type(sql.expression) is exp.Identifier and (start := _column_name(sql.this)):
        return f'{start}.{sql.expression.name}'
    return None


def _span(sql: Any) -> Any:
    is_plain = type(sql.this) is exp.Literal and sql.name.strip()[:1].isdigit()
    return time_span(f'{sql.name} {sql.text("unit")}') if is_plain else None


def _arguments(sql: Any, names: Iterable[str]) -> list[Any]:
    given = [sql.args[name] for name in names if sql.args.get(name)]
    return [argument for each in given for argument in (each if isinstance(each, list) else [each])]


def _shown(sql: Any) -> str:
    """A name for messages. A large part goes by its kind, as writing it out at every level would take long."""
    if next(islice(sql.walk(), _NODES_SHOWN_MAX, None), None):
        return f'{sql.key.upper()}(...)'
    return str(sql.sql('postgres'))[:60]
