"""A run's use of its memory: asking what earlier runs delivered, and adding rows as they are delivered."""

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing
from typing import NamedTuple

import msgspec
from isal import isal_zlib
from msgspec.structs import replace

from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.memory.baselines import SEGMENT_BYTES, BaselineMemory, LoadedBaselines
from dataset_merge.memory.identities import IdentityMemory, OlderSpelling, Question, packed_identities
from dataset_merge.memory.pending import Pending
from dataset_merge.memory.settings import MemorySettings
from dataset_merge.memory.store import MemoryStore
from dataset_merge.memory.unfinished import leave_a_note, remember_for_dead_runs, take_back_own_notes
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.content import content_identities
from dataset_merge.rows.keys import WHOLE_ROW, Key, KeyReader, Keys
from dataset_merge.sinks.journal import digest
from dataset_merge.sinks.ledger import OUTPUT, Ledger
from dataset_merge.sinks.state import Blob
from dataset_merge.sources.plan import Plan
from dataset_merge.sources.references import parse_reference
from dataset_merge.spill.scratch import Scratch

_SECS_IN_A_DAY = 86_400
_WORKING_COPIES = 4


Respell = Callable[[Batch], Batch]


class Spelling(NamedTuple):
    generation: int
    """The last generation of segments that may hold keys in this spelling."""
    reader: KeyReader
    changes: tuple[Respell, ...]

    def rows(self, batch: Batch) -> Batch:
        """The rows as they then came to the key."""
        for change in self.changes:
            batch = change(batch)
        return batch


OlderSpellings = Callable[[MemoryStore], Iterable[Spelling]]


