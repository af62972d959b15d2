"""The one rule for a column that a user named and a source lacks.

Each source of two or more rows is judged by itself. An absent column stops the run when another nearly spells it, when
none of an input's names exists anywhere, or when its lack would cost rows or let an excluded row through. Otherwise it
is a warning, so that a failed scrape stops nothing.
"""

from collections.abc import AsyncGenerator, AsyncIterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dataset_merge.contract.counts import Counts, Notices
from dataset_merge.contract.footprint import Footprint, Need, OtherDatasets, Trait, Use
from dataset_merge.errors import Code, RunError
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key
from dataset_merge.rows.survey import FIRST_LOOK_ROWS, Survey
from dataset_merge.sources.plan import A_SHEET, split_by_extent
from dataset_merge.sources.reader import Reader
from dataset_merge.wording import listed

READING = -1
"""Stands for the reading of the rows where the number of a step is wanted."""
ROWS_TO_JUDGE_BY = 2
FROM_A_FUNCTION = "the function's result"

_SAVED = 'absentColumns'
_DECIDE = (Use.DECIDING, Use.GROUPING, Use.KEY)
_MAY_BE_NOWHERE = (Use.WATCHED, Use.OPTIONAL, Use.REPORTED)
_KEYS = (Use.KEY, Use.WRITTEN_KEY)


class Declared(Protocol):
    """What the rule needs to know of a step."""

    @property
    def label(self) -> str: ...

    @property
    def traits(self) -> Trait: ...

    @property
    def footprint(self) -> Footprint: ...

    @property
    def other_datasets(self) -> OtherDatasets | None: ...


@dataclass
class SourceSurvey(Survey):
    """What one source has shown of the columns that one step names."""

    rows_looked_at: int = 0
    costly: list[str] = field(default_factory=list)
    """The absent columns for whose lack rows would be deleted or merged."""


