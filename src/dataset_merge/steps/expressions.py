"""SQL expressions over one row. sqlglot only parses them: nothing but the forms in this file can be evaluated."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, repeat
from typing import Any

from sqlglot import exp

from dataset_merge.contract.work import Work
from dataset_merge.rows.dates import time_span
from dataset_merge.rows.ordering import ORDERINGS, identity_of
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.spelling import plain_number
from dataset_merge.rows.values import Placeholder, is_blank
from dataset_merge.steps import sql_functions as sql
from dataset_merge.steps.comparing import Comparer, note_unlike
from dataset_merge.steps.sql_parsing import DEPTH_MAX, TOO_DEEP, parse_expression

ValuesByName = dict[str, list[Any]]
Evaluate = Callable[[ValuesByName, int], list[Any]]
"""Takes the columns and the number of rows, and gives a value for each row."""

_COMPARISONS = {exp.EQ: 'eq', exp.NEQ: 'ne', exp.GT: 'gt', exp.GTE: 'gte', exp.LT: 'lt', exp.LTE: 'lte'}
_FLIPPED = {'gt': 'lt', 'gte': 'lte', 'lt': 'gt', 'lte': 'gte'}
_CALCULATIONS: dict[type, tuple[Callable[..., Any], tuple[str, ...]]] = {
    exp.Add: (partial(sql.calculate, operator.add), ('this', 'expression')),
    exp.Sub: (partial(sql.calculate, operator.sub), ('this', 'expression')),
    exp.Mul: (partial(sql.calculate, operator.mul), ('this', 'expression')),
    exp.Div: (partial(sql.calculate, operator.truediv), ('this', 'expression')),
    exp.Mod: (sql.remainder, ('this', 'expression')),
    exp.Neg: (sql.on_a_number(operator.neg), ('this',)),
    exp.Abs: (sql.on_a_number(abs), ('this',)),
    exp.Round: (sql.rounded, ('this', 'decimals')),
}
"""The calculations take what values mean, whereas _FUNCTIONS take values as they are."""
_FUNCTIONS: dict[type, tuple[Callable[..., Any], tuple[str, ...]]] = {
    exp.Paren: (lambda value: value, ('this',)),
    exp.And: (sql.both, ('this', 'expression')),
    exp.Or: (sql.either, ('this', 'expression')),
    exp.Not: (sql.negated, ('this',)),
    exp.DPipe: (sql.concatenated, ('this', 'expression')),
    exp.Coalesce: (sql.first_filled, ('this', 'expressions')),
    exp.Lower: (sql.on_text(str.lower), ('this',)),
    exp.Upper: (sql.on_text(str.upper), ('this',)),
    exp.Trim: (sql.on_text(str.strip), ('this', 'expression')),
    exp.Length: (sql.length, ('this',)),
    exp.Substring: (sql.substring, ('this', 'start', 'length')),
    exp.Replace: (sql.on_text(sql.replaced), ('this', 'expression', 'replacement')),
    exp.Like: (partial(sql.is_like, ignoring_case=False), ('this', 'expression')),
    exp.ILike: (partial(sql.is_like, ignoring_case=True), ('this', 'expression')),
}
_OTHER_FORMS: dict[type, tuple[str, ...]] = {
    **dict.fromkeys([*_COMPARISONS, exp.Is], ('this', 'expression')),
    **dict.fromkeys([exp.Null, exp.CurrentTimestamp], ()),
    **dict.fromkeys([exp.Literal, exp.Boolean], ('this', 'is_string')),
    exp.Interval: ('this', 'unit'),
    exp.Between: ('this', 'low', 'high'),
    exp.In: ('this', 'expressions'),
    exp.Case: ('this', 'ifs', 'default'),
    exp.If: ('this', 'true', 'false'),
}
_NODES_SHOWN_MAX = 40
_HARMLESS_FLAGS = {'negate', 'safe', 'typed'}
_TEXT_ARGUMENTS_MIN = {exp.Replace: 3, exp.Substring: 2}


class Expression:
    def __init__(self, text: str) -> None:
        """Raises ValueError, with a message that completes "the expression ..."."""
        self.columns: list[str] = []
        self.may_fail = False
        """Whether the expression orders or calculates, in which case an ambiguous column must stop the run."""
        self._tree = parse_expression(text)
        self._check(self._tree, 0)
        self.is_a_test = _is_a_test(self._tree)
        self.has_an_and = self._tree.find(exp.And) is not None
        tested = [(_columns_under(part), wants_a_value) for part, wants_a_value in _blank_tests(self._tree)]
        for_a_blank = {name for names, wants_a_value in tested if not wants_a_value for name in names}
        for_a_value = {name for names, _ in tested for name in names} - for_a_blank
        self.tested_for_a_blank = [name for name in self.columns if name in for_a_blank]
        """The columns under IS NULL or coalesce."""
        self.tested_for_a_value = [name for name in self.columns if name in for_a_value]
        """The other columns under IS NOT NULL."""
        self.untested = [name for name in self.columns if name not in for_a_blank | for_a_value]

    def evaluator(self, work: Work) -> Evaluate:
        return _Builder(work).build(self._tree)

    def _check(self, node: Any, depth: int) -> None:
        kind = type(node)
        if depth > DEPTH_MAX:
            raise ValueError(TOO_DEEP)
        if (name := _column_name(node)) is not None:
            self.columns += [] if name in self.columns else [name]
            return
        _, parts = _CALCULATIONS.get(kind) or _FUNCTIONS.get(kind) or (None, _OTHER_FORMS.get(kind))
        given = {part for part, value in node.args.items() if value} - _HARMLESS_FLAGS
        if parts is None or not given <= set(parts) or not _is_complete(node):
            shown = _shown(node)
            raise ValueError(f'should not have {shown}, which is none of the forms and functions that are supported')
        if kind is exp.Between and _is_a_test(node.this):
            raise ValueError('should not ask whether a condition is BETWEEN two values. Join conditions with AND')
        self.may_fail |= kind in _CALCULATIONS or kind is exp.Between or _COMPARISONS.get(kind) in ORDERINGS
        if kind is not exp.Interval:
            for part in node.iter_expressions():
                self._check(part, depth + 1)


def _columns_under(node: Any) -> list[str]:
    inner = node.walk(prune=lambda part: _column_name(part) is not None)
    return [name for part in inner if (name := _column_name(part)) is not None]


def _blank_tests(tree: Any) -> Iterator[tuple[Any, bool]]:
    """Gives each part that is tested for a blank, and whether it takes a value to pass that test."""
    for node in tree.find_all(exp.Coalesce, exp.Is, exp.EQ, exp.NEQ):
        if type(node) is exp.Coalesce:
            yield node, False
        elif type(node.expression) is exp.Null or (node.expression.is_string and not node.expression.name):
            negations = bool(node.args.get('negate')) + (type(node) is exp.NEQ)
            outer = node.parent
            while type(outer) in (exp.Not, exp.Paren):
                negations += type(outer) is exp.Not
                outer = outer.parent
            yield node.this, bool(negations % 2)


def _is_a_test(node: Any) -> bool:
    return isinstance(node.unnest(), exp.Predicate | exp.Connector | exp.Not)


def _is_complete(node: Any) -> bool:
    if type(node) is exp.Interval:
        return _span(node) is not None
    if type(node) is exp.Is:
        return type(node.expression) in (exp.Null, exp.Boolean)
    if type(node) is exp.Literal:
        return node.is_string or plain_number(node.this) is not None
    return len(list(node.iter_expressions())) >= _TEXT_ARGUMENTS_MIN.get(type(node), 0)


def _column_name(node: Any) -> str | None:
    if type(node) is exp.Column and all(type(part) is exp.Identifier for part in node.parts):
        return '.'.join(part.name for part in node.parts)
    if type(node) is exp.Dot and type(node.expression) is exp.Identifier and (start := _column_name(node.this)):
        return f'{start}.{node.expression.name}'
    return None


def _span(node: Any) -> Any:
    is_plain = type(node.this) is exp.Literal and node.name.strip()[:1].isdigit()
    return time_span(f'{node.name} {node.text("unit")}') if is_plain else None


class _Builder:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._shared: dict[int, Evaluate] = {}

    def build(self, node: Any) -> Evaluate:
        """BETWEEN, IN and CASE compare their subject several times, but evaluate it once, as they can be nested."""
        if node.arg_key != 'this' or type(node.parent) not in (exp.Between, exp.In, exp.Case):
            return self._build(node)
        if id(node) not in self._shared:
            self._shared[id(node)] = _once_for_a_batch(self._build(node))
        return self._shared[id(node)]

    def _build(self, node: Any) -> Evaluate:
        kind = type(node)
        if (name := _column_name(node)) is not None:
            return lambda columns, _: columns[name]
        if (constant := self._constant(node)) is not MISSING:
            return lambda _, count: [constant] * count
        if kind in _CALCULATIONS:
            return self._calculation(node)
        if kind in _FUNCTIONS:
            function, parts = _FUNCTIONS[kind]
            evaluate = _mapped(function, list(map(self.build, _parts(node, parts))))
        elif kind in _COMPARISONS:
            evaluate = self._comparison(_COMPARISONS[kind], node.this, node.expression)
        elif kind is exp.Between:
            bounds = [
                self._comparison(how, node.this, node.args[end]) for how, end in (('gte', 'low'), ('lte', 'high'))
            ]
            evaluate = _mapped(sql.both, bounds)
        elif kind is exp.Is:
            wanted = self._constant(node.expression)
            test = is_blank if wanted is None else lambda value: sql.truth(value) is wanted
            evaluate = _mapped(test, [self.build(node.this)])
        else:
            evaluate = self._membership(node) if kind is exp.In else self._choice(node)
        return _mapped(sql.negated, [evaluate]) if node.args.get('negate') else evaluate

    def _constant(self, node: Any) -> Any:
        """Gives the node's value if it is a constant, and otherwise MISSING."""
        kind = type(node)
        if kind is exp.Literal:
            return node.this if node.is_string else plain_number(node.this)
        if kind is exp.Neg and type(node.this) is exp.Literal and not node.this.is_string:
            return -self._constant(node.this)
        if kind is exp.Interval:
            return _span(node)
        return {exp.Null: None, exp.Boolean: node.this, exp.CurrentTimestamp: self._work.sources.plan.made_at}.get(
            kind, MISSING
        )

    def _calculation(self, node: Any) -> Evaluate:
        function, names = _CALCULATIONS[type(node)]
        parts = [(self.build(part), self._work.meanings(_shown(part))) for part in _parts(node, names)]

        def evaluate(columns: ValuesByName, count: int) -> list[Any]:
            results = list(map(function, *(reader.read(part(columns, count)) for part, reader in parts)))
            if MISSING not in results:
                return results
            note_unlike(self._work, results.count(MISSING))
            return [None if result is MISSING else result for result in results]

        return evaluate

    def _comparison(self, comparison: str, left: Any, right: Any) -> Evaluate:
        if self._constant(left) is not MISSING:
            comparison, left, right = _FLIPPED.get(comparison, comparison), right, left
        values = self.build(left)
        value = self._constant(right)
        if value == '' and comparison not in ORDERINGS:  # people write = '' to ask whether a value is blank
            return _mapped(lambda each: is_blank(each) == (comparison == 'eq'), [values])
        comparer = Comparer(comparison, _shown(left), _shown(right), self._work)
        if value is not MISSING:
            return lambda columns, count: comparer.with_value(values(columns, count), value)
        others = self.build(right)
        return lambda columns, count: comparer.with_column(values(columns, count), others(columns, count))

    def _membership(self, node: Any) -> Evaluate:
        """Builds IN. Constants go in a set, so that a long list costs no more than a short one."""
        reader = self._work.meanings(_shown(node.this), is_strict=False)
        values = self.build(node.this)
        listed = [(each, self._constant(each)) for each in node.expressions]
        known = set(map(identity_of, reader.read([value for _, value in listed if not is_blank(value)])))
        has_text = any(kind == 'text' for kind, _ in known)

        def is_known(meaning: Any) -> bool | None:
            is_absent = meaning is None or (type(meaning) is Placeholder and not has_text)
            return None if is_absent else identity_of(meaning) in known

        tests = [self._comparison('eq', node.this, each) for each, value in listed if is_blank(value)]
        return _mapped(sql.either, [lambda *given: list(map(is_known, reader.read(values(*given)))), *tests])

    def _choice(self, node: Any) -> Evaluate:
        is_case = type(node) is exp.Case
        subject = node.this if is_case else None
        parts = list[Evaluate]()
        for branch in node.args['ifs'] if is_case else [node]:
            test = self._comparison('eq', subject, branch.this) if subject else self.build(branch.this)
            parts += [test, self.build(branch.args['true'])]
        return _mapped(sql.chosen, [*parts, self.build(node.args.get('default' if is_case else 'false') or exp.Null())])


def _parts(node: Any, names: Iterable[str]) -> list[Any]:
    given = [node.args[name] for name in names if node.args.get(name)]
    return [part for each in given for part in (each if isinstance(each, list) else [each])]


def _mapped(function: Callable[..., Any], parts: list[Evaluate]) -> Evaluate:
    return lambda columns, count: list(map(function, *map(operator.call, parts, repeat(columns), repeat(count))))


def _once_for_a_batch(evaluate: Evaluate) -> Evaluate:
    latest_columns: ValuesByName | None = None
    values: list[Any] = []

    def evaluate_once(columns: ValuesByName, count: int) -> list[Any]:
        nonlocal latest_columns, values
        if columns is not latest_columns:
            latest_columns, values = columns, evaluate(columns, count)
        return values

    return evaluate_once


def _shown(node: Any) -> str:
    """A name for messages. A large part goes by its kind, as writing it out at every level would take long."""
    if next(islice(node.walk(), _NODES_SHOWN_MAX, None), None):
        return f'{node.key.upper()}(...)'
    return _column_name(node) or str(node.sql('postgres'))[:60]
