"""Reads a query into its clauses, each as trees in which the aliases are spelt out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlglot import exp

from dataset_merge.expressions.parsing import Scope, column_name, translated
from dataset_merge.expressions.sql_parser import AS_WRITTEN, parse_sql, shown
from dataset_merge.expressions.tree import CALCULATION, CONSTANT, Node, condition

SELECTED_MAX = 1000
_CLAUSES = {'expressions', 'distinct', 'from_', 'where', 'group', 'having', 'order', 'limit'}
_INSTEAD_OF = {
    'joins': 'a join. Use "joinKeys", whose columns the query then sees',
    'offset': 'OFFSET',
    'windows': 'a window',
    'qualify': 'a window. For the first rows of each group, use "topRowsPer"',
}


class Selected(NamedTuple):
    name: str
    tree: Node


class Ordering(NamedTuple):
    tree: Node
    is_descending: bool


@dataclass(frozen=True)
class Query:
    selected: list[Selected]
    star_at: int | None
    """How many of the selected come before the `*`, if there is one."""
    excepted: list[str]
    is_distinct: bool
    where: Node | None
    groups: list[Node]
    having: Node | None
    order: list[Ordering]
    limit: int | None
    aliases_for_columns: list[str]
    """The aliases that stand where a column of that name could be meant, if the rows have one."""

    @property
    def trees(self) -> list[Node]:
        listed = [*(each.tree for each in self.selected), *self.groups, *(each.tree for each in self.order)]
        return list(filter(None, [*listed, self.where, self.having]))

    def rewritten(self, rewrite: Callable[[Node], Node]) -> 'Query':
        return replace(
            self,
            selected=[Selected(name, rewrite(tree)) for name, tree in self.selected],
            where=self.where and rewrite(self.where),
            having=self.having and rewrite(self.having),
            order=[Ordering(rewrite(tree), is_descending) for tree, is_descending in self.order],
        )

    @property
    def is_grouped(self) -> bool:
        return bool(self.groups or self.having or any(map(_calculates, self.trees)))


def parse_query(text: str) -> Query:
    """Raises ValueError, with a message that completes "the query ..."."""
    sql = parse_sql(text, is_a_query=True)
    _check_the_clauses(sql)
    stars = [at for at, each in enumerate(sql.expressions) if type(each) is exp.Star]
    if len(stars) > 1 or not 0 < len(sql.expressions) <= SELECTED_MAX:
        raise ValueError(f'should select from 1 to {SELECTED_MAX:,} columns, and have * at most once')
    selected, scope = _selection([each for each in sql.expressions if type(each) is not exp.Star])
    by_position = selected[: stars[0]] if stars else selected

    def term(part: Any) -> Node:
        if type(part) is exp.Literal and part.is_int:
            if not 0 < int(part.this) <= len(by_position):
                raise ValueError(f'should not refer to column {part.this}, as it selects {len(by_position)} by name')
            return by_position[int(part.this) - 1].tree
        if type(part) is exp.Literal:
            raise ValueError(f'should not group or order by the fixed value {shown(part)}. A name takes double quotes')
        return dict(selected).get(column_name(part) or '') or translated(part, scope)

    where = _clause(sql, 'where', 'this').get('this')
    having = _clause(sql, 'having', 'this').get('this')
    grouping = _clause(sql, 'group', 'expressions', 'all')
    groups = list(map(term, grouping.get('expressions', ())))
    if grouping.get('all'):
        groups = [tree for _, tree in selected if not _calculates(tree) and tree.form != CONSTANT]
    query = Query(
        selected=selected,
        star_at=stars[0] if stars else None,
        excepted=_excepted(sql.expressions[stars[0]]) if stars else [],
        is_distinct=bool(sql.args.get('distinct')),
        where=where and condition(translated(where, replace(scope, may_calculate=False))),
        groups=groups,
        having=having and condition(translated(having, scope)),
        order=[
            Ordering(term(each.this), bool(each.args.get('desc')))
            for each in _clause(sql, 'order', 'expressions').get('expressions', ())
        ],
        limit=_limit(sql),
        aliases_for_columns=sorted(name for name in scope.used if not _leads_into(name, selected)),
    )
    if any(map(_calculates, [*groups, *filter(None, [query.where])])):
        raise ValueError('should not have a calculation over rows in WHERE or GROUP BY. Put that condition in HAVING')
    if stars and query.is_grouped:
        raise ValueError('should name its columns, as it groups the rows and * would have many values in each group')
    return query


def _check_the_clauses(sql: Any) -> None:
    if type(sql) is not exp.Select:
        raise ValueError(f'should be one SELECT, without {sql.key.upper()}. All the sources are in its rows already')
    for name, value in sql.args.items():
        if value and name not in _CLAUSES:
            raise ValueError(f'should not have {_INSTEAD_OF.get(name, name.rstrip("_").upper())}')
    _clause(sql, 'distinct')
    table = _clause(sql, 'from_', 'this').get('this')
    if type(table) is exp.Subquery:
        raise ValueError('should not have a subquery, as those are not supported. Use two runs')
    if table and shown(table).lower() not in ('rows', '"rows"'):
        raise ValueError(f'should have FROM rows, or no FROM, and not {shown(table)}. It reads the sources of the run')


def _clause(sql: Any, name: str, *allowed: str) -> dict[str, Any]:
    clause = sql.args.get(name)
    given = {part: value for part, value in clause.args.items() if value} if clause else {}
    if not given.keys() <= set(allowed):
        raise ValueError(f'should not have {shown(clause).strip()}, which is none of the forms that are supported')
    return given


def _selection(listed: list[Any]) -> tuple[list[Selected], Scope]:
    """Inside an expression, a name that the selection reads as a column stays that column, as it does in SQL."""
    selected: dict[str, Node] = {}
    scope = Scope(may_calculate=True)
    read: set[str] = set()
    for each in listed:
        sql = each.unalias()
        name = each.alias or column_name(sql) or each.meta[AS_WRITTEN]
        if name in selected:
            raise ValueError(f'should not select "{name}" twice. Give one of them another name, with AS')
        is_a_column = column_name(sql) is not None  # so that two columns can swap their names
        selected[name] = translated(sql, Scope() if is_a_column else scope)
        read.update(selected[name].columns)
        scope = replace(scope, aliases={alias: tree for alias, tree in selected.items() if alias not in read})
    return list(map(Selected._make, selected.items())), scope


def _leads_into(name: str, selected: list[Selected]) -> bool:
    """In `shop.name AS shop`, the column "shop" is an object, which nobody means to compare."""
    return any(column.startswith(f'{name}.') for column in dict(selected)[name].columns)


def _calculates(tree: Node) -> bool:
    return any(node.form == CALCULATION for node in tree.walk())


def _excepted(star: Any) -> list[str]:
    names = list(map(column_name, star.args.get('except_') or ()))
    if None in names or any(value for part, value in star.args.items() if part != 'except_'):
        raise ValueError('should have only EXCEPT and the names of columns after *. To change a column, use AS')
    return list(filter(None, names))


def _limit(sql: Any) -> int | None:
    count = _clause(sql, 'limit', 'expression').get('expression')
    if count and not (type(count) is exp.Literal and count.is_int):
        raise ValueError('should have a whole number after LIMIT')
    return int(count.this) if count else None
