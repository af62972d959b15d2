"""An expression as a tree, and its evaluation a column at a time. It can reach nothing but its row."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dataset_merge.contract.work import Work
from dataset_merge.expressions.comparing import SEARCHES, Comparer, note_unlike
from dataset_merge.expressions.functions import FUNCTIONS
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.ordering import COMPARISONS, ORDERINGS, identity_of
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.values import Placeholder

COLUMN = 'column'
CONSTANT = 'constant'
NOW = 'now'
AMONG = 'among'
"""Whether the one part's value is among the constants in the node's `value`."""
_FLIPPED = {'gt': 'lt', 'gte': 'lte', 'lt': 'gt', 'lte': 'gte'}


@dataclass(frozen=True, eq=False)
class Node:
    """A node may be a part of several others, as the subject of BETWEEN is. It is still evaluated only once."""

    form: str
    """One of the forms above, a comparison, or a name in FUNCTIONS."""
    parts: tuple['Node', ...] = ()
    value: Any = None
    """A constant's value, or a column's name."""
    shown: str = ''
    """How a message names it."""

    def walk(self) -> Iterator['Node']:
        """Gives this node and each below it once, from left to right."""
        seen = set()
        waiting = [self]
        while waiting:
            node = waiting.pop()
            if node not in seen:
                seen.add(node)
                yield node
                waiting += reversed(node.parts)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.form == COLUMN))

    @property
    def is_a_test(self) -> bool:
        """Whether it gives only true, false and null."""
        return FUNCTIONS[self.form].is_a_test if self.form in FUNCTIONS else self.form not in (COLUMN, CONSTANT, NOW)

    @property
    def may_fail(self) -> bool:
        """Whether it orders or calculates, in which case a column that can be read two ways must stop the run."""
        forms = {node.form for node in self.walk()}
        return any(form in ORDERINGS or (form in FUNCTIONS and FUNCTIONS[form].takes_meanings) for form in forms)


def column(name: str) -> Node:
    return Node(COLUMN, value=name, shown=name)


def constant(value: Any, shown: str = '') -> Node:
    return Node(CONSTANT, value=value, shown=shown)


def call(form: str, *parts: Node, shown: str = '') -> Node:
    return Node(form, parts, shown=shown)


def blank_tests(tree: Node) -> tuple[list[str], list[str]]:
    """Gives the columns that are tested for a blank, and the others that are tested for having a value."""
    negations = Counter[Node]()
    for_a_blank = set()
    for_a_value = set()
    for node in tree.walk():
        if node.form in ('not', 'and', 'or'):
            negations.update(dict.fromkeys(node.parts, negations[node] + (node.form == 'not')))
        elif node.form == 'is_blank' and negations[node] % 2:
            for_a_value.update(node.columns)
        elif node.form in ('is_blank', 'coalesce'):
            for_a_blank.update(node.columns)
    names = tree.columns
    return [name for name in names if name in for_a_blank], [
        name for name in names if name in for_a_value - for_a_blank
    ]


class Evaluator:
    def __init__(self, tree: Node, work: Work) -> None:
        self._work = work
        self._names = tree.columns
        self._uses = Counter(part for node in tree.walk() for part in node.parts)
        self._tree = tree
        self.comparers: list[Comparer] = []
        self._ways = {node: self._way_of(node) for node in tree.walk()}

    def values(self, batch: Batch) -> list[Any]:
        """Gives the expression's value for each row."""
        columns = dict(zip(self._names, batch.columns(self._names), strict=True))
        shared: dict[Node, list[Any]] = {}

        def evaluate(node: Node) -> list[Any]:
            if node.form == COLUMN:
                return columns[node.value]
            if (fixed := self._fixed_value(node)) is not MISSING:
                return [fixed] * len(batch)
            if node in shared:
                return shared[node]
            parts, way = self._ways[node]
            values = way(*map(evaluate, parts))
            if self._uses[node] > 1:
                shared[node] = values
            return values

        return evaluate(self._tree)

    def _fixed_value(self, node: Node) -> Any:
        if node.form == NOW:
            return self._work.sources.plan.made_at
        return node.value if node.form == CONSTANT else MISSING

    def _way_of(self, node: Node) -> tuple[tuple[Node, ...], Callable[..., list[Any]]]:
        """Gives the parts that must be evaluated first, and the function that takes their columns."""
        if node.form in COMPARISONS or node.form in SEARCHES:
            return self._comparison(node.form, *node.parts)
        if node.form == AMONG:
            return node.parts, self._membership(node)
        if node.form not in FUNCTIONS:
            return (), list
        function = FUNCTIONS[node.form]
        return node.parts, self._calculation(node) if function.takes_meanings else function.call

    def _comparison(self, how: str, left: Node, right: Node) -> tuple[tuple[Node, ...], Callable[..., list[Any]]]:
        if self._fixed_value(left) is not MISSING:
            how = _FLIPPED.get(how, how)
            left, right = right, left
        comparer = Comparer(how, left.shown, right.shown, self._work)
        self.comparers.append(comparer)
        value = self._fixed_value(right)
        if value is MISSING:
            return (left, right), comparer.with_column
        return (left,), lambda values: comparer.with_value(values, value)

    def _calculation(self, node: Node) -> Callable[..., list[Any]]:
        readers = [self._work.meanings(part.shown) for part in node.parts]

        def calculate(*columns: list[Any]) -> list[Any]:
            meanings = [reader.read(values) for reader, values in zip(readers, columns, strict=True)]
            results = FUNCTIONS[node.form].call(*meanings)
            if MISSING not in results:
                return results
            note_unlike(self._work, results.count(MISSING))
            return [None if result is MISSING else result for result in results]

        return calculate

    def _membership(self, node: Node) -> Callable[..., list[Any]]:
        """The constants go in a set, so that a long list costs no more than a short one."""
        reader = self._work.meanings(node.parts[0].shown, is_strict=False)
        known = set(map(identity_of, reader.read(node.value)))
        has_text = any(kind == 'text' for kind, _ in known)

        def is_known(meaning: Any) -> bool | None:
            is_absent = meaning is None or (type(meaning) is Placeholder and not has_text)
            return None if is_absent else identity_of(meaning) in known

        return lambda values: list(map(is_known, reader.read(values)))
