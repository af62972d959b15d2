"""A run's use of its memory: asking what earlier runs delivered, and adding rows as they are delivered."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from isal import isal_zlib

from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.memory.baselines import AS_WRITTEN, SEGMENT_BYTES, BaselineMemory, LoadedBaselines
from dataset_merge.memory.identities import IdentityMemory, Question, packed_identities
from dataset_merge.memory.older_spelling import OlderKeyReader, may_be_spelt_otherwise
from dataset_merge.memory.pending import Pending
from dataset_merge.memory.settings import MemorySettings
from dataset_merge.memory.store import FORMAT_VERSION, STORED_IDENTITY_BYTES, MemoryStore
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch, Tag
from dataset_merge.rows.content import content_identities
from dataset_merge.rows.keys import WHOLE_ROW, Key, KeyReader, Keys
from dataset_merge.rows.scratch import Scratch
from dataset_merge.sinks.journal import digest
from dataset_merge.sinks.ledger import OUTPUT, Ledger
from dataset_merge.sinks.state import Blob
from dataset_merge.sources.plan import Plan
from dataset_merge.sources.references import parse_reference

_SECS_IN_A_DAY = 86_400
_WORKING_COPIES = 4


class Remembering:
    """An entry is what the memory is to learn of one row. It travels with the row until that is delivered."""

    def __init__(self, settings: MemorySettings, door: Door, plan: Plan, ledger: Ledger, scratch: Scratch) -> None:
        self._settings, self._door, self._ledger = settings, door, ledger
        self.follows_rows, self.forgets = settings.follows_rows, bool(settings.forget_after_days)
        self._store = MemoryStore(door.storage, settings.name, settings.definition, digest(plan.secret)[:8])
        self._began, self._scratch = plan.made_at.timestamp(), scratch
        self._older: KeyReader | None = None
        self._baselines: LoadedBaselines | None = None
        self._stored_as: dict[bytes, bytes] = {}
        """Baselines keep the identity that they were first stored under."""
        self.baselines_of: Callable[[Batch], list[bytes]] | None = None
        self._noted: list[bytes] = []
        self._noted_bytes = 0

    @property
    def secret(self) -> int:
        """The seed of the hash, with which every identity of this memory must be made."""
        return self._store.secret

    async def open(self) -> None:
        reference, ledger, may_write = parse_reference(self._store.name), self._ledger, self._settings.may_write
        is_forgetting, days = self._settings.is_forgetting, self._settings.forget_after_days
        create_as = reference.name if may_write and not is_forgetting and reference.is_a_name_alone else None
        await self._store.open(reference.candidates, create_as, of_any_job=is_forgetting)
        if (is_forgetting and not self._store.exists) or not (reference.is_a_name_alone or self._store.is_found):
            raise RunError(Code.SOURCE_NOT_FOUND, f'There is no memory "{self._store.name}". Check "memoryName".')
        kind = BaselineMemory if self._store.holds_baselines else IdentityMemory
        forget_before = self._began - days * _SECS_IN_A_DAY if days else 0
        self._memory = kind(self._store, self._began, forget_before, self._door.machine, self._scratch)
        if may_write and ledger.answers.memory_secret not in (None, self.secret):
            raise RunError(
                Code.STATE_MISMATCH,
                f'The memory "{self._store.name}" was replaced after this run began. Start a new run.',
            )
        if ledger.answers.memory_secret is None:
            was_empty = self._store.is_empty and not ledger.answers.upgraded_from
            await ledger.keep(memory_secret=self.secret, memory_was_empty=was_empty)
        key = self._settings.key
        self.keys = KeyReader(key, self.secret).read
        self._whole_rows = KeyReader(Key((WHOLE_ROW,), ignored=key.ignored, is_as_written=True), self.secret + 1)
        if self._store.first_version < FORMAT_VERSION and may_be_spelt_otherwise(key):
            self._older = OlderKeyReader(key, self.secret)
        as_delivered = not self._settings.waits_for_the_end
        settled = ledger.states[OUTPUT].settled if as_delivered and OUTPUT in ledger.states else 0
        self._pending = Pending(self._memory.remember, settled, self._scratch)
        ledger.before_commit = self._pending.delivered if may_write and as_delivered else None
        if is_forgetting and self._store.holds_baselines and self._older:
            await self.baselines()

    def identities(self, batch: Batch, keys: Keys, *, to_ask: bool = False) -> list[bytes]:
        """For each row, what it is remembered by, end to end. A row with no key is known by its whole content.

        Older segments know such a row by its exact JSON, which `to_ask` adds.
        """
        packed = packed_identities(keys.by_rule)
        if keyless := keys.known_by_content:
            rows = batch.take(keyless)
            exact = self._by_exact_json(rows) if to_ask else [b''] * len(rows)
            for index, identity, other in zip(keyless, self._by_content(rows), exact, strict=True):
                packed[index] = identity + other
        return [self._stored_as.get(each, each) for each in packed] if self._stored_as else packed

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
        journal, stored, answer = self._ledger.journal, self._ledger.answers.remembered, b''
        if stored:
            return isal_zlib.decompress(await journal.fetch(stored)) if stored.size else b''
        if not self._store.is_empty:
            by_key = await self._question(look_ahead, read_keys, self._settings.key.columns or None)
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
        return await self._memory.knows(self.identities(batch, keys, to_ask=True), self._as_spelt_before(batch))

    async def baselines(self) -> LoadedBaselines:
        assert isinstance(self._memory, BaselineMemory)  # noqa: S101
        loaded = self._baselines = await self._memory.load()
        if self._older:
            for stored in loaded.keys():  # noqa: SIM118
                today = packed_identities(self.keys(Batch(list(map(codec.dumps, stored.values())))).by_rule)
                self._stored_as |= {new: old for new, old in zip(today, stored, strict=True) if new and new != old}
        return loaded

    def _as_spelt_before(self, batch: Batch) -> list[bytes] | None:
        return self.identities(batch, self._older.read(batch), to_ask=True) if self._older else None

    def in_every_spelling(self, batch: Batch) -> bytes:
        """All the rows' identities, end to end."""
        return b''.join([*self.identities(batch, self.keys(batch), to_ask=True), *(self._as_spelt_before(batch) or ())])

    async def forget(self, identities: bytes) -> int:
        """Takes these identities out of the memory, and gives how many of them it held."""
        return await self._memory.forget(identities, may_write=self._settings.may_write)

    def identities_in(self, entry: bytes) -> list[bytes]:
        return self._memory.identities_in(entry)

    async def trace(
        self, batch: Batch, afresh: list[int], went_in: dict[bytes, Sequence[bytes]], warn: Callable[[str], None]
    ) -> None:
        """Finds entries for rows that a function built afresh. One with the key of an input row gets that row's.

        The others are remembered by their content, and left out if they have been delivered before.
        """
        rows, entries = batch.take(afresh), batch.tags.setdefault(Tag.ENTRIES, [None] * len(batch))
        keys, untraced = self.keys(rows), []
        for index, packed in zip(afresh, packed_identities(keys.by_rule), strict=True):
            entries[index] = next(filter(None, map(went_in.get, self.identities_in(packed))), None)
            untraced += [] if entries[index] else [index]
        if untraced and self._store.holds_baselines:
            warn(
                'A function made rows without the identifying fields, so the memory cannot tell which rows they '
                'report, and will find those new again. Keep the fields, as in ({ ...row, text }).'
            )
        rows, is_new = batch.take(untraced), [True] * len(batch)
        by_content = self._by_content(rows)
        answers = [await self._memory.knows(asked, None) for asked in (by_content, self._by_exact_json(rows))]
        for index, identity, is_known in zip(untraced, by_content, map(max, *answers), strict=True):
            entries[index], is_new[index] = (self._memory.entry_for(identity),), not is_known
        batch.keep(is_new)

    async def note(self, entries: list[bytes], *, last: bool = False) -> None:
        """Stores the entries of rows that are not delivered, but whose baseline or last sighting has changed."""
        self._noted += entries if self._settings.may_write else ()
        self._noted_bytes += sum(map(len, entries))
        if self._noted and (last or self._noted_bytes > SEGMENT_BYTES):
            noted, self._noted, self._noted_bytes = self._noted, [], 0
            await self._memory.remember(noted)

    def expect(self, first_row: int, batch: Batch) -> None:
        """Holds the batch's entries until its rows are delivered. Call it just before they are sent."""
        if self._settings.may_write and (due := batch.tags.get(Tag.DUE) or batch.tags.get(Tag.ENTRIES)):
            if self.baselines_of:
                lacking = [
                    at for at, entries in enumerate(due) if entries and entries[0][STORED_IDENTITY_BYTES:] == AS_WRITTEN
                ]
                for at, baseline in zip(lacking, self.baselines_of(batch.take(lacking)), strict=True):
                    due[at] = (due[at][0][:STORED_IDENTITY_BYTES] + baseline,)
            self._pending.expect(first_row, due)

    async def added_by_others(self) -> bytes:
        """The identities that other runs have delivered since this one began."""
        return await self._memory.added_by_others()

    async def finish(self, warn: Callable[[str], None]) -> int:
        """Gives how many identities it now holds."""
        if self._settings.may_write:
            await self._ledger.drain()
            await self._pending.delivered(self._ledger.delivered())
            try:
                await self._memory.compact()
            except RunError as error:
                warn(f'The memory is complete, but could not be tidied. {error.message}')
        return await self._memory.size(may_repeat=self._ledger.journal.resumed)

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
                spellings = [read_keys(batch), *([self._older.read(batch)] if self._older else [])]
                if columns and any(keys.known_by_content for keys in spellings):
                    return None
                question.add(*(self.identities(batch, keys, to_ask=True) for keys in spellings))
        return question

    def _by_content(self, batch: Batch) -> list[bytes]:
        """Identifies rows alike in every file format, but a baseline keeps the identity that it was stored under."""
        found = packed_identities([list(content_identities(batch, self._settings.key.ignored, self.secret + 2))])
        if self._baselines and found:
            exact = self._by_exact_json(batch)
            choices = zip(found, exact, self._baselines.knows(exact), strict=True)
            return [old if is_known else new for new, old, is_known in choices]
        return found

    def _by_exact_json(self, batch: Batch) -> list[bytes]:
        return packed_identities(self._whole_rows.read(batch).by_rule)
