"""Evaluates a tree a column at a time. An expression can reach nothing but its row."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from dataset_merge.contract.readers import Derived
from dataset_merge.contract.work import Work
from dataset_merge.errors import Code, RunError
from dataset_merge.expressions.comparing import (
    BOTH_BLANK,
    SEARCHES,
    Among,
    OrderingWithAConstant,
    are_equal,
    in_order,
    one_currency_each,
    searched_in_each,
)
from dataset_merge.expressions.functions import FUNCTIONS, Function
from dataset_merge.expressions.tree import AMONG, CHANGE, COLUMN, CONSTANT, EQUALS, NOW, SOURCE, SOURCE_TIME, Node
from dataset_merge.rows.batch import NO_ORIGIN, Batch
from dataset_merge.rows.currencies import computed_currencies
from dataset_merge.rows.forms import Columnar, as_a_list
from dataset_merge.rows.meanings import Sought, currency_of, likely_meaning_of
from dataset_merge.rows.notations import AT_ONCE_FROM_ROWS, ColumnReader
from dataset_merge.rows.ordering import ORDERINGS, UNLIKE, kind_of
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.values import is_blank
from dataset_merge.sources.plan import Source, sources_of

if TYPE_CHECKING:
    from dataset_merge.rows.amounts import Amounts

_SAVED = 'unlikeValues'
_FLIPPED = {'gt': 'lt', 'gte': 'lte', 'lt': 'gt', 'lte': 'gte'}
_UNLIKE_VALUES_TO_JUDGE_BY = 2
_FIXES = {
    'number': 'Give a number.',
    'date': "Give a date such as '2026-03-01', or an age such as '7 days'.",
    'true/false': 'Give true or false.',
    'list': 'Use "contains", or name an element, such as "tags.0".',
    'object': 'Name a field inside it, such as "author.id".',
    'text': 'Turn them into numbers or dates first, with "extract", "parse_number" or "parse_date" in a pipeline.',
}


class _Way(NamedTuple):
    """How to evaluate one node."""

    parts: tuple[Node, ...]
    """Those that must be evaluated first."""
    call: Callable[..., list[Any]]
    """Takes their columns."""


class _Outcomes(NamedTuple):
    """What one node has made of the filled values. It is kept in the step's counts, and so outlasts a restart."""

    usable: int = 0
    unlike: int = 0
    kind: str = ''
    """That of the first unlike value."""


class _Evaluation(NamedTuple):
    """What is known while one batch is evaluated."""

    batch: Batch
    columns: dict[str, list[Any]]
    shared: dict[Node, list[Any]]
    """The values of the nodes that may be asked for again."""
    amounts: dict[Node, 'Amounts | None']
    """The results of the calculations that have been tried on whole columns."""
    outcomes: dict[Node, _Outcomes]