class Absences:
    def __init__(
        self, steps: Sequence[Declared], fields_to_load: Sequence[str], reader: Reader, counts: Counts, notices: Notices
    ) -> None:
        """What is known is kept in `counts`, so that a resumed run knows it too."""
        self._steps = steps
        self._extents = reader.extents
        self._counts = counts
        self._warn = notices.warn
        self._numbers = {id(step): number for number, step in enumerate(steps)}
        self._needs = {READING: [Need(fields_to_load, '"fieldsToLoad"', Use.KEPT)]}
        for number, step in enumerate(steps):
            self._needs[number] = [_without_notes(need, steps[:number]) for need in step.footprint.needs]
        self._surveys: dict[int, dict[str, SourceSurvey]] = {number: {} for number in self._needs}
        """For each step, the survey of each source by its label."""
        self._judged: set[int] = set()
        self._judged_by_the_key: set[int] = set()
        self._lists: dict[str, Survey] = {}
        self._listed_key: Key | None = None
        self._key_is_made_from: list[str] = []

    def names_at(self, number: int) -> list[str]:
        return list(dict.fromkeys(name for need in self._needs[number] for name in need.names))

    def survey(self, number: int, label: str) -> SourceSurvey:
        if label not in self._surveys[number]:
            self._surveys[number][label] = SourceSurvey(self.names_at(number))
        return self._surveys[number][label]

    def surveys(self, number: int) -> dict[str, SourceSurvey]:
        return self._surveys[number]

    def is_unsettled(self, number: int, label: str) -> bool:
        """Whether more of this source's rows are worth a look. An optional column is soon given up on."""
        survey = self.survey(number, label)
        return any(
            need.use is not Use.OPTIONAL
            or survey.rows_looked_at < FIRST_LOOK_ROWS
            or survey.nearly_spelt(name, need.names)
            for need in self._needs[number]
            for name in need.names
            if name in survey.absent
        )

    def judge(self, numbers: Sequence[int]) -> None:
        """Raises or warns, once every source has been surveyed for these steps."""
        self._judged.update(numbers)
        self._save()
        for number in numbers:
            for need in self._needs[number]:
                self._judge(number, need)
        self._judge_the_lists()
        for number in numbers:
            for need in self._needs[number]:
                self._warn_of(number, need)

    def judge_the_key(self, numbers: Sequence[int]) -> None:
        """Judges the key by the rows so far, as a function's pages are delivered before all have been seen."""
        self._save()
        for number in numbers:
            for need in self._needs[number]:
                if need.use in _KEYS and self._rows_at(number) >= ROWS_TO_JUDGE_BY:
                    self._judged_by_the_key.add(number)
                    self._judge(number, need)
        self._judge_the_lists()

    def can_cost_rows(self, step: Declared) -> bool:
        """Whether some source lacks a column by which this step deletes or merges rows."""
        return any(self._deciding_surveys(step))

    def note_loss(
        self, step: Declared, batch: Batch, lost: Sequence[int], *, only_together: Sequence[str] = ()
    ) -> None:
        """Takes the indexes of rows that a step deletes or merges, and raises if their source lacks its columns.

        The columns in `only_together` count only where all of them are absent.
        """
        labels = self._labels_of(batch.take(lost))
        for number, label, survey, absent in self._deciding_surveys(step):
            spared = () if set(only_together) <= set(survey.absent) else only_together
            costly = [name for name in absent if name not in spared]
            if label in labels and costly:
                survey.costly = list(dict.fromkeys([*survey.costly, *costly]))
                self._save()
                for need in self._needs[number]:
                    if number in self._judged or (need.use is Use.KEY and number in self._judged_by_the_key):
                        self._judge(number, need)

    def key_fields_nowhere(self) -> list[str]:
        """The parts of the run's key that no source has."""
        for number, need in self._key_needs():
            return self._nowhere(number, need)
        return []

    def source_lacking_the_key(self) -> str | None:
        """The label of a source that lacks a part of the key that another source has."""
        for number, need in self._key_needs():
            for label, survey in self._judged_sources(number):
                if set(survey.absent).intersection(need.names).difference(self._nowhere(number, need)):
                    return label
        return None

    def take_lists(self, key: Key, lists: dict[str, Survey], made_from: list[str]) -> None:
        """Takes a survey of the key's columns in each list of rows to leave out, and raises if one cannot work.

        If steps make the key, `made_from` has the columns that they read, which are the ones that a message names.
        """
        self._listed_key = key
        self._lists = lists
        self._key_is_made_from = made_from
        self._judge_the_lists()

    async def requiring(self, batches: AsyncIterable[Batch], group: str, need: Need) -> AsyncGenerator[Batch]:
        """Passes on the rows of another dataset that is useless without these columns, and raises if it lacks one."""
        surveys: dict[str, Survey] = {}
        async for batch in batches:
            for extent, rows in split_by_extent(batch, self._extents(group)):
                surveys.setdefault(extent.label if extent else '', Survey(list(need.names))).look_at(rows)
            yield batch
        for label, survey in surveys.items():
            if survey.absent and (survey.rows >= ROWS_TO_JUDGE_BY or all(each.absent for each in surveys.values())):
                raise _not_found(label, survey, survey.absent, f'Check {need.setting}.')

    def restore(self) -> None:
        saved = self._counts.details.get(_SAVED, {})
        self._judged.update(saved.get('judged', ()))
        for number, label, rows, absent, costly in saved.get('surveys', ()):
            self._surveys[number][label] = SourceSurvey(absent, rows, costly=costly)

    def _save(self) -> None:
        self._counts.details[_SAVED] = {
            'judged': sorted(self._judged),
            'surveys': [
                [number, label, survey.rows, survey.absent, survey.costly]
                for number, surveys in self._surveys.items()
                for label, survey in surveys.items()
                if self.names_at(number)
            ],
        }

    def _judge(self, number: int, need: Need) -> None:
        if need.use is Use.REPORTED:
            return
        nowhere = self._nowhere(number, need)
        has_none = len(nowhere) == len(need.names) and need.use not in _MAY_BE_NOWHERE
        for label, survey in self._surveys[number].items():
            absent = [name for name in need.names if name in survey.absent]
            if not (absent and survey.rows):
                continue
            judged = absent if survey.rows >= ROWS_TO_JUDGE_BY else nowhere
            if misspelt := [name for name in judged if survey.nearly_spelt(name, self.names_at(number))]:
                raise self._error(number, need, label, misspelt)
            if has_none and self._judged_absent(number, need, survey):
                raise self._error(number, need, label, absent)
            if need.use is Use.WRITTEN_KEY and (dropped := sorted(set(nowhere).difference(self.key_fields_nowhere()))):
                raise self._error(number, need, label, dropped)
            if costly := [name for name in absent if name in survey.costly]:
                raise self._error(number, need, label, costly, 'Rows would be deleted or merged for lack of it. ')

    def _judge_the_lists(self) -> None:
        """Each list must share with each source all the fields of the key, or those of one of its rules."""
        key = self._listed_key
        for number, need in self._key_needs():
            if key and key.columns and number in self._judged | self._judged_by_the_key:
                for list_label, its_list in self._lists.items():
                    self._judge_a_list(number, need, key, list_label, its_list)

    def _judge_a_list(self, number: int, need: Need, key: Key, list_label: str, its_list: Survey) -> None:
        # A field that neither the rows nor the list have is equally blank in both, and so stops no match.
        blank_on_both_sides = set(self._nowhere(number, need)).intersection(its_list.absent)
        fields = set(key.columns) - blank_on_both_sides or set(key.columns)
        ways_to_match = [set(rule.names) for rule in key.rules] or [fields]
        if all(names.intersection(its_list.absent) for names in ways_to_match):
            lacking = [name for name in its_list.absent if key.rules or name in fields]
            unknown = [name for name in self._key_is_made_from if name not in its_list.known]
            raise list_lacks(list_label, its_list, unknown or lacking)
        if misspelt := [name for name in its_list.absent if its_list.nearly_spelt(name, key.columns)]:
            raise list_lacks(list_label, its_list, misspelt)
        for label, survey in self._surveys[number].items():
            lacking = [name for name in key.columns if name in survey.absent and name not in its_list.absent]
            if survey.rows < ROWS_TO_JUDGE_BY:  # it may be a failed scrape, unless it only spells the key otherwise
                lacking = [name for name in lacking if survey.nearly_spelt(name, key.columns)]
            if all(names.intersection([*lacking, *its_list.absent]) for names in ways_to_match):
                raise self._error(number, need, label, lacking, 'A list could leave none of them out. ')

    def _warn_of(self, number: int, need: Need) -> None:
        if need.use not in (Use.OPTIONAL, Use.WRITTEN_KEY):
            nowhere = self._nowhere(number, need)
            for name in nowhere:
                hint = next(iter(self._surveys[number].values())).hint([name]) if need.use is Use.REPORTED else ''
                self._warn(f'No row has the field "{name}", which is named in {need.setting}.{hint}')
            for name in need.names:
                labels = [label for label, survey in self._judged_sources(number) if name in survey.absent]
                if labels and name not in nowhere:
                    more = f' or of {len(labels) - 1:,} more' if labels[1:] else ''
                    self._warn(f'No row of {labels[0]}{more} has the field "{name}", so it is blank in {need.setting}.')

    def _error(self, number: int, need: Need, label: str, names: list[str], consequence: str = '') -> RunError:
        survey = self._surveys[number][label]
        if need.use is Use.WRITTEN_KEY:
            return _not_found(label, survey, names, f'Check {need.setting}.')
        for earlier in reversed(range(number)):  # a computed column is absent because what it is made from is
            earlier_survey = self._surveys[earlier].get(label)
            if earlier_survey and earlier_survey.absent and any(map(self._steps[earlier].footprint.creates, names)):
                survey = earlier_survey
                names = earlier_survey.absent
        for choosing in self._steps[: max(number, 0)] if survey is self._surveys[number][label] else ():
            if all(map(choosing.footprint.removes, names)) and not any(map(choosing.footprint.creates, names)):
                advice = f'"{choosing.label}" comes before {need.setting}, and does not keep it. Keep it there.'
                return _not_found(label, survey, names, advice)
        for later in self._steps[number + 1 :]:
            if any(map(later.footprint.creates, names)):
                advice = (
                    f'"{later.label}" makes it only after {need.setting}. Use it in "query", or later in a pipeline.'
                )
                return _not_found(label, survey, names, advice)
        other_name = survey.nearly_spelt(names[0], ()) or 'its name'
        advice = (
            f'{consequence}Check {need.setting}. If this source has the column under another name, give that in '
            f'"renameColumns", such as {{"{other_name}": "{names[0]}"}}.'
        )
        if any(later.other_datasets for later in self._steps[number + 1 :]):
            advice += ' A column of another dataset can be used only after its join or union, as in "query".'
        return _not_found(label, survey, names, advice)

    def _deciding_surveys(self, step: Declared) -> Iterator[tuple[int, str, SourceSurvey, list[str]]]:
        """Gives the surveys that lack a column by which this step chooses rows, with those columns.

        A step that goes by earlier rows, as a limit does, also chooses by the columns that put them in order.
        """
        own = self._numbers.get(id(step))
        if own is None or not any(need.use in _DECIDE for need in self._needs[own]):
            return
        deciding = [(own, need) for need in self._needs[own] if need.use in _DECIDE]
        earlier = [(number, need) for number in range(READING, own) for need in self._needs[number]]
        if Trait.HAS_STATE in step.traits:
            deciding += [(number, need) for number, need in earlier if need.use is Use.ORDERING]
        if any(need.use is Use.WHOLE_ROW for need in self._needs[own]):
            deciding += [(number, need) for number, need in earlier if need.use is Use.KEPT]
        for number, need in deciding:
            for label, survey in self._surveys[number].items():
                if absent := self._judged_absent(number, need, survey):
                    yield number, label, survey, absent

    def _judged_absent(self, number: int, need: Need, survey: Survey) -> list[str]:
        """A single row may be a failed scrape, so it is judged only together with the other sources' rows."""
        absent = [name for name in need.names if name in survey.absent]
        if not absent or survey.rows >= ROWS_TO_JUDGE_BY:
            return absent
        is_the_only_row = need.use in _KEYS and self._rows_at(number) < ROWS_TO_JUDGE_BY
        return [] if is_the_only_row else self._nowhere(number, need)

    def _labels_of(self, batch: Batch) -> set[str]:
        """The sources that these rows may come from. A row with no origin may be from any but the main ones."""
        extents = self._extents()
        found = [extent for extent, _ in split_by_extent(batch, extents)]
        labels = {extent.label for extent in found if extent}
        if None in found:
            surveyed = {label for surveys in self._surveys.values() for label in surveys}
            labels |= surveyed.difference(extent.label for extent in extents)
        return labels

    def _judged_sources(self, number: int) -> list[tuple[str, SourceSurvey]]:
        return [(label, survey) for label, survey in self._surveys[number].items() if survey.rows >= ROWS_TO_JUDGE_BY]

    def _rows_at(self, number: int) -> int:
        return sum(survey.rows for survey in self._surveys[number].values())

    def _nowhere(self, number: int, need: Need) -> list[str]:
        if not self._rows_at(number):
            return []
        surveys = self._surveys[number].values()
        return [name for name in need.names if all(name in survey.absent for survey in surveys)]

    def _key_needs(self) -> Iterator[tuple[int, Need]]:
        return ((number, need) for number, needs in self._needs.items() for need in needs if need.use is Use.KEY)


def list_lacks(label: str, survey: Survey, names: Sequence[str], *, is_blank: bool = False) -> RunError:
    problem = 'has no value in' if is_blank else 'lacks'
    sheets = ' If that sheet is no part of the list, name the "sheets" that are in "fileOptions" for that file.'
    return RunError(
        Code.FIELD_NOT_FOUND,
        f'The list in {label} {problem} {listed(names)}, so it could not leave those rows out. Its columns are '
        f'{survey.columns(names) or "none"}. Name the right one in "filterFieldNames", such as '
        f'{{"{names[0]}": "Its Name"}}, or in "renameColumns".{sheets if label.startswith(A_SHEET) else ""}',
    )


def _not_found(label: str, survey: Survey, names: Sequence[str], advice: str) -> RunError:
    return RunError(
        Code.FIELD_NOT_FOUND, f'No row of {label} has the field {listed(names)}.{survey.hint(names)} {advice}'
    )


def _without_notes(need: Need, earlier: Sequence[Declared]) -> Need:
    """A note such as `_change` is there whenever its step has run, though no outline shows it."""
    names = dict.fromkeys(need.names)
    return need._replace(names=[name for name in names if not any(step.footprint.is_a_note(name) for step in earlier)])
