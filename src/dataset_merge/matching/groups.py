"""Puts all the rows of a run into groups of copies. A group is known by the number of its first row."""

from array import array
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import pairwise
from operator import ne
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dataset_merge.contract.work import Work
from dataset_merge.matching.answers import Answers, Fingerprints, fingerprints_of, read_answers
from dataset_merge.matching.choosing import Choice
from dataset_merge.matching.links import (
    NO_SOURCE,
    Found,
    Groups,
    Links,
    RowFacts,
    chained,
    links_without_conflict,
    split_by_source,
    touching,
)
from dataset_merge.rows.keys import Further, Key, Keys
from dataset_merge.rows.presets import ID_RULES
from dataset_merge.rows.settings import MatchLevel
from dataset_merge.spill.index import IdentityGroups

if TYPE_CHECKING:
    from dataset_merge.matching.similar.search import Search


ANSWER = 'answer'
"""What `matchedBy` says of rows that a person has joined."""
QUESTIONS_MAX = 50


class Matcher:
    """Rows match when all the conditions of any one rule hold, and matches chain. Filter rows are added first."""

    def __init__(self, choice: Choice, work: Work) -> None:
        key = choice.key
        self._choice = choice
        self._key = key
        self._work = work
        self.rule_names = [rule.name or f'rule {number}' for number, rule in enumerate(key.rules, 1)]
        self._searches = _searches(key, work.sources.plan.secret)
        self._identities = [IdentityGroups(work.scratch) for _ in range(len(key.rules) or 1)]
        self._count = 0
        self._further = list[Further]()
        self._fingerprints = array('Q')
        self._groups_by_rule: list[NDArray[np.int32]] = []
        self._has_partner: list[NDArray[np.bool_]] = []
        self._equal_rows: Groups | None = None
        self._ignored: set[bytes | None] = set()
        self.links: list[tuple[str, Links]] = []
        """Each rule's name and links. After `groups`, only the links that lie within a group remain."""
        self.questions: list[tuple[str, Links]] = []
        self.unsure = 0
        """How many rows only the level `likely` removes."""

    @property
    def fingerprints(self) -> Fingerprints:
        return np.frombuffer(self._fingerprints, np.uint64)

    def add(self, keys: Keys) -> None:
        for number, (held, identities) in enumerate(zip(self._identities, keys.by_rule, strict=True)):
            held.add(keys.loose[number].blocks if number in keys.loose else identities)
        for number, search in self._searches.items():
            search.add(keys.loose[number])
        self._further += [each._replace(row=self._count + each.row) for each in keys.further if not each.is_for_lists]
        self._count += len(keys.by_rule[0])
        if self._choice.has_decisions or self._choice.gives_pairs:
            self._fingerprints.extend(fingerprints_of(keys))

    async def groups(
        self, source_starts: Sequence[int], sources: Groups | None, find_equal_rows: Callable[[], Awaitable[Groups]]
    ) -> tuple[Groups, NDArray[np.bool_]]:
        """Gives each row's group, and marks the rows that match a filter row, even in an oversized group.

        `source_starts` has the number of each main source's first row, and `sources` the source of each main row if
        that can matter. `find_equal_rows` groups the main rows that are equal in every field. It reads them again, so
        it is called only when it has to be.
        """
        self._find_equal_rows = find_equal_rows
        self._source_starts = source_starts
        first_main = source_starts[0]
        self._first_main = first_main
        given = await read_answers(self._work.sources) if self._choice.has_decisions else {}
        self.answers = Answers(given, self.fingerprints)
        if not self._key.rules:
            groups = self._identities[0].groups()
            return groups, groups < first_main
        self._sources: Groups = np.broadcast_to(NO_SOURCE, self._count)
        if sources is not None:
            self._sources = np.concatenate([self._sources[:first_main], sources])
        found = [await self._found_by(number) for number in range(len(self._key.rules))]
        self.questions = [(name, each.questions) for name, each in zip(self.rule_names, found, strict=True)]
        excluded = np.any([each.excluded for each in found], axis=0)
        if not any(len(each.unsure.one) for each in found):
            return await self._at_a_level(found, excluded, 'sure', is_final=True)
        likely, excluded = await self._at_a_level(found, excluded, 'likely', is_final=False)
        sure, _ = await self._at_a_level(found, excluded, 'sure', is_final=self._choice.level == 'sure')
        self.unsure = max(0, len(np.unique(sure[~excluded])) - len(np.unique(likely[~excluded])))
        if self._choice.level == 'likely':
            return await self._at_a_level(found, excluded, 'likely', is_final=True)
        return sure, touching(sure, excluded)

    async def _found_by(self, number: int) -> Found:
        identities = self._identities[number]
        usable = identities.usable.copy()
        further = [each for each in self._further if each.rule == number]
        identities.add([each.identity for each in further])
        equals = identities.groups()
        if further:
            owners = np.append(np.arange(self._count), [each.row for each in further])
            equals = chained(self._count, [Links(owners, owners[equals], np.ones(len(owners)))])
        if not (search := self._searches.pop(number, None)):
            groups = split_by_source(equals, self._sources) if self._choice.sources_are_unique else equals
            return Found(Links.within(groups), Links.none(), equals < self._first_main, Links.none(), equals)
        facts = RowFacts(equals, usable, self._sources, self._choice.sources_are_unique, self._first_main)
        comparison = search.compared(facts, self._work.scratch.machine)
        del search
        if not comparison:
            return Found(Links.none(), Links.none(), np.zeros(self._count, bool), Links.none(), np.arange(self._count))
        wanted = QUESTIONS_MAX if self._choice.gives == 'questions' else 0
        found = await comparison.found(self._first_main, self.answers.pairs, wanted)
        groups = chained(self._count, [found.sure])
        if (groups != groups[found.equals])[self._first_main :].any():  # rows that say too little may yet be copies
            whole = Links.within(await self._rows_equal_in_every_field())
            return found._replace(
                sure=Links.joined([found.sure, whole.where(found.equals[whole.one] == found.equals[whole.other])])
            )
        return found

    async def _at_a_level(
        self, found: list[Found], excluded: NDArray[np.bool_], level: MatchLevel, *, is_final: bool
    ) -> tuple[Groups, NDArray[np.bool_]]:
        excluded = excluded.copy()
        self._is_final = is_final
        self.links = []
        self._groups_by_rule = []
        self._has_partner = []
        is_a_guess = []
        for name, each, identities in zip(self.rule_names, found, self._identities, strict=True):
            links = Links.joined([each.sure, each.unsure]) if level == 'likely' else each.sure
            groups = chained(self._count, [links])
            excluded |= groups < self._first_main
            oversized = await self._oversized(groups, excluded, f'The rule "{name}" puts')
            self._ignored.update(identities.of_rows(np.unique(groups[oversized])))
            was_split = touching(each.equals, groups != groups[each.equals])  # one source has the value several times
            links = links.where(~oversized[links.one])
            among_equals = Links.within(self._dissolved(groups, oversized))
            self._add(name, Links.joined([links, among_equals.where(oversized[among_equals.one])]), groups)
            is_a_guess.append(was_split[self.links[-1][1].one])
        if self._choice.sources_are_unique and self.links[1:]:
            self._keep_sources_apart(np.concatenate(is_a_guess))
        if id_rule := ID_RULES.get(self._key.preset):
            self._keep_ids_apart(self._identities[self.rule_names.index(id_rule)])
        together = await self._groups_of_all_rules(excluded) if self.links[1:] else self._groups_so_far()
        self._keep_within(together)
        if len(self.answers.pairs.one):
            self._add(ANSWER, self.answers.agreed, chained(self._count, [self.answers.agreed]))
            first = self.answers.agreed._replace(certainty=2 * self.answers.agreed.certainty)
            together = chained(
                self._count, [self.answers.respected(Links.joined([first, *(links for _, links in self.links)]))]
            )
            self._keep_within(together)
        return together, touching(together, excluded)

    def _add(self, name: str, links: Links, groups: Groups) -> None:
        self.links.append((name, links))
        self._groups_by_rule.append(groups.astype(np.int32))
        self._has_partner.append((np.bincount(groups) > 1)[groups])

    def _keep_within(self, groups: Groups) -> None:
        self.links = [(name, links.where(groups[links.one] == groups[links.other])) for name, links in self.links]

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
        names = [name for name, _ in self.links]
        return next((name for name, holds in zip(names * 2, links, strict=True) if holds), None)

    def _keep_ids_apart(self, identities: IdentityGroups) -> None:
        """Drops the least certain similar matches that would put two of a preset's IDs into one group.

        Exact rules are trusted, so IDs that they join count as one.
        """
        loose = [at for at, rule in enumerate(self._key.rules) if not rule.is_exact]
        exact = chained(self._count, (each for at, (_, each) in enumerate(self.links) if at not in loose))
        ids = np.where(touching(exact, identities.usable), exact, -1)
        together = self._groups_so_far()
        highest = np.full(self._count, -1)
        np.maximum.at(highest, together, ids)
        is_mixed = touching(together, (ids >= 0) & (ids != highest[together]))
        links = Links.joined([self.links[at][1] for at in loose])
        order = np.argsort(-links.certainty, kind='stable')
        is_taken = ~is_mixed[links.one]
        order = order[~is_taken[order]]
        between_groups = Links(exact[links.one], exact[links.other], links.certainty)
        is_taken[order] = links_without_conflict(between_groups.where(order), ids, ne)
        self._keep_only(is_taken, loose)

    def _keep_only(self, is_taken: NDArray[np.bool_], rules: Iterable[int]) -> None:
        """Filters these rules' links. `is_taken` covers the links of one rule after another."""
        for at in rules:
            name, links = self.links[at]
            self.links[at] = (name, links.where(is_taken[: len(links.one)]))
            is_taken = is_taken[len(links.one) :]

    def _keep_sources_apart(self, is_a_guess: NDArray[np.bool_]) -> None:
        """Drops links that would put two rows of one source into a group: guesses first, then the least certain."""
        links = Links.joined([each for _, each in self.links])
        order = np.lexsort((-links.certainty, is_a_guess))
        is_taken = np.empty_like(is_a_guess)
        is_taken[order] = links_without_conflict(
            links.where(order), self._sources, lambda ours, theirs: bool(ours & theirs)
        )
        self._keep_only(is_taken, range(len(self.links)))

    def _groups_so_far(self) -> Groups:
        return chained(self._count, (each for _, each in self.links))

    async def _groups_of_all_rules(self, excluded: NDArray[np.bool_]) -> Groups:
        """Chains the links of all the rules, and breaks up the groups that this makes too large."""
        together = self._groups_so_far()
        oversized = await self._oversized(together, excluded, 'The rules together chain')
        for identities, has_partner in zip(self._identities, self._has_partner, strict=True):
            self._ignored.update(identities.of_rows(np.flatnonzero(oversized & has_partner)))
        return self._dissolved(together, oversized)

    async def _rows_equal_in_every_field(self) -> Groups:
        if self._equal_rows is None:
            main_rows = self._first_main + await self._find_equal_rows()
            self._equal_rows = np.concatenate([np.arange(self._first_main), main_rows])
        return self._equal_rows

    def _dissolved(self, groups: Groups, oversized: NDArray[np.bool_]) -> Groups:
        """Breaks up the marked groups in place. Rows that are equal in every field stay together."""
        if self._equal_rows is not None:
            groups[oversized] = self._equal_rows[oversized]
        return groups

    def _too_large(self, groups: Groups) -> NDArray[np.bool_]:
        """Marks the rows of groups beyond `maxGroupSize`. Equal rows count once, and one in each source not at all."""
        is_counted = np.ones(len(groups), bool)
        if self._equal_rows is not None:
            is_counted = self._equal_rows == np.arange(len(groups))
        repeats = np.bincount(groups[is_counted], minlength=len(groups))
        for start, stop in pairwise([0, *self._source_starts, len(groups)]):
            repeats[groups[start:stop][is_counted[start:stop]]] -= 1  # NumPy subtracts once, even if a group repeats
        return (repeats >= self._choice.group_rows_max)[groups]

    async def _oversized(self, groups: Groups, excluded: NDArray[np.bool_], cause: str) -> NDArray[np.bool_]:
        """Marks the rows of groups that are too large to believe, and warns."""
        rows = self._too_large(groups)
        if rows.any():
            await self._rows_equal_in_every_field()
            rows = self._too_large(groups)
        if self._is_final and (in_main := (rows & ~excluded)[self._first_main :]).any():
            self._work.notices.warn(
                f'{cause} more than {self._choice.group_rows_max:,} rows into one group, so {in_main.sum():,} rows '
                f'were not treated as copies for that (the first is row {in_main.argmax():,}). Look there for a '
                'placeholder value, or raise "maxGroupSize" if they really are copies.'
            )
        return rows


def _searches(key: Key, secret: int) -> dict[int, 'Search']:
    if all(rule.is_exact for rule in key.rules):
        return {}
    from dataset_merge.matching.similar.search import Search  # noqa: PLC0415 - slow to import

    return {number: Search(rule, secret) for number, rule in enumerate(key.rules) if not rule.is_exact}
