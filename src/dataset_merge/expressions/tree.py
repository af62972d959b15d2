"""An expression as a tree."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dataset_merge.expressions.comparing import SEARCHES, any_is_more_than_text
from dataset_merge.expressions.functions import FUNCTIONS
from dataset_merge.rows.ordering import ORDERINGS

COLUMN = 'column'
CONSTANT = 'constant'
NOW = 'now'
AMONG = 'among'
"""Whether the one part's value is among the constants in the node's `value`."""
EQUALS = 'eq'
CHANGE = 'change'
"""What `_change` says about the column in the second part. The node's `value` is its name, and "old", "new" or ''."""
SOURCE = 'source'
SOURCE_TIME = 'source_time'
CALCULATION = 'calculation'
"""One over the rows of a group, named in the node's `value`. A query takes these out before anything is evaluated."""
_CHANGED_FIELDS = '_change.fields'
_INTO_A_CHANGE = re.compile(r'_change\.fields\.(?P<field>.+?)(?:\.(?P<side>old|new)(?P<rest>\..+)?)?', re.DOTALL)
_NO_TESTS = (COLUMN, CONSTANT, NOW, SOURCE, SOURCE_TIME, CALCULATION)


@dataclass(frozen=True, eq=False)
class Node:
    """A node may be a part of several others, as the subject of BETWEEN is. It is still evaluated only once."""

    form: str
    """One of the forms above, a comparison, or a name in FUNCTIONS."""
    parts: tuple['Node', ...] = ()
    value: Any = None
    """A constant's value, a column's name, or a function's setting."""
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

    @cached_property
    def height(self) -> int:
        return 1 + max([part.height for part in self.parts], default=0)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.form == COLUMN))

    @property
    def is_a_test(self) -> bool:
        """Whether it gives only true, false and null."""
        return FUNCTIONS[self.form].is_a_test if self.form in FUNCTIONS else self.form not in _NO_TESTS

    @property
    def reads_meanings(self) -> bool:
        """Whether it may have to read a number or a date out of text."""
        for node in self.walk():
            if node.form in (*ORDERINGS, EQUALS) or (node.form in FUNCTIONS and FUNCTIONS[node.form].seeks):
                return True
            if node.form == AMONG and any_is_more_than_text(node.value):
                return True
        return False

    @property
    def may_fail(self) -> bool:
        """Whether some values can stop the run, as a column of lists does where text is wanted."""
        forms = {node.form for node in self.walk()}
        return self.reads_meanings or not forms.isdisjoint([AMONG, SOURCE_TIME, 'truth', 'like', 'ilike', *SEARCHES])


def column(name: str) -> Node:
    return Node(COLUMN, value=name, shown=name)


def named(name: str) -> Node:
    """A path into `_change` names a column too, which is then checked and read as it is everywhere else."""
    if not (parts := _INTO_A_CHANGE.fullmatch(name)):
        return column(name)
    field = parts['field'] + (parts['rest'] or '')
    return Node(CHANGE, (column(_CHANGED_FIELDS), column(field)), (field, parts['side'] or ''), name)


def constant(value: Any, shown: str = '') -> Node:
    return Node(CONSTANT, value=value, shown=shown)


def call(form: str, *parts: Node, shown: str = '') -> Node:
    return Node(form, parts, shown=shown)


def condition(node: Node) -> Node:
    """The node where true or false is wanted."""
    return node if node.is_a_test else call('truth', node, shown=node.shown)


def comparison(how: str, left: Node, right: Node) -> Node:
    if how in ORDERINGS:
        return call(how, left, right)
    subject, other = (right, left) if left.form == CONSTANT else (left, right)
    asks_for_a_blank = other.form == CONSTANT and other.value in ('', None)
    test = call('is_blank', subject) if asks_for_a_blank else membership(subject, [other])
    return call('not', test) if how == 'ne' else test


def membership(subject: Node, listed: list[Node]) -> Node:
    tests = [call(EQUALS, subject, node) for node in listed if node.form != CONSTANT]
    if constants := [node.value for node in listed if node.form == CONSTANT]:
        tests.append(Node(AMONG, (subject,), constants))
    return tests[0] if len(tests) == 1 else call('or', *tests)


def blank_tests(tree: Node) -> tuple[list[str], list[str]]:
    """Gives the columns that are tested for a blank, and the others that are tested for having a value."""
    negations = Counter[Node]()
    for_a_blank = set()
    for_a_value = set()
    for node in tree.walk():
        if node.form in ('not', 'and', 'or'):
            for part in node.parts:
                negations[part] = negations[node] + (node.form == 'not')
        elif node.form == 'is_blank' and negations[node] % 2:
            for_a_value.update(node.columns)
        elif node.form in ('is_blank', 'coalesce'):
            for_a_blank.update(node.columns)
    names = tree.columns
    return [name for name in names if name in for_a_blank], [
        name for name in names if name in for_a_value - for_a_blank
    ]
