"""The default job: stack the sources, and keep the first row of each identity, or the later ones."""

from dataset_merge.delivery.lane import Section
from dataset_merge.inputs.merge import MergeInput
from dataset_merge.jobs.job import Context, Job
from dataset_merge.jobs.key_check import check_key_fields
from dataset_merge.operations.deduplicate import FirstCopies, Selection
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.identity import Identifier
from dataset_merge.sources.look_ahead import survey
from dataset_merge.sources.wanted import FILTER


class Merge(Job[MergeInput]):
    def __init__(self, settings: MergeInput, context: Context) -> None:
        super().__init__(settings, context)
        rule = settings.key_rule
        self.fields = rule.fields if rule else ()
        self.copies = FirstCopies(Identifier(rule, self.reader.plan.secret)) if rule else None

    @property
    def writes_rows(self) -> bool:
        return self.settings.output != 'nothing'

    async def prepare(self) -> None:
        await self.check_fields(look_ahead=not self.outbox.bookmark)
        await self.see_filter_rows()
        if self.copies:
            done = self.bookmark['position']
            async for batch in self.reader.batches(stop=done, only=self.fields, purpose='Catching up'):
                self.copies.select(batch.rows)

    async def check_fields(self, *, look_ahead: bool) -> None:
        if self.copies is None:
            if self.settings.output == 'duplicate-items' or self.reader.plan.group(FILTER):
                self.tally.warn('"fields" is empty, so no row counts as a duplicate, and every row is kept.')
        elif look_ahead:
            found = await survey(self.reader, self.fields, sample=self.context.sample_rows)
            check_key_fields(found, self.fields, self.tally)

    async def see_filter_rows(self) -> None:
        if self.copies is None:
            return
        with_key = 0
        async for batch in self.reader.batches(FILTER, only=self.fields, purpose='Reading the filter rows'):
            with_key += len(batch.rows) - self.copies.select(batch.rows).without_key
        if not with_key and self.reader.plan.size(FILTER):
            self.tally.warn('No filter row has a value in "fields". Check that the filter sources use the same names.')

    async def emit(self) -> None:
        if not self.writes_rows and not self.fields:
            self.tally.read = self.reader.plan.size()
            return
        only = () if self.writes_rows else self.fields
        async for batch in self.reader.batches(start=self.bookmark['position'], only=only, purpose='Merging'):
            has_own_records = self.settings.by_pages and self.settings.output_to == 'key-value-store'
            for page in batch.cut_at_multiples(self.settings.page_rows) if has_own_records else [batch]:
                self.tally.read += len(page.rows)
                await self.outbox.send(self.choose(page.rows), section=self.section(page))
            self.mark(batch.end)

    def section(self, page: Batch) -> Section:
        """As-loading names records after the page that their rows came from."""
        if not self.settings.by_pages:
            return Section()
        source = self.reader.plan.sources[page.source]
        name = source.dataset_id if source.dataset_id and '://' in source.label else source.label
        first = max(source.start, page.offset - page.offset % self.settings.page_rows)
        return Section(f'OUTPUT-{name}-{first}' if first else f'OUTPUT-{name}', page.source)

    def select(self, rows: list[bytes]) -> Selection:
        assert self.copies  # noqa: S101
        selection = self.copies.select(rows)
        self.tally.duplicates += selection.duplicates
        self.tally.without_key += selection.without_key
        self.tally.dropped += len(selection.dropped)
        return selection

    def choose(self, rows: list[bytes]) -> list[bytes]:
        if self.copies is None:
            return rows
        selection = self.select(rows)
        if not self.writes_rows:
            return []
        return selection.kept_of(rows) if self.settings.output == 'unique-items' else selection.duplicates_of(rows)