class Evaluator:
    def __init__(self, tree: Node, work: Work, *, text_may_be_a_number: bool = False) -> None:
        """With `text_may_be_a_number`, a constant such as "1.10" equals 1.1, as the form cannot tell the two apart."""
        self._tree = tree
        self._work = work
        self._text_may_be_a_number = text_may_be_a_number
        self._names = tree.columns
        self._nodes = list(tree.walk())
        self._uses = Counter(part for node in self._nodes for part in node.parts)
        self._ways = {node: self._way_of(node) for node in self._nodes}
        self._currencies: dict[Node, list[str]] = {}
        """Each row's currency, for the nodes that had any in the latest batch."""

    def values(self, batch: Batch) -> list[Any]:
        return as_a_list(self.results(batch))

    def results(self, batch: Batch) -> 'list[Any] | Amounts':
        """Gives the value for each row. It counts nothing if it meets a doubt, so it can be called again."""
        latest = _Evaluation(batch, {}, {}, {}, {})
        columns = (node for node in self._nodes if node.form == COLUMN)
        self._currencies = {node: found for node in columns if (found := computed_currencies(batch, node.value))}
        amounts = self._calculated_at_once(self._tree, latest)
        results = self._evaluate(self._tree, latest) if amounts is None else amounts
        self._count(latest.outcomes)
        return results

    def currencies_of(self, node: Node) -> list[str] | None:
        """Each row's currency in the latest batch, where the node gives an amount as a plain number."""
        return self._currencies.get(node)

    def finish(self, setting: str, data_error: Callable[[str], RunError]) -> None:
        """Raises if a part of the expression could use none of its values, and otherwise says how many it could not."""
        unlike = 0
        for number, saved in self._work.counts.details.get(_SAVED, {}).items():
            node = self._nodes[int(number)]
            outcomes = _Outcomes(*saved)
            unlike += outcomes.unlike
            if outcomes.unlike and node.form == 'truth':
                raise data_error(
                    f'"{node.shown}" holds {outcomes.kind} values, and not true or false. Add a comparison, such as IS '
                    'NOT NULL.'
                )
            is_enough = outcomes.unlike >= _UNLIKE_VALUES_TO_JUDGE_BY or outcomes.kind in ('list', 'object')
            if is_enough and not outcomes.usable:
                raise data_error(self._why_none_is_usable(node, outcomes.kind))
        if unlike:
            self._work.notices.warn(
                f'In {setting}, {unlike:,} of the values could not be compared or calculated with, such as text where '
                'a number or a date was wanted. They counted as blank.'
            )

    def _evaluate(self, node: Node, latest: _Evaluation) -> list[Any]:
        if node.form == COLUMN:
            if node.value not in latest.columns:  # JSON is parsed once for all the columns
                names = [node.value] if isinstance(latest.batch.form, Columnar) else self._names
                latest.columns.update(zip(names, latest.batch.columns(names), strict=True))
            return latest.columns[node.value]
        if (fixed := self._fixed_value(node)) is not MISSING:
            return [fixed] * len(latest.batch)
        if node.form in (SOURCE, SOURCE_TIME):
            return self._about_the_sources(node, latest.batch)
        if node in latest.shared:
            return latest.shared[node]
        if (amounts := self._calculated_at_once(node, latest)) is not None:
            return as_a_list(amounts)
        way = self._ways[node]
        arguments = list(map(self._evaluate, way.parts, repeat(latest)))
        values = way.call(*arguments)
        if node.form not in FUNCTIONS or FUNCTIONS[node.form].may_meet_unlike_values:
            latest.outcomes[node] = _outcomes_of(values, arguments)
            values = _with_plain_results(node, values, latest.outcomes[node])
        if self._uses[node] > 1:
            latest.shared[node] = values
        return values

    def _calculated_at_once(self, node: Node, latest: _Evaluation) -> 'Amounts | None':
        """None unless the node is a calculation that can be done on whole columns."""
        function = FUNCTIONS.get(node.form)
        if not function or function.seeks is not Sought.TO_CALCULATE or len(latest.batch) < AT_ONCE_FROM_ROWS:
            return None
        if node not in latest.amounts:
            from dataset_merge.expressions.whole_columns import ON_AMOUNTS  # noqa: PLC0415 - it needs numpy

            arguments = self._arguments_at_once(node, latest) if node.form in ON_AMOUNTS else None
            amounts = None if arguments is None else ON_AMOUNTS[node.form](*arguments)
            latest.amounts[node] = amounts
            if amounts is not None:
                latest.outcomes[node] = _Outcomes(int((amounts == amounts).sum()))  # NaN equals nothing
        return latest.amounts[node]

    def _arguments_at_once(self, node: Node, latest: _Evaluation) -> list[Any] | None:
        from dataset_merge.rows.amounts import as_amounts  # noqa: PLC0415

        parts, places = (node.parts[:1], node.parts[1:]) if node.form == 'round' else (node.parts, ())
        if any(part.form != CONSTANT or type(part.value) is not int for part in places):
            return None
        arguments = []
        for part in parts:
            reader = self._reader(part, Sought.TO_CALCULATE)
            is_a_column = part.form == COLUMN
            amounts = reader.read_plainly(latest.batch.form) if is_a_column else self._calculated_at_once(part, latest)
            if amounts is None and not reader.currencies:
                latest.shared[part] = self._evaluate(part, latest)
                amounts = as_amounts(reader.read(latest.shared[part]))
            if amounts is None or reader.currencies or part in self._currencies:
                return None
            arguments.append(amounts)
        return [*arguments, *(part.value for part in places)]

    def _about_the_sources(self, node: Node, batch: Batch) -> list[Any]:
        plan = self._work.sources.plan
        sources: list[Source | None]
        if batch.place:
            sources = [plan.sources[batch.place.source]] * len(batch)
        else:
            pairs = zip(batch.origins, sources_of(batch, plan), strict=True)
            sources = [None if origin == NO_ORIGIN else each[0] for origin, each in pairs]
        if None in sources and not self._work.is_outline:
            self._work.notices.warn(f'{node.shown} is null for the rows that do not come from one row of a source.')
        if node.form == SOURCE:
            return [source and source.label for source in sources]
        if timeless := next((source for source in sources if source and not source.time), None):
            raise RunError(
                Code.DATA_ERROR,
                f'Nothing says when "{timeless.label}" was made, which source_time() asks. Use a date in its rows, or '
                'choose one by source() in a CASE.',
            )
        return [source and source.time for source in sources]

    def _why_none_is_usable(self, node: Node, kind: str) -> str:
        subject = self._ways[node].parts[0].shown
        if node.form == 'date_in_format':
            return f'no value of "{subject}" is a date in that format. Check "format".'
        if node.is_a_test:
            return f'"{subject}" holds {kind} values, and none can be compared in that way. {_FIXES[kind]}'
        if node.form in FUNCTIONS and FUNCTIONS[node.form].seeks is Sought.DATES:
            return f'no value of "{subject}" is a date. Use to_timestamp for seconds, or "parse_date" in a pipeline.'
        if node.form == 'to_timestamp':
            return f'no value of "{subject}" is a number of seconds since 1970. Divide milliseconds by 1000.'
        return f'in no row does {node.shown} meet values that it can work on. {_FIXES["text"]}'

    def _count(self, outcomes_by_node: dict[Node, _Outcomes]) -> None:
        saved = self._work.counts.details.setdefault(_SAVED, {})
        for number, node in enumerate(self._nodes):
            if latest := outcomes_by_node.get(node):
                earlier = _Outcomes(*saved.get(str(number), ()))
                saved[str(number)] = [
                    earlier.usable + latest.usable,
                    earlier.unlike + latest.unlike,
                    earlier.kind or latest.kind,
                ]

    def _fixed_value(self, node: Node) -> Any:
        if node.form == NOW:
            return self._work.sources.plan.made_at
        return node.value if node.form == CONSTANT else MISSING

    def _reader(self, node: Node, sought: Sought) -> ColumnReader:
        if node.form == COLUMN:
            return self._work.readers.of(node.value, sought)

        def values_of(batch: Batch) -> list[Any]:
            return Evaluator(node, self._work.for_an_outline(is_gathering=True)).values(batch)

        return self._work.readers.of(node.shown, sought, Derived(node, node.columns, values_of))

    def _way_of(self, node: Node) -> _Way:
        parts = node.parts
        if node.form == CHANGE and self._work.readers.is_gathering:  # an old value has the notation of its column
            return _Way(parts[1:], list)
        if node.form in ('case', 'coalesce') and self._work.readers.is_gathering:
            results = (*parts[1::2], parts[-1]) if node.form == 'case' else parts
            if of_the_row := tuple(part for part in results if part.form != CONSTANT):
                return _Way(of_the_row, FUNCTIONS['coalesce'].call)
        if node.form in ORDERINGS:
            return self._ordering(node.form, *parts)
        if node.form == AMONG:
            reader_for = partial(self._reader, parts[0])
            return _Way(parts, Among(node.value, reader_for, text_may_be_a_number=self._text_may_be_a_number).verdicts)
        if node.form == EQUALS:
            ours, theirs = (self._reader(part, Sought.VALUES) for part in parts)
            return _Way(parts, lambda left, right: are_equal(left, right, ours, theirs))
        if node.form in SEARCHES:
            return _Way(parts, partial(searched_in_each, node.form))
        if node.form not in FUNCTIONS:
            return _Way((), list)
        function = FUNCTIONS[node.form]
        if node.value is not None:
            function = function._replace(call=partial(function.call, node.value))
        return _Way(parts, self._calculation(node, function, function.seeks) if function.seeks else function.call)

    def _ordering(self, ordering: str, left: Node, right: Node) -> _Way:
        if self._fixed_value(left) is not MISSING:
            ordering = _FLIPPED[ordering]
            left, right = right, left
        constant = self._fixed_value(right)
        if constant is not MISSING and not is_blank(constant):
            now = self._work.sources.plan.made_at
            return _Way((left,), OrderingWithAConstant(ordering, constant, partial(self._reader, left), now).verdicts)
        ours, theirs = (self._reader(part, Sought.TO_SORT) for part in (left, right))
        return _Way((left, right), lambda one, other: in_order(ordering, one, other, ours, theirs))

    def _calculation(self, node: Node, function: Function, sought: Sought) -> Callable[..., list[Any]]:
        readers = [self._reader(part, sought) for part in node.parts]
        keeps_currencies = Sought.TO_CALCULATE in sought and not self._work.is_outline

        def calculate(*columns: list[Any]) -> list[Any]:
            meanings = [reader.read(values) for reader, values in zip(readers, columns, strict=True)]
            with_currencies = [
                self._currencies[part] if part in self._currencies else list(map(currency_of, values))
                for part, reader, values in zip(node.parts, readers, columns, strict=True)
                if part in self._currencies or reader.currencies
            ]
            if with_currencies and keeps_currencies:
                self._currencies[node] = _currencies_of_a_result(node, with_currencies)
            if function.gets_values_too:
                return function.call(*map(zip, meanings, columns))
            return function.call(*meanings)

        return calculate


