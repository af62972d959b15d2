"""Finds the fields that name a thing: its copies agree on them, and different things do not."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from dataset_merge.errors import RunError
from dataset_merge.inspection.columns import NORMALISERS_FOR, Column, Role
from dataset_merge.inspection.evidence import Evidence, RowPair, Verdict
from dataset_merge.inspection.spellings import may_be_spelt_twice
from dataset_merge.rows.normalisers import UNMATCHABLE, Normaliser, normaliser, parsers_for

_MERIT = {Role.ID: 0.8, Role.LINK: 0.9, Role.EMAIL: 0.8, Role.PHONE: 0.6, Role.TEXT: 0.55, Role.MEDIA: 0.3}
_MERIT_OF_TWO_FIELDS = 0.5
_GOOD = 0.5
_POOR = 0.15
_SINGLES_MAX = 16
_PARTS_MAX = 7


@dataclass
class Candidate:
    fields: tuple[str, ...]
    normalize: tuple[Normaliser, ...]
    keys: Sequence[Hashable]
    merit: float
    """How good a key this kind of column usually is, before its rows are looked at."""
    verdicts: dict[RowPair, Verdict]

    @property
    def duplicates(self) -> int:
        """Counts the rows of the sample that this key would remove."""
        return len(self.keys) - self.keys.count(None) - len(set(self.keys) - {None})

    def score(self, copies: list[RowPair]) -> float:
        """`copies` are the pairs of rows that some candidate has shown to be one thing."""
        keys = self.keys
        verdicts = Counter(self.verdicts.values())
        filled = 1 - keys.count(None) / len(keys)
        repeated = self.duplicates / len(keys)
        wrong = verdicts[Verdict.DIFFERENT] / (verdicts.total() + 1)
        unexplained = repeated * verdicts[Verdict.UNCLEAR] / (verdicts.total() + 1)
        doubt = 0.4 if self.merit >= _MERIT[Role.LINK] else 1  # a link or an ID may well repeat in every scrape
        missed = sum(keys[one] != keys[other] for one, other in copies) / (len(copies) + 1)
        return self.merit * filled * (1 - wrong) ** 2 * (1 - doubt * unexplained**2) * (1 - 0.85 * missed)


def likely_keys(columns: Sequence[Column]) -> list[Candidate]:
    """Gives the best key first. Two fields are tried together only when no single field will do."""
    evidence = Evidence(columns)
    varied = [column for column in columns if len(column.counts) > 1]
    singles = sorted(
        (column for column in varied if column.role in _MERIT), key=lambda column: -_merit(column) * len(column.counts)
    )
    candidates = [_one_field_key(column, evidence) for column in singles[:_SINGLES_MAX]]
    copies = _copies_by_path(columns, evidence)
    if not (ranked := _ranked(candidates, copies)) or ranked[0][0] < _GOOD:
        ranked = _ranked([*candidates, *_two_field_keys(varied, evidence)], copies)
    return [candidate for score, candidate in ranked if score > max(_POOR, ranked[0][0] / 3)]


def _normalised(keys: Sequence[str | None], names: Sequence[Normaliser], region: str | None = None) -> list[str | None]:
    """Leaves the keys as they are if a normaliser refuses them."""
    normalise = normaliser(names, parsers_for(region, '.')) or str
    try:
        normal = {key: normalise(key) for key in set(keys) if key is not None}
    except RunError:
        return list(keys)
    return [None if key is None or normal[key] is UNMATCHABLE else normal[key] for key in keys]


def _copies_by_path(columns: Sequence[Column], evidence: Evidence) -> set[RowPair]:
    """Finds copies by their links without the query, which may be new in each scrape in ways no normaliser knows."""
    copies: set[RowPair] = set()
    for column in (column for column in columns if column.role is Role.LINK):
        verdicts = evidence.verdicts_on([column.name], [key and key.partition('?')[0] for key in column.keys])
        copies.update(pair for pair, verdict in verdicts.items() if verdict is Verdict.SAME)
    return copies


def _ranked(candidates: list[Candidate], known: set[RowPair]) -> list[tuple[float, Candidate]]:
    shown = (
        pair for candidate in candidates for pair, verdict in candidate.verdicts.items() if verdict is Verdict.SAME
    )
    copies = list(known.union(shown))
    return sorted(((candidate.score(copies), candidate) for candidate in candidates), key=lambda scored: -scored[0])


def _merit(column: Column) -> float:
    named = 0.15 * column.is_named_as_an_id + 0.04 * column.is_plainly_named - 0.1 * column.name.count('.')
    return _MERIT[column.role] + named - 0.2 * (column.kind == 'number' and not column.is_named_as_an_id)


def _one_field_key(column: Column, evidence: Evidence) -> Candidate:
    """Adds each normaliser that finds more duplicates without making the key much worse."""
    best = Candidate((column.name,), (), column.keys, _merit(column), evidence.verdicts_on([column.name], column.keys))
    if may_be_spelt_twice(column.keys):
        for name in NORMALISERS_FOR[column.role]:
            names = (*best.normalize, name)
            if len(set(keys := _normalised(column.keys, names))) < len(set(best.keys)):
                further = Candidate(best.fields, names, keys, best.merit, evidence.verdicts_on(best.fields, keys))
                best = (
                    further if further.score([]) > 0.8 * best.score([]) else best
                )  # a much lower score shows false matches
    return best


def _two_field_keys(columns: Sequence[Column], evidence: Evidence) -> Iterator[Candidate]:
    """Yields keys such as a name and an address, or a ticker and a day."""
    parts = [column for column in columns if column.role in (Role.ID, Role.LINK, Role.EMAIL, Role.TEXT, Role.DATE)]
    parts.sort(key=lambda column: not (column.names_a_variant or column.role is Role.LINK))
    parts = [part for part in parts if 2 * len(part.filled) > len(part.values)][:_PARTS_MAX]
    for place, (one, other) in enumerate(combinations(parts, 2)):
        keys = [pair if any(pair) else None for pair in zip(one.keys, other.keys, strict=True)]
        if len(set(keys)) > max(len(set(one.keys)), len(set(other.keys))):
            fields = (other.name, one.name) if one.names_a_variant else (one.name, other.name)
            yield Candidate(fields, (), keys, _MERIT_OF_TWO_FIELDS - place / 1000, evidence.verdicts_on(fields, keys))
