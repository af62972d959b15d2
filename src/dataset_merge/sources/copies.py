"""The sources of a run that are not datasets: fetches them, and keeps a copy of each."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath

from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.formats.limits import DOWNLOAD_BYTES_MAX, DOWNLOAD_SECS_MAX
from dataset_merge.formats.options import EVERY_SHEET, ReadOptions
from dataset_merge.machine import MB
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Form
from dataset_merge.sources.access import reading_source
from dataset_merge.sources.copier import Copier
from dataset_merge.sources.copy import Copy, explained_file
from dataset_merge.sources.download import Downloader
from dataset_merge.sources.locations import NOT_A_LINK, download_link, file_label, is_link
from dataset_merge.sources.plan import Plan, Source
from dataset_merge.sources.references import without_query
from dataset_merge.sources.wanted import FILTER, MAIN, MASTER, Copied, File, Inline, Record, SourceRequest
from dataset_merge.wording import listed


class Copies:
    def __init__(
        self, door: Door, request: SourceRequest, named_columns: Sequence[str], warn: Callable[[str], None]
    ) -> None:
        self._door, self._machine, self._request = door, door.machine, request
        self._named_columns, self._warn = named_columns, warn
        self._made: dict[tuple[str, int | None], Copy] = {}
        self._sheets_seen: set[str] = set()
        self._one_at_a_time = asyncio.Lock()  # so that memory and disk hold one unconverted source at most
        self._shown_at = asyncio.get_running_loop().time()

    async def make(self, group: str, index: int, wanted: Copied) -> tuple[str, Copy | None]:
        """Copies one source. Gives its label, and the copy or None if the source is missing."""
        label = self._label(wanted)
        options = ReadOptions(
            self._machine,
            lambda note: self._warn(f'In "{label}", {note}.'),
            self._named_columns,
            self._request.file_settings.sheets,
            self._sheets_seen,
            is_a_list=group == FILTER,
            is_rewritten=group == MASTER,
            on_respelt=self._door.output.keep_spelling if self._door.output and group == MAIN else lambda _: None,
        )
        async with self._one_at_a_time:
            with explained_file(label):
                copy = await self._copy(
                    wanted, Copier(self._door, label, options, self._warn, partial(self._keep_watch, label))
                )
        if copy:
            self._made[group, index] = copy
        return label, copy

    def check_settings(self) -> None:
        """Checks that each named sheet is in some workbook. Call it once all the copies are made."""
        absent = [
            name
            for name in self._request.file_settings.sheets
            if name.casefold() not in {*self._sheets_seen, EVERY_SHEET}
        ]
        if absent and self._sheets_seen:
            raise RunError(
                Code.SOURCE_ERROR,
                f'No workbook has the sheet {listed(absent)}. There are {listed(sorted(self._sheets_seen), 20)}. '
                'Check "fileSheets" (--sheet).',
            )
        if self._request.file_settings.sheets and not self._sheets_seen:
            self._warn('"fileSheets" was ignored, as no source is a workbook.')

    async def make_again(self, plan: Plan) -> None:
        """Makes the copies again on resume. Rows are numbered by their place, so a changed source is refused."""
        for source in plan.sources:
            wanted = None if source.copy_of is None else self._request.groups[source.group][source.copy_of]
            if source.copy_of is not None and isinstance(wanted, Copied):
                _, copy = await self.make(source.group, source.copy_of, wanted)
                if copy is None or copy.count != source.count or source.sha256 not in (copy.sha256, None):
                    raise RunError(
                        Code.STATE_MISMATCH,
                        f'"{source.label}" has changed since this run began. Put it back, or start a new run.',
                    )

    def blocks(self, source: Source) -> Iterator[Form]:
        copy, count = self._made[source.group, source.copy_of], 0
        for rows in copy.blocks():
            count += len(rows)
            yield rows
        if copy.is_estimate:
            source.count = source.stop = count

    def example(self, source: Source) -> bytes:
        return self._made[source.group, source.copy_of].example if source.copy_of is not None else b''

    def _label(self, wanted: Copied) -> str:
        if isinstance(wanted, Record):
            return f'{wanted.store.text}+{wanted.key}'
        return wanted.label if isinstance(wanted, Inline) else file_label(wanted.location, self._machine.scratch)

    async def _copy(self, wanted: Copied, copier: Copier) -> Copy | None:
        path, label = copier.new_file(), copier.label
        if isinstance(wanted, Inline):
            rows = list(map(codec.dumps, wanted.rows))
            path.write_bytes(b'\n'.join([*rows, b'']))
            return copier.of_lines(path, len(rows), b''.join(rows[:1]))
        if isinstance(wanted, Record):
            return (
                await copier.of_file(path, 'record.json', None)
                if await self._fetch_record(wanted, label, path)
                else None
            )
        if is_link(wanted.location):
            is_there = await self._fetch_link(wanted, copier, path)
        elif self._machine.on_platform:
            raise RunError(Code.INVALID_INPUT, f'"{without_query(label)}" {NOT_A_LINK}.')
        else:
            is_there = (path := Path(wanted.location)).is_file()
        encoding = (
            None
            if is_there and copier.options.is_rewritten and _is_as_we_write(path)
            else self._request.file_settings.encoding
        )
        return await copier.of_file(path, label, encoding) if is_there else None

    async def _fetch_link(self, link: File, copier: Copier, path: Path) -> bool:
        return await Downloader(self._door.token, self._door.api_urls).download(
            download_link(link.location, every_sheet=bool(copier.options.sheets or copier.options.is_a_list)),
            path,
            bytes_max=DOWNLOAD_BYTES_MAX,
            secs_max=DOWNLOAD_SECS_MAX,
            on_progress=partial(copier.keep_watch, 'Downloading'),
        )

    async def _fetch_record(self, record: Record, label: str, path: Path) -> bool:
        async def on_progress(done: int) -> None:
            await self._keep_watch(label, 'Downloading', done, 0)

        with reading_source(f'the record "{label}"'):
            for candidate in record.store.candidates:
                if store_id := await self._door.storage.find_store(candidate):
                    return await self._door.storage.download_record(store_id, record.key, path, on_progress)
        return False

    async def _keep_watch(self, label: str, doing: str, done: int, total: int) -> None:
        """Lets events through, stops before the machine is full, and shows how far a long read has got."""
        await asyncio.sleep(0)
        self._machine.check_memory()
        self._machine.check_disk()
        now, door = asyncio.get_running_loop().time(), self._door
        if door.show_status and not self._machine.on_platform and now - self._shown_at >= door.status_every_secs:
            self._shown_at = now
            amount = f'{done // MB:,} of {total // MB:,} MB' if total >= done else f'{done // MB:,} MB'
            await door.show_status(
                f'{doing} {PurePath(label).name}: {amount}.', done / total if total >= done > 0 else 0
            )


def _is_as_we_write(path: Path) -> bool:
    """Whether the file is in UTF-8 as our own are, whatever the sources' encoding. Our CSV files start with a BOM."""
    with path.open('rb') as file:
        return path.suffix.lower() != '.csv' or file.read(len(BOM_UTF8)) == BOM_UTF8