def _currencies_of_a_result(node: Node, of_parts: list[list[str]]) -> list[str]:
    if len(of_parts) == 1:
        return of_parts[0]
    currencies = one_currency_each(f'A row of {node.shown}', of_parts)
    if node.form == 'divide':  # one price over another is a plain number
        return ['' if one and other else one or other for one, other in zip(*of_parts, strict=True)]
    return currencies


def _outcomes_of(results: list[Any], arguments: list[list[Any]]) -> _Outcomes:
    kinds = set(map(type, results))
    if kinds.isdisjoint([object, type(None)]):
        return _Outcomes(len(results))
    unlike = results.count(UNLIKE)
    usable = len(results) - unlike - results.count(None) - results.count(BOTH_BLANK)
    if not unlike:
        return _Outcomes(usable)
    at = results.index(UNLIKE)
    found = [kind_of(likely_meaning_of(values[at])) or 'text' for values in arguments]
    return _Outcomes(usable, unlike, next((kind for kind in ('list', 'object') if kind in found), found[0]))


def _with_plain_results(node: Node, results: list[Any], outcomes: _Outcomes) -> list[Any]:
    """A test is true or false, and never null. Any other result is null where its values were unlike."""
    if outcomes.usable == len(results):
        return results
    if node.is_a_test:
        return [result is True or result is BOTH_BLANK for result in results]
    return [None if result is UNLIKE else result for result in results]
