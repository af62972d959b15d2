"""Compiles a query to steps. What the later ones need, but the query does not select, travels in passing columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from dataset_merge.contract.step import Step
from dataset_merge.expressions.queries import Query, Selected, parse_query
from dataset_merge.expressions.tree import CALCULATION, CHANGE, COLUMN, SOURCE, SOURCE_TIME, Node, column
from dataset_merge.rows.keys import WHOLE_ROW, Key
from dataset_merge.rows.paths import overlap
from dataset_merge.steps.deduplicate import Deduplicate
from dataset_merge.steps.grouping import Aggregation, GroupBy
from dataset_merge.steps.query_steps import QUERY, AliasCheck, Condition, NotingCondition, Selection
from dataset_merge.steps.rows import Limit, Sort
from dataset_merge.steps.shapes import Drop


def query_steps(text: str, *, notes_what_it_drops: bool) -> Iterator[Step]:
    """Raises ValueError, with a message that completes "the query ..."."""
    query = _parsed(text)
    if query.aliases_for_columns:
        yield AliasCheck.for_input(QUERY, type='check', id=f'{QUERY} aliases', aliases=query.aliases_for_columns)
    if shared := _shared_with_the_condition(query):
        yield Selection.of(shared, 0, 'compute')
        query = _reading(shared, query)
    if query.where:
        yield (NotingCondition if notes_what_it_drops else Condition).of(query.where, 'where')
    given = None
    if query.is_grouped:
        grouping = _Grouping(query)
        query = grouping.rest
        given = grouping.columns
        yield from grouping.steps()
        if query.having:
            yield Condition.of(query.having, 'having')
    if query.is_distinct or any(each.tree.form != COLUMN for each in query.order):
        yield from _selecting_first(query, given)
    else:  # only the rows that are left have to be worked out
        yield from _sort_and_limit(query, [each.tree.value for each in query.order])
        yield from _selection(query, query.selected, given)
        yield from _dropping(_excepted(query))


def fields_whose_change_is_asked(text: str) -> list[str]:
    nodes = (node for tree in _parsed(text).trees for node in tree.walk())
    return list(dict.fromkeys(node.value[0] for node in nodes if node.form == CHANGE))


_parsed = cache(parse_query)


def _shared_with_the_condition(query: Query) -> list[Selected]:
    """What is selected and also tested, through its alias, is worked out only once."""
    tested = set(query.where.walk()) if query.where and not query.is_grouped else set()
    names = _Names()
    for _, tree in query.selected:
        if tree in tested and tree.reads_meanings and not tree.is_a_test:
            names.add(tree)
    return list(names.selected.values())


def _reading(shared: list[Selected], query: Query) -> Query:
    """The query with these trees read from their columns."""
    columns = {tree: column(name) for name, tree in shared}

    @cache
    def rewritten(node: Node) -> Node:
        return columns.get(node) or replace(node, parts=tuple(map(rewritten, node.parts)))

    passing = [] if query.star_at is None else [name for name, _ in shared]
    return replace(query.rewritten(rewritten), excepted=[*query.excepted, *passing])


class _Names:
    """Gives each tree the name of a column. Trees that are alike get the same one."""

    def __init__(self) -> None:
        self._number_by_node: dict[Node, int] = {}
        self._number_by_shape: dict[tuple[Any, ...], int] = {}
        self.selected: dict[int, Selected] = {}

    def number(self, node: Node) -> int:
        if node not in self._number_by_node:
            shape = (node.form, repr(node.value), *map(self.number, node.parts))
            self._number_by_node[node] = self._number_by_shape.setdefault(shape, len(self._number_by_shape))
        return self._number_by_node[node]

    def find(self, node: Node) -> str | None:
        found = self.selected.get(self.number(node))
        return found and found.name

    def add(self, node: Node, name: str | None = None) -> str:
        """Without a name it gets a passing one, by which messages can call it."""
        if not self.find(node):
            name = name or '=' + node.shown.replace('.', '\u2024')  # a real dot would make it a path
            while any(name == each.name for each in self.selected.values()):
                name += ' '
            self.selected[self.number(node)] = Selected(name, node)
        return self.selected[self.number(node)].name


class _Grouping:
    """Splits a query that groups into the work on rows, the grouping, and the rest, which reads only its results."""

    def __init__(self, query: Query) -> None:
        read = [name for tree in query.trees for name in tree.columns]
        self._of_rows = _Names()
        self._results = _Names()
        self._aliases = _Names()
        for name, tree in query.selected:
            if not any(overlap(name, other) for other in read):
                self._aliases.add(tree, name)
        self._keys = [self._results.add(tree, self._name_in_rows(tree)) for tree in query.groups]
        self._aggregations: list[Aggregation] = []
        self._rewritten: Callable[[Node], Node] = cache(self._rewrite)
        self._results_by_alias: dict[str, Node] = {}
        self._results_by_alias |= {name: self._rewritten(tree) for name, tree in query.selected}
        self.rest = replace(query, where=None).rewritten(self._rewritten)
        self.columns = [each.name for each in self._results.selected.values()]

    def steps(self) -> Iterator[Step]:
        of_rows = list(self._of_rows.selected.values())
        if any(tree.form != COLUMN for _, tree in of_rows):
            yield Selection.of(of_rows, None, 'groups')
        yield _group_by(list(dict.fromkeys(self._keys)), self._aggregations, 'group by')

    def _name_in_rows(self, tree: Node) -> str:
        return self._of_rows.add(tree, tree.value if tree.form == COLUMN else self._aliases.find(tree))

    def _rewrite(self, node: Node) -> Node:
        if node.form == CALCULATION and not self._results.find(node):
            self._aggregations.append(
                Aggregation.model_construct(
                    function=node.value,
                    column=self._name_in_rows(node.parts[0]) if node.parts else None,
                    into=self._results.add(node, self._aliases.find(node)),
                )
            )
        if name := self._results.find(node):
            return column(name)
        if node.form == COLUMN and node.value in self._results_by_alias:  # the column is gone, so its alias is meant
            return self._results_by_alias[node.value]
        if node.form in (COLUMN, SOURCE, SOURCE_TIME):
            raise ValueError(f'should have "{node.shown}" in GROUP BY, or inside a calculation such as min')
        return replace(node, parts=tuple(map(self._rewritten, node.parts)))


def _selecting_first(query: Query, given: list[str] | None) -> Iterator[Step]:
    names = _Names()
    for name, tree in query.selected:
        names.add(tree, name)
    own = [each.name for each in query.selected]
    passing = []
    order = []
    for tree, _ in query.order:
        is_in_the_star = query.star_at is not None and tree.form == COLUMN
        if is_in_the_star and not any(overlap(tree.value, name) for name in (*own, *query.excepted)):
            names.add(tree, tree.value)
        elif not names.find(tree):
            if query.is_distinct:
                raise ValueError(f'should select "{tree.shown}" in order to sort by it, as it has DISTINCT')
            passing.append(Selected(names.add(tree), tree))
        order.append(names.add(tree))
    yield from _selection(query, [*query.selected, *passing], given)
    if query.is_distinct:
        yield from _dropping(_excepted(query))
        if query.star_at is None:
            yield _group_by(own, [], 'distinct')
        else:
            yield Deduplicate(Key((WHOLE_ROW,)), 'first', None, operation_id=f'{QUERY} distinct')
    yield from _sort_and_limit(query, order)
    if not query.is_distinct:
        yield from _dropping([*_excepted(query), *(each.name for each in passing)])


def _selection(query: Query, selected: Sequence[Selected], given: list[str] | None) -> Iterator[Step]:
    """`given` are the columns that the rows have, if that is known."""
    are_as_they_come = all(tree.form == COLUMN and tree.value == name for name, tree in selected)
    if selected and not (are_as_they_come and given == [each.name for each in selected]):
        yield Selection.of(selected, query.star_at, 'select')


def _group_by(columns: list[str], aggregations: list[Aggregation], clause: str) -> Step:
    return GroupBy.for_input(QUERY, type='group_by', id=f'{QUERY} {clause}', columns=columns, aggregations=aggregations)


def _sort_and_limit(query: Query, names: list[str]) -> Iterator[Step]:
    directions: dict[str, bool] = {}
    for name, each in zip(names, query.order, strict=True):
        directions.setdefault(name, each.is_descending)
    if directions:
        yield Sort.for_input(
            QUERY, type='sort', id=f'{QUERY} order by', columns=list(directions), descending=list(directions.values())
        )
    if query.limit is not None:
        yield Limit.for_input(QUERY, type='limit', id=f'{QUERY} limit', count=query.limit)


def _excepted(query: Query) -> list[str]:
    """A column that is left out and selected anew has been replaced already."""
    return [name for name in query.excepted if name not in dict(query.selected)]


def _dropping(names: list[str]) -> Iterator[Step]:
    if names:
        yield Drop.for_input(QUERY, type='drop', id=f'{QUERY} except', columns=names)
