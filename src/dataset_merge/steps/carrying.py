"""The last step of an upsert: after the run's rows, it gives those of the present list that they do not replace."""

from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.content import RoundTrip, content_identities, flat, flat_rows
from dataset_merge.rows.keys import Identities, Key, KeyReader
from dataset_merge.rows.seen import Seen
from dataset_merge.rows.survey import FIRST_LOOK_ROWS, Survey
from dataset_merge.rows.values import is_spoilt_id
from dataset_merge.sinks.rules import DATASET_ROW_BYTES_MAX
from dataset_merge.sources.wanted import MASTER
from dataset_merge.steps.lists import Lists
from dataset_merge.steps.step import Batches, Rows, Step, Trait, Wanted
from dataset_merge.steps.watching import CHANGE_FIELD, removals_in
from dataset_merge.steps.work import Counts, Work
from dataset_merge.wording import counted


@dataclass(frozen=True)
class Carry(Step):
    NAME = 'carry'
    TRAITS = Trait.CLOSES | Trait.HAS_STATE

    key: Key
    lists: Lists | None

    @property
    def reads(self) -> Wanted:
        return None

    async def run(self, rows: Rows, work: Work) -> Batches:
        identities, written = _Identities(self.key, work), Seen(work.door.machine)
        key_columns = [name for name in self.key.columns if name not in work.absent]
        await _check_the_list(Survey(key_columns.copy()), work)
        survey = Survey(key_columns.copy())
        async for batch in _with_old_values(rows, self.key, identities, work):
            survey.look_at(batch.lines() if survey.absent else ())
            written.add(list(compress(identities.of(batch), _will_be_written(batch, work))))
            yield batch
        # Without a function, a single row that lacks the key may just be a failed scrape.
        if survey.absent and survey.rows > (0 if work.worker else 1):
            raise survey.error(survey.absent, 'that the rows still have their key when they are written')
        if not work.plan.size(MASTER) or work.delivery.is_preview:
            return
        excluded, updated = await self._excluded(identities, work), Seen(work.door.machine)
        async for batch in work.read(MASTER):
            found = identities.of(batch)
            is_replaced, is_excluded = written.holds(found), excluded.holds(found)
            work.counts.add_to('updated', sum(updated.add(list(compress(found, is_replaced)))))
            carried = Batch(batch.form)
            carried.keep([not (one or other) for one, other in zip(is_replaced, is_excluded, strict=True)])
            work.counts.add_to('removed', len(batch) - len(carried) - sum(is_replaced))
            work.counts.added += len(carried)
            carried.is_free = True  # they are charged as carried rows, not as delivered ones
            yield carried

    def totals(self, counts: Counts) -> dict[str, int]:
        updated = counts.details.get('updated', 0)
        return {'added': counts.rows_in - updated, 'updated': updated, 'carried': counts.added}

    def describe(self, counts: Counts, work: Work, usual: str) -> str:
        totals = ', '.join(f'{count:,} {name}' for name, count in self.totals(counts).items())
        removed = counts.details.get('removed')
        return f'{usual} In the list: {totals}' + (
            f', and {counted(removed, "excluded row")} taken out.' if removed else '.'
        )

    async def _excluded(self, identities: '_Identities', work: Work) -> Seen:
        """Gives the keys to take out of the master list. If it is also a list to leave out, that removes none."""
        excluded = Seen(work.door.machine)
        if self.lists:
            async for batch in self.lists.rows(self.key, work):
                if batch.place and not work.plan.sources[batch.place.source].is_own_output:
                    excluded.add(identities.by_key(batch))
        return excluded


class _Identities:
    """A row must have the same identity before it is written to the list and after it is read from there."""

    def __init__(self, key: Key, work: Work) -> None:
        self._key, self._secret = replace(key, ignored=(*key.ignored, CHANGE_FIELD)), work.plan.secret
        self._reader = KeyReader(self._key, self._secret)
        self._round_trip = work.door.output.round_trip if work.door.output else None

    def of(self, batch: Batch) -> Identities:
        """Gives each row's identity. A row with no key is known by its whole content."""
        identities = self.by_key(batch)
        if keyless := [index for index, identity in enumerate(identities) if not identity]:
            contents = content_identities(batch.take(keyless), self._key.ignored, self._secret + 1, self._round_trip)
            for index, identity in zip(keyless, contents, strict=True):
                identities[index] = identity
        return identities

    def by_key(self, batch: Batch) -> Identities:
        if not self._round_trip:
            return self._reader.read(batch).by_rule[0]
        if self._key.is_whole_row:
            rows = flat_rows(batch, self._key.ignored, self._round_trip)
            return self._reader.read(Batch(codec.dump_rows(rows))).by_rule[0]
        names = self._key.columns
        columns = [self._keys_round_trip(values, self._round_trip) for values in batch.columns(names)]
        return self._reader.of_columns(dict(zip(names, columns, strict=True))).by_rule[0]

    def _keys_round_trip(self, values: list[Any], round_trip: RoundTrip) -> list[Any]:
        """Gives key values as they will read back from the file.

        A rounded ID stays as it is, so that it never replaces another row that was rounded alike.
        """
        kept = (it if type(it) is float and is_spoilt_id(it) else round_trip(it) for it in values)
        return [flat(it, round_trip) if type(it) in (dict, list) else it for it in kept]


async def _with_old_values(rows: Rows, key: Key, identities: _Identities, work: Work) -> Batches:
    """Gives each removal the list's old values. `changes` reports only its key, which would wipe them out."""
    old_rows = None
    async for batch in rows:
        if work.plan.size(MASTER) and any(is_removal := removals_in(batch, key)):
            from dataset_merge.steps.old_rows import OldRows  # noqa: PLC0415 - it needs numpy

            old_rows = old_rows or await OldRows.read(identities.of, work)
            for piece in old_rows.in_place_of(batch, is_removal):
                yield piece
        else:
            yield batch


def _will_be_written(batch: Batch, work: Work) -> list[bool]:
    """A row that is too large for a dataset must not take the place of its older copy."""
    return [True] * len(batch) if work.door.output else [len(line) <= DATASET_ROW_BYTES_MAX for line in batch.lines()]


async def _check_the_list(survey: Survey, work: Work) -> None:
    """Raises if the list lacks the key, as all its rows would then be carried beside their newer copies."""
    for start, stop in ((0, FIRST_LOOK_ROWS), (FIRST_LOOK_ROWS, None)):
        async with aclosing(work.read(MASTER, None, start, stop)) as batches:
            while survey.absent and (batch := await anext(batches, None)) is not None:
                survey.look_at(batch.lines())
    if survey.absent and survey.rows:
        raise survey.error(survey.absent, 'the list to be updated, which must have the fields that identify a row')