class Remembering:
    """An entry is what the memory is to learn of one row. It travels with the row until that is delivered."""

    def __init__(self, settings: MemorySettings, door: Door, plan: Plan, ledger: Ledger, scratch: Scratch) -> None:
        self._settings = settings
        self._door = door
        self._ledger = ledger
        self.follows_rows = settings.follows_rows
        self.can_be_read_from_the_output = settings.can_be_read_from_the_output
        self.forgets = bool(settings.forget_after_days)
        self._store = MemoryStore(door.storage, settings.name, settings.definition, digest(plan.secret)[:8])
        self._began = plan.made_at.timestamp()
        self._scratch = scratch
        self._older: list[Spelling] = []
        self._baselines: LoadedBaselines | None = None
        self._stored_as: dict[bytes, bytes] = {}
        """Baselines keep the identity that they were first stored under."""
        self._taken_by: dict[bytes, bytes] = {}
        """For a baseline that was found under an older spelling, today's identity of its row."""
        self._staged: list[Blob] = []
        self._noted: list[bytes] = []
        self._noted_bytes = 0
        self._has_left_a_note = False

    @property
    def secret(self) -> int:
        """The seed of the hash, with which every identity of this memory must be made."""
        return self._store.secret

    async def open(self, older_spellings: OlderSpellings) -> None:
        reference = parse_reference(self._store.name)
        ledger = self._ledger
        may_write = self._settings.may_write
        is_forgetting = self._settings.is_forgetting
        days = self._settings.forget_after_days
        shared = self._settings.shared
        await self._store.open(shared.stores, shared.new_store, of_any_job=is_forgetting)
        has_rows_to_forget = self._store.exists or self._store.notes
        if (is_forgetting and not has_rows_to_forget) or not (reference.is_a_name_alone or self._store.is_found):
            raise RunError(Code.SOURCE_NOT_FOUND, f'There is no memory "{self._store.name}". Check "memoryName".')
        kind = BaselineMemory if self._store.holds_baselines else IdentityMemory
        forget_before = self._began - days * _SECS_IN_A_DAY if days else 0
        self._memory = kind(self._store, self._began, forget_before, self._scratch)
        if may_write and ledger.answers.memory_secret not in (None, self.secret):
            raise RunError(
                Code.STATE_MISMATCH,
                f'The memory "{self._store.name}" was replaced after this run began. Start a new run.',
            )
        key = self._settings.key
        self.keys = KeyReader(key, self.secret).read
        output = self._settings.output
        if may_write and (output or is_forgetting) and isinstance(self._memory, IdentityMemory):
            await remember_for_dead_runs(self._store, self._memory, self._identities_of, self._door, output)
        if ledger.answers.memory_secret is None:
            was_empty = self._store.is_empty and not ledger.answers.upgraded_from
            await ledger.keep(memory_secret=self.secret, memory_was_empty=was_empty)
        self._whole_rows = KeyReader(Key((WHOLE_ROW,), ignored=key.ignored, is_as_written=True), self.secret + 1)
        self._older = list(older_spellings(self._store))
        stored_fields = self._store.stored_definition.get('fields', ())
        self._newly_dropped = [name for name in stored_fields if name not in key.fields]
        if self._settings.waits_for_the_end:
            self._pending = Pending(self._remember, 0, self._scratch)
        else:
            settled = ledger.states[OUTPUT].settled if OUTPUT in ledger.states else 0
            self._pending = Pending(self._remember, settled, self._scratch)
            ledger.before_commit = self._pending.delivered if may_write else None
        if is_forgetting and self._store.holds_baselines:
            await self.baselines()

    def identities(self, batch: Batch, keys: Keys) -> list[bytes]:
        """For each row, what it is remembered by, end to end. A row with no key is known by its whole content."""
        packed = _with_keyless_rows(packed_identities(keys.by_rule), batch, keys, self._by_content)
        return self._as_stored(packed, batch, keys, self._baselines) if self._baselines else packed

    def are_present(self, stored_keys: Batch, keys: Keys) -> list[bool]:
        """Whether this run has met a row with each of these stored keys, as they are spelt today."""
        assert self._baselines  # noqa: S101
        return self._baselines.are_present(self.identities(stored_keys, keys)).tolist()  # type: ignore[no-any-return]

    async def recall(
        self,
        look_ahead: Callable[[Sequence[str] | None], AsyncGenerator[Batch]],
        read_keys: Callable[[Batch], Keys],
        *,
        is_staged: bool,
    ) -> bytes:
        """A byte for each row: 1 if it was delivered before. No bytes at all if the memory is empty.

        Unless the rows will be staged, the answer is, since the memory moves on and a resumed run must get the same.
        """
        assert isinstance(self._memory, IdentityMemory)  # noqa: S101
        journal = self._ledger.journal
        stored = self._ledger.answers.remembered
        answer = b''
        if stored:
            answer = isal_zlib.decompress(await journal.fetch(stored)) if stored.size else b''
            if journal.older and answer and len(answer) != sum([len(batch) async for batch in look_ahead(())]):
                raise RunError(Code.STATE_MISMATCH, 'Other rows would now be looked up in the memory.')
            return answer
        if not self._store.is_empty:
            older_columns = (name for spelling in self._older for name in spelling.reader.key.columns)
            columns = list(dict.fromkeys([*self._settings.key.columns, *older_columns]))
            by_key = await self._question(look_ahead, read_keys, columns or None)
            question = by_key or await self._question(look_ahead, read_keys, None) or Question()
            self._door.machine.check_memory(_WORKING_COPIES * question.size)
            answer = await question.answer(self._memory.unexpired())
        if not is_staged:
            await self._ledger.keep(
                remembered=await journal.stage(isal_zlib.compress(answer)) if answer else Blob.of(b'')
            )
        return answer

    async def knows(self, batch: Batch, keys: Keys) -> bytes:
        """As `recall`, for one page of rows. It keeps the memory loaded for the next page."""
        return await self._memory.knows(self._to_ask(batch, keys), self._as_spelt_before(batch))

    async def baselines(self) -> LoadedBaselines:
        assert isinstance(self._memory, BaselineMemory)  # noqa: S101
        loaded = await self._memory.load()
        self._baselines = loaded
        if self._older:
            for stored in loaded.keys():  # noqa: SIM118
                keys = Batch(list(map(codec.dumps, stored.values())))
                self._check_dropped_fields(keys)
                today = packed_identities(self.keys(keys).by_rule)
                self._stored_as |= {new: old for new, old in zip(today, stored, strict=True) if new and new != old}
        return loaded

    async def begin_counting(self) -> None:
        """Loads the empty memory of a first run, so that it counts the rows as they are added."""
        if not self._ledger.journal.resumed:
            await self.baselines()

    def in_every_spelling(self, batch: Batch) -> bytes:
        """All the rows' identities, end to end."""
        older = (identities for _, spelt in self._as_spelt_before(batch) for identities in spelt)
        return b''.join([*self._to_ask(batch, self.keys(batch)), *older])

    async def forget(self, identities: bytes) -> int:
        """Takes these identities out of the memory, and gives how many of them it held."""
        await self._door.turns.confirm()
        return await self._memory.forget(identities, may_write=self._settings.may_write)

    def identities_in(self, entry: bytes) -> list[bytes]:
        return self._memory.identities_in(entry)

    async def trace(
        self, batch: Batch, afresh: list[int], went_in: dict[bytes, Sequence[bytes]], warn: Callable[[str], None]
    ) -> None:
        """Finds entries for rows that a function built afresh. One with the key of an input row gets that row's.

        The others are remembered by their content, and left out if they have been delivered before.
        """
        rows = batch.take(afresh)
        entries = batch.tags.setdefault(Tag.ENTRIES, [None] * len(batch))
        keys = self.keys(rows)
        untraced = []
        for index, packed in zip(afresh, packed_identities(keys.by_rule), strict=True):
            entries[index] = next(filter(None, map(went_in.get, self.identities_in(packed))), None)
            if not entries[index]:
                untraced.append(index)
        if untraced and self._store.holds_baselines:
            warn(
                'A function made rows without the identifying fields, so the memory cannot tell which rows they '
                'report, and will find those new again. Keep the fields, as in ({ ...row, text }).'
            )
        rows = batch.take(untraced)
        is_new = [True] * len(batch)
        by_content = self._by_content(rows)
        answers = [await self._memory.knows(asked, ()) for asked in (by_content, self._by_exact_json(rows))]
        for index, identity, is_known in zip(untraced, by_content, map(max, *answers), strict=True):
            entries[index] = (self._memory.entry_for(identity),)
            is_new[index] = not is_known
        batch.keep(is_new)

    async def note(self, entries: list[bytes], *, last: bool = False) -> None:
        """Stores the entries of rows that are not delivered, but whose baseline or last sighting has changed."""
        if self._settings.may_write:
            self._noted += entries
        self._noted_bytes += sum(map(len, entries))
        if self._noted and (last or self._noted_bytes > SEGMENT_BYTES):
            noted = self._noted
            self._noted = []
            self._noted_bytes = 0
            await self._remember(noted)

    async def expect(self, first_row: int, batch: Batch) -> None:
        """Holds the batch's entries until its rows are delivered. Call it just before they are sent."""
        if self._settings.may_write and (due := batch.due_entries()):
            self._pending.expect(first_row, due)
            if self.can_be_read_from_the_output and not self._has_left_a_note:
                self._has_left_a_note = True
                await leave_a_note(self._store, self._ledger.states[OUTPUT])

    async def owe_nothing(self) -> None:
        """Call it once every row that has arrived is remembered, and no other can arrive."""
        if self._settings.may_write:
            await take_back_own_notes(self._store)

    async def added_by_others(self) -> bytes:
        """The identities that other runs have delivered since this one began."""
        return await self._memory.added_by_others()

    async def write_pending(self) -> None:
        """Remembers the last rows. For a master list they go to the journal, where any later process finds them."""
        if self._settings.may_write:
            await self._ledger.drain()
            await self._pending.delivered(self._ledger.delivered())
            if self._settings.waits_for_the_end:
                await self._ledger.keep(to_remember=tuple(self._staged))

    async def finish(self, warn: Callable[[str], None]) -> int:
        """Remembers what waits in the journal and tidies up. Gives how many identities the memory now holds."""
        if self._settings.may_write:
            for blob in self._ledger.answers.to_remember or ():
                await self._memory.remember(msgspec.msgpack.decode(await self._ledger.journal.fetch(blob)))
            self._ledger.answers = replace(self._ledger.answers, to_remember=None)
            await self.owe_nothing()
            try:
                await self._door.turns.confirm()
                await self._memory.compact()
            except RunError as error:
                warn(f'The memory is complete, but could not be tidied. {error.message}')
                await self._store.list_segments()  # the count needs this run's segments too
        return await self._memory.size(may_repeat=self._ledger.journal.resumed)

    async def _remember(self, entries: list[bytes]) -> None:
        if self._settings.waits_for_the_end:
            self._staged.append(await self._ledger.journal.stage(msgspec.msgpack.encode(entries)))
        else:
            await self._door.turns.confirm()
            await self._memory.remember(entries)

    def _identities_of(self, batch: Batch) -> list[bytes]:
        return self.identities(batch, self.keys(batch))

    async def _question(
        self,
        look_ahead: Callable[[Sequence[str] | None], AsyncGenerator[Batch]],
        read_keys: Callable[[Batch], Keys],
        columns: Sequence[str] | None,
    ) -> Question | None:
        """Gathers the rows' identities. Gives None if some row has no key, as its whole content is then needed."""
        question = Question()
        async with aclosing(look_ahead(columns)) as batches:
            async for batch in batches:
                keys = read_keys(batch)
                if columns and (keys.known_by_content or self._was_once_keyless(batch)):
                    return None
                question.add(self._to_ask(batch, keys), self._as_spelt_before(batch))
        return question

    def _was_once_keyless(self, batch: Batch) -> bool:
        """Whether some row has no key in an older spelling."""
        return any(spelling.reader.read(spelling.rows(batch)).known_by_content for spelling in self._older)

    def _to_ask(self, batch: Batch, keys: Keys) -> list[bytes]:
        """The rows' identities, and for a row with no key also its exact JSON, by which older segments know it."""
        packed = self.identities(batch, keys)
        if keyless := keys.known_by_content:
            for index, exact in zip(keyless, self._by_exact_json(batch.take(keyless)), strict=True):
                packed[index] += exact
        return packed

    def _as_spelt_before(self, batch: Batch) -> list[OlderSpelling]:
        self._check_dropped_fields(batch)
        spellings = []
        for spelling in self._older:
            rows = spelling.rows(batch)
            keys = spelling.reader.read(rows)
            packed = _with_keyless_rows(packed_identities(keys.by_rule), rows, keys, self._by_exact_json)
            spellings.append((spelling.generation, packed))
        return spellings

    def _as_stored(self, packed: list[bytes], batch: Batch, keys: Keys, baselines: LoadedBaselines) -> list[bytes]:
        """Gives each row the identity under which its baseline is stored, if that is an older one."""
        if self._stored_as:
            packed = [self._stored_as.get(identity, identity) for identity in packed]
        choices = [spelt for _, spelt in self._as_spelt_before(batch)]
        if keys.known_by_content:
            choices.append(_with_keyless_rows(packed.copy(), batch, keys, self._by_exact_json))
        for spelt in choices:
            for at in (baselines.knows(spelt) & ~baselines.knows(packed)).nonzero()[0].tolist():
                if self._taken_by.setdefault(spelt[at], packed[at]) == packed[at]:  # two rows may have been one then
                    packed[at] = spelt[at]
        return packed

    def _check_dropped_fields(self, batch: Batch) -> None:
        """A field may leave the key only if no row has it, as it then never told two rows apart."""
        if batch.lacking(self._newly_dropped) != self._newly_dropped:
            raise self._store.other_definition()

    def _by_content(self, batch: Batch) -> list[bytes]:
        """Identifies rows alike in every file format."""
        return packed_identities([list(content_identities(batch, self._settings.key.ignored, self.secret + 2))])

    def _by_exact_json(self, batch: Batch) -> list[bytes]:
        return packed_identities(self._whole_rows.read(batch).by_rule)


def _with_keyless_rows(
    packed: list[bytes], batch: Batch, keys: Keys, identify: Callable[[Batch], list[bytes]]
) -> list[bytes]:
    """Fills in the identities of the rows that have no key, in place."""
    if keyless := keys.known_by_content:
        for index, identity in zip(keyless, identify(batch.take(keyless)), strict=True):
            packed[index] = identity
    return packed
