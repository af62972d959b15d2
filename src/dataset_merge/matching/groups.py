"""Puts all the rows of a run into groups of copies. A group is known by the number of its first row."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dataset_merge.contract.work import Work
from dataset_merge.matching.links import (
    NO_SOURCE,
    Groups,
    Links,
    RowFacts,
    chained,
    links_keeping_ids_apart,
    links_keeping_sources_apart,
    split_by_source,
    touching,
)
from dataset_merge.rows.keys import Key, Keys
from dataset_merge.rows.presets import ID_RULES
from dataset_merge.spill.index import IdentityGroups

if TYPE_CHECKING:
    from dataset_merge.matching.similar.search import Search


class Matcher:
    """Rows match when all the conditions of any one rule hold, and matches chain. Filter rows are added first."""

    def __init__(self, key: Key, group_rows_max: int, work: Work) -> None:
        self._key = key
        self._group_rows_max = group_rows_max
        self._work = work
        self.rule_names = [rule.name or f'rule {number}' for number, rule in enumerate(key.rules, 1)]
        self._searches = _searches(key, work.sources.plan.secret)
        self._identities = [IdentityGroups(work.scratch) for _ in range(len(key.rules) or 1)]
        self._groups_by_rule: list[NDArray[np.int32]] = []
        self._has_partner: list[NDArray[np.bool_]] = []
        self._first_main = 0
        self._equal_rows: Groups | None = None
        self._ignored: set[bytes | None] = set()
        self.links: list[tuple[str, Links]] = []
        """Each rule's name and links. After `groups`, only the links that lie within a group remain."""

    def add(self, keys: Keys) -> None:
        for number, (held, identities) in enumerate(zip(self._identities, keys.by_rule, strict=True)):
            held.add(keys.loose[number].blocks if number in keys.loose else identities)
        for number, search in self._searches.items():
            search.add(keys.loose[number])

    async def groups(
        self, source_starts: Sequence[int], sources: Groups | None, find_equal_rows: Callable[[], Awaitable[Groups]]
    ) -> tuple[Groups, NDArray[np.bool_]]:
        """Gives each row's group, and marks the rows that match a filter row, even in an oversized group.

        `source_starts` has the number of each main source's first row. If `sources` gives the source of each main row,
        no group holds two rows of one source. `find_equal_rows` groups the main rows that are equal in every field. It
        reads them again, so it is called only if some group seems too large.
        """
        self._find_equal_rows = find_equal_rows
        first_main = source_starts[0]
        self._first_main = first_main
        if not self._key.rules:
            groups = self._identities[0].groups()
            return groups, groups < first_main
        excluded = np.zeros(len(self._identities[0].usable), bool)
        is_a_guess = []
        source_of: Groups = np.broadcast_to(NO_SOURCE, len(excluded))
        if sources is not None:
            source_of = np.concatenate([source_of[:first_main], sources])
        for number, name in enumerate(self.rule_names):
            is_a_guess.append(await self._apply_rule(number, name, source_starts, source_of, excluded))
        if sources is not None and len(self.links) > 1:
            self._keep_sources_apart(source_of, np.concatenate(is_a_guess))
        if id_rule := ID_RULES.get(self._key.preset):
            self._keep_ids_apart(self._identities[self.rule_names.index(id_rule)])
        together = (
            await self._groups_of_all_rules(source_starts, excluded)
            if self.links[1:]
            else self._groups_by_rule[0].astype(np.intp)
        )
        for at, (name, links) in enumerate(self.links):
            self.links[at] = name, links.where(together[links.one] == together[links.other])
        return together, touching(together, excluded)

    async def _apply_rule(
        self, number: int, name: str, source_starts: Sequence[int], source_of: Groups, excluded: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Adds a rule's links, and marks in `excluded` the rows that it matches with a filter row.

        It returns which of the links are guesses, because one source has their value several times.
        """
        identities = self._identities[number]
        equals = identities.groups()
        if search := self._searches.pop(number, None):
            rows = RowFacts(equals, identities.usable, source_of, self._groups_so_far(len(excluded)), self._first_main)
            links, matches_a_filter_row = await search.find(rows, self._work.scratch.machine)
            groups = chained(len(excluded), [links])
            was_split = np.zeros(len(excluded), bool)
        else:
            groups = split_by_source(equals, source_of)
            matches_a_filter_row = equals < self._first_main
            links = Links.within(groups)
            was_split = touching(equals, groups != equals)
        excluded |= matches_a_filter_row | (groups < self._first_main)
        oversized = await self._oversized(groups, source_starts, excluded, f'The rule "{name}" puts')
        self._ignored.update(identities.of_rows(np.unique(groups[oversized])))
        self._groups_by_rule.append(self._dissolved(groups, oversized).astype(np.int32))
        self._has_partner.append((np.bincount(groups) > 1)[groups])
        links = links.where(~oversized[links.one])
        if oversized.any():
            among_equals = Links.within(groups)
            links = Links.joined([links, among_equals.where(oversized[among_equals.one])])
        self.links.append((name, links))
        return was_split[links.one]

    def without_ignored(self, keys: Keys) -> Keys:
        """Removes the identities of oversized groups, so that they do not match in a memory either."""
        if self._ignored:
            for identities in keys.by_rule:
                identities[:] = [None if identity in self._ignored else identity for identity in identities]
        return keys

    def matching_rule(self, row: int, winner: int | None) -> str | None:
        """Names the rule that links the row to the kept one, or else the one that brought it into the group."""
        direct = [winner is not None and groups[row] == groups[winner] for groups in self._groups_by_rule]
        links = [*direct, *(has_partner[row] for has_partner in self._has_partner)]
        return next((name for name, holds in zip(self.rule_names * 2, links, strict=True) if holds), None)

    def _keep_ids_apart(self, identities: IdentityGroups) -> None:
        """Drops the least certain similar matches that would put two of a preset's IDs into one group.

        Exact rules are trusted, so IDs that they join count as one.
        """
        count = len(identities.usable)
        loose = [at for at, rule in enumerate(self._key.rules) if not rule.is_exact]
        exact = chained(count, (each for at, (_, each) in enumerate(self.links) if at not in loose))
        ids = np.where(touching(exact, identities.usable), exact, -1)
        together = self._groups_so_far(count)
        highest = np.full(count, -1)
        np.maximum.at(highest, together, ids)
        is_mixed = touching(together, (ids >= 0) & (ids != highest[together]))
        links = Links.joined([self.links[at][1] for at in loose])
        order = np.argsort(-links.certainty, kind='stable')
        is_taken = ~is_mixed[links.one]
        order = order[~is_taken[order]]
        is_taken[order] = links_keeping_ids_apart(
            Links(exact[links.one], exact[links.other], links.certainty).where(order), ids
        )
        self._keep_only(is_taken, loose)

    def _keep_only(self, is_taken: NDArray[np.bool_], rules: Iterable[int]) -> None:
        """Filters these rules' links. `is_taken` covers the links of one rule after another."""
        for at in rules:
            name, links = self.links[at]
            self.links[at] = (name, links.where(is_taken[: len(links.one)]))
            is_taken = is_taken[len(links.one) :]

    def _keep_sources_apart(self, source_of: Groups, is_a_guess: NDArray[np.bool_]) -> None:
        """Drops links that would put two rows of one source into a group: guesses first, then the least certain."""
        links = Links.joined([each for _, each in self.links])
        order = np.lexsort((-links.certainty, is_a_guess))
        is_taken = np.empty_like(is_a_guess)
        is_taken[order] = links_keeping_sources_apart(links.where(order), source_of)
        self._keep_only(is_taken, range(len(self.links)))

    def _groups_so_far(self, count: int) -> Groups:
        return chained(count, (each for _, each in self.links))

    async def _groups_of_all_rules(self, source_starts: Sequence[int], excluded: NDArray[np.bool_]) -> Groups:
        """Chains the links of all the rules, and breaks up the groups that this makes too large."""
        together = self._groups_so_far(len(excluded))
        oversized = await self._oversized(together, source_starts, excluded, 'The rules together chain')
        for identities, has_partner in zip(self._identities, self._has_partner, strict=True):
            self._ignored.update(identities.of_rows(np.flatnonzero(oversized & has_partner)))
        return self._dissolved(together, oversized)

    def _dissolved(self, groups: Groups, oversized: NDArray[np.bool_]) -> Groups:
        """Breaks up the marked groups in place. Rows that are equal in every field stay together."""
        if self._equal_rows is not None:
            groups[oversized] = self._equal_rows[oversized]
        return groups

    def _too_large(self, groups: Groups, source_starts: Sequence[int]) -> NDArray[np.bool_]:
        """Marks the rows of groups beyond `maxGroupSize`. Equal rows count once, and one in each source not at all."""
        is_counted = np.ones(len(groups), bool)
        if self._equal_rows is not None:
            is_counted = self._equal_rows == np.arange(len(groups))
        repeats = np.bincount(groups[is_counted], minlength=len(groups))
        for start, stop in pairwise([0, *source_starts, len(groups)]):
            repeats[groups[start:stop][is_counted[start:stop]]] -= 1  # NumPy subtracts once, even if a group repeats
        return (repeats >= self._group_rows_max)[groups]

    async def _oversized(
        self, groups: Groups, source_starts: Sequence[int], excluded: NDArray[np.bool_], cause: str
    ) -> NDArray[np.bool_]:
        """Marks the rows of groups that are too large to believe, and warns."""
        rows = self._too_large(groups, source_starts)
        if rows.any() and self._equal_rows is None:
            main_rows = self._first_main + await self._find_equal_rows()
            self._equal_rows = np.concatenate([np.arange(self._first_main), main_rows])
            rows = self._too_large(groups, source_starts)
        if (in_main := (rows & ~excluded)[self._first_main :]).any():
            self._work.notices.warn(
                f'{cause} more than {self._group_rows_max:,} rows into one group, so {in_main.sum():,} rows were not '
                f'treated as copies for that (the first is row {in_main.argmax():,}). Look there for a placeholder '
                'value, or raise "maxGroupSize" if they really are copies.'
            )
        return rows


def _searches(key: Key, secret: int) -> dict[int, 'Search']:
    if all(rule.is_exact for rule in key.rules):
        return {}
    from dataset_merge.matching.similar.search import Search  # noqa: PLC0415 - slow to import

    return {number: Search(rule, secret) for number, rule in enumerate(key.rules) if not rule.is_exact}
