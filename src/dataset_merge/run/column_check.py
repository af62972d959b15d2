"""Finds the columns that users named and no row has, before anything is written.

The check works on an outline: the rows read, with each step's edits but with no row left out. A day with nothing new is
therefore no error.
"""

from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

from dataset_merge.errors import RunError
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.survey import FIRST_LOOK_ROWS, Survey
from dataset_merge.sources.reader import Reader
from dataset_merge.sources.wanted import MAIN
from dataset_merge.steps.step import Batches, Need, Step, Strictness, Trait
from dataset_merge.steps.work import Counts, Work

_ROWS_TO_BE_SURE = 2
_SOURCES_LOOKED_AT = 10


class ColumnCheck:
    def __init__(self, steps: Sequence[Step], work: Work) -> None:
        """The check covers the steps up to the first function, as nothing is known of what a function returns."""
        self._work, self._steps = replace(work, is_outline=True, counts=Counts()), list[Step]()
        self._surveys: list[tuple[int, Need, Survey]] = []
        for number, step in enumerate(steps):
            for need in step.needs:
                names = [
                    name for name in dict.fromkeys(need.names) if not any(it.adds_as_a_note(name) for it in self._steps)
                ]
                self._surveys.append((number, need._replace(names=names), Survey(names)))
            if Trait.IMPURE in step.traits and not step.notes:
                break
            self._steps.append(step)

    @property
    def is_settled(self) -> bool:
        return not self._unsettled()

    def look_at(self, batch: Batch, first_step: int = 0) -> None:
        """Surveys the batch in growing pieces, because the first few rows usually show every column."""
        start, size = 0, FIRST_LOOK_ROWS
        while start < len(batch) and (waiting := self._unsettled()):
            piece, start, size = batch.part(start, start + size), start + size, 4 * size
            for number in range(first_step, max(number for number, _ in waiting) + 1):
                for survey in (survey for at, survey in waiting if at == number):
                    survey.look_at(piece.lines())
                if any(at > number for at, _ in waiting):
                    piece = self._steps[number].outline(piece, self._work)

    async def read(self, main: Batches, sample: Batch | None = None) -> None:
        """Reads rows until the check is settled, and then judges it.

        The other datasets take turns with the main rows, because whichever has a column usually shows it at once.
        """
        self.look_at(sample or Batch([]))
        for _, _, survey in self._surveys:
            survey.rows = 0  # the sample's rows are read again below
        others = [
            (at + 1, self._work.read_input(name)) for at, step in enumerate(self._steps) for name in step.input_names
        ]
        async with AsyncExitStack() as stack:
            streams = {(at, await stack.enter_async_context(aclosing(rows))): None for at, rows in [(0, main), *others]}
            have_rows = {0} if sample else set()
            while streams and not self.is_settled:
                at, rows = stream = next(iter(streams))
                del streams[stream]
                if (batch := await anext(rows, None)) is not None:
                    streams[stream] = None
                    have_rows.update([at] * bool(batch))
                    self.look_at(self._steps[at - 1].outline_of_input(batch) if at else batch, at)
        first_empty = min(
            {0, *(at for at, _ in others if self._steps[at - 1].name == 'join')} - have_rows,
            default=len(self._steps) + 1,
        )
        # Nothing is known of an empty dataset's columns, so the steps that follow it are not judged.
        self._surveys = [each for each in self._surveys if each[0] < first_empty]
        self.judge()

    def judge(self) -> None:
        for _, need, survey in self._surveys:
            judge(need, survey, self._work)

    def _unsettled(self) -> list[tuple[int, Survey]]:
        """The surveys that still lack a column. An optional one is sought further only if it looks misspelt."""
        return [
            (number, survey)
            for number, need, survey in self._surveys
            if survey.absent
            and (
                need.strictness is not Strictness.OPTIONAL
                or survey.rows < FIRST_LOOK_ROWS
                or survey.misspelt(need.names)
            )
        ]


def outline_of(rows: list[bytes], steps: Sequence[Step], work: Work) -> list[bytes]:
    """Gives the rows with the columns that the steps would give them, or no rows if that cannot be known."""
    batch, outlining = Batch(rows), replace(work, is_outline=True, counts=Counts())
    for step in steps:
        if step.input_names or Trait.CLOSES in step.traits or (Trait.IMPURE in step.traits and not step.notes):
            return []
        batch = step.outline(batch, outlining)
    return batch.lines()


def judge(need: Need, survey: Survey, work: Work) -> None:
    if not survey.rows:
        return
    has_none = survey.absent and set(survey.absent) == set(need.names)
    if has_none and need.strictness is not Strictness.OPTIONAL and (inside := survey.wrapping_list()):
        raise survey.error(survey.absent, f'the source, which is one object with the rows inside "{inside}"')
    none_found = has_none and survey.rows >= _ROWS_TO_BE_SURE
    is_certain = need.strictness is Strictness.ALL or (need.strictness is Strictness.KEY and none_found)
    if wrong := survey.absent if is_certain else survey.misspelt(need.names):
        raise survey.error(wrong, need.setting)
    for name in survey.absent if need.strictness is not Strictness.OPTIONAL else ():
        work.absent[name] = survey.describe(name)
        work.warn(f'No row has the field "{name}", so it played no part in {need.setting}.')


def warn_of_absent_columns(check: ColumnCheck, work: Work) -> None:
    """Only warns, because with a function that works on pages, rows are delivered before all have been seen."""
    try:
        check.judge()
    except RunError as error:
        work.warn(f'{error.code}: {error.message}')


async def first_rows_first(reader: Reader, stop: int | None) -> Batches:
    """Gives all the rows, but reads ahead only once the caller has asked for more than the first few."""
    for start, end in ((0, min(stop or FIRST_LOOK_ROWS, FIRST_LOOK_ROWS)), (FIRST_LOOK_ROWS, stop)):
        async with aclosing(reader.batches(start=start, stop=end, purpose='Checking the fields')) as batches:
            async for batch in batches:
                yield batch


async def check_fields_to_load(reader: Reader, names: Sequence[str], sample: list[bytes], work: Work) -> None:
    survey = Survey(list(names))
    survey.look_at(sample)
    survey.rows = 0
    async with aclosing(first_rows_first(reader, None)) as batches:
        while survey.absent and (batch := await anext(batches, None)):
            survey.look_at(batch.lines())
    start, rows = 0, survey.rows
    for source in list(reader.plan.group(MAIN).values())[: _SOURCES_LOOKED_AT if survey.absent else 0]:
        stop = start + min(source.size, FIRST_LOOK_ROWS)
        async for batch in reader.batches(start=start, stop=stop, purpose='Checking the fields', as_stored=True):
            survey.look_at(batch.lines())  # for the names of the columns that were not loaded
        start += source.size
    survey.rows = rows and max(rows, _ROWS_TO_BE_SURE)
    judge(Need(names, '"fieldsToLoad"', Strictness.KEY), survey, work)
