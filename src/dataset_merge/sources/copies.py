"""The sources of a run that are not datasets: fetches them, and keeps a copy of each."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePath
from urllib.parse import unquote

from pydantic.alias_generators import to_camel

from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.formats.limits import DOWNLOAD_BYTES_MAX, DOWNLOAD_SECS_MAX
from dataset_merge.formats.options import EVERY_SHEET, FileOptions, ReadOptions
from dataset_merge.machine import MB
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Form
from dataset_merge.rows.paths import top_level_names
from dataset_merge.sources.access import reading_source
from dataset_merge.sources.copier import Copier, Copy, explained_file
from dataset_merge.sources.download import Downloader
from dataset_merge.sources.plan import Plan, Source
from dataset_merge.sources.references import NOT_A_LINK, download_link, file_label, is_link, is_same_file, without_query
from dataset_merge.sources.wanted import FILTER, MAIN, MASTER, Copied, File, Inline, Record, SourceRequest
from dataset_merge.wording import listed

_THE_WHOLE_LINK = '<its whole link>'
_IDLE_SETTINGS = {
    'encoding': 'The encoding in "fileEncoding" or "fileOptions" was ignored, as no source is a CSV or TSV file.',
    'separator': '"separator" in "fileOptions" was ignored, as no source is a CSV or TSV file.',
    'header_line': '"headerLine" in "fileOptions" was ignored, as no source is a table.',
    'short_rows': '"shortRows" in "fileOptions" was ignored, as no source is a CSV or TSV file.',
    'footer_lines': '"footerLines" in "fileOptions" was ignored, as no source is a table.',
    'sheets': 'The sheets in "fileSheets" or "fileOptions" were ignored, as no source is a workbook.',
    'rows_at': '"rowsAt" in "fileOptions" was ignored, as no source is a JSON file.',
}


class FileNames:
    """Refuses a name that matches no file as soon as it is made, which is before any file is read."""

    def __init__(self, request: SourceRequest, scratch: Path) -> None:
        self._settings = request.file_settings
        self._scratch = scratch
        files = {each for group in request.groups.values() for each in group if isinstance(each, File | Record)}
        self._files_by_name = Counter(name for file in files for name in set(self._names(file)))
        if unknown := [name for name in self._settings.by_name if name not in self._files_by_name]:
            labels = sorted(set(map(self.label, files)))
            raise RunError(
                Code.INVALID_INPUT,
                f'"fileOptions" names {listed(list(map(without_query, unknown)))}, and the run reads no such file. '
                + (f'Name one of {listed(labels, 20)}, or give "*" for all.' if labels else 'Remove it.'),
            )

    def label(self, wanted: Copied) -> str:
        if isinstance(wanted, Record):
            return f'{wanted.store.text}+{wanted.key}'
        return wanted.label if isinstance(wanted, Inline) else file_label(wanted.location, self._scratch)

    def shortest(self, wanted: Copied) -> str:
        """The shortest name that means this file alone, and that a message may show."""
        label = self.label(wanted)
        for name in (_last_part(label), label):
            if self._files_by_name[name] <= 1:
                return name
        return _THE_WHOLE_LINK if is_link(label) else label

    def own_options(self, wanted: Copied) -> FileOptions:
        """The options that were given by one of the file's names. A fuller name overrides a shorter one."""
        options = FileOptions()
        for name in self._names(wanted):
            options = self._settings.by_name.get(name, FileOptions()).over(options)
        return options

    def options(self, wanted: Copied, group: str) -> FileOptions:
        general = self._settings.for_every_file
        if group == FILTER:  # a list must not lose sheets to a choice that was meant for the sources
            general = replace(general, sheets=None)
        elif group == MASTER:
            # After its first run, an upsert's list is as we write it, whatever the sources are like. Only our CSV
            # always starts with a byte-order mark, which overrides an encoding.
            is_csv = self.label(wanted).lower().endswith('.csv')
            general = FileOptions(encoding=general.encoding if is_csv else None)
        return self.own_options(wanted).over(general)

    def _names(self, wanted: Copied) -> list[str]:
        label = self.label(wanted)
        return [_last_part(label), label, wanted.location if isinstance(wanted, File) else label]


def _last_part(label: str) -> str:
    return unquote(PurePath(label).name) if is_link(label) else PurePath(label).name


class Copies:
    def __init__(
        self, door: Door, request: SourceRequest, named_columns: Sequence[str], warn: Callable[[str], None]
    ) -> None:
        self._door = door
        self._machine = door.machine
        self._request = request
        self._named_columns = named_columns
        self._warn = warn
        self._made: dict[tuple[str, int | None], Copy] = {}
        self._names = FileNames(request, door.machine.scratch)
        self._sheets_seen: set[str] = set()
        self._options_heeded: set[str] = set()
        self._one_at_a_time = asyncio.Lock()  # so that memory and disk hold one unconverted source at most
        self._shown_at = asyncio.get_running_loop().time()

    async def make(self, group: str, index: int, wanted: Copied) -> tuple[str, Copy | None]:
        """Copies one source. Gives its label, and the copy or None if the source is missing."""
        label = self._names.label(wanted)
        options = self._read_options(group, wanted)
        copier = Copier(self._door, label, options, self._warn, partial(self._keep_watch, label))
        async with self._one_at_a_time:
            with explained_file(label, options.file_name):
                copy = await self._copy(wanted, copier)
        if copy:
            self._made[group, index] = copy
        if copier.found:
            self._options_heeded.update(copier.found.options)
            self._sheets_seen |= options.sheets_seen
            own = self._names.own_options(wanted)
            _refuse_absent_sheets(own, options.sheets_seen, f'"{label}" has no sheet', '"sheets" in "fileOptions"')
            if idle := [to_camel(option) for option in own.given if option not in copier.found.options]:
                self._warn(
                    f'In "fileOptions", {listed(idle)} was ignored for "{label}", as its format has no such thing.'
                )
        return label, copy

    def check_settings(self) -> None:
        """Checks that each setting for all files had some file to act on. Call it once all the copies are made."""
        general = self._request.file_settings.for_every_file
        _refuse_absent_sheets(general, self._sheets_seen, 'No workbook has the sheet', '"fileSheets" or "fileOptions"')
        for option in general.given:
            if option not in self._options_heeded:
                self._warn(_IDLE_SETTINGS[option])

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
        copy = self._made[source.group, source.copy_of]
        count = 0
        for rows in copy.blocks():
            count += len(rows)
            yield rows
        if copy.is_estimate:
            source.count = count
            source.stop = count

    def example(self, source: Source) -> bytes:
        return self._made[source.group, source.copy_of].example if source.copy_of is not None else b''

    def _read_options(self, group: str, wanted: Copied) -> ReadOptions:
        label = self._names.label(wanted)
        stated = self._names.options(wanted, group)
        options = ReadOptions(
            self._machine,
            lambda note: self._warn(f'In "{label}", {note}.'),
            self._names.shortest(wanted),
            stated,
            self._named_columns,
            is_a_list=group == FILTER,
            is_calculated_over=self._request.is_summarised and group not in (FILTER, MASTER),
            goes_to_a_function=self._request.goes_to_a_function,
            is_upserted=group == MASTER,
        )
        if group == MAIN and (used := self._request.columns_used) is not None:
            renamed = [name for pair in self._request.new_names.items() for name in pair]
            options = replace(options, fields_used=top_level_names([*used, *renamed]))
        if group == FILTER and (matched := self._request.list_columns) is not None:
            options = replace(options, key_fields=self._request.stored_fields(matched))
        output = self._door.output
        replaced = self._door.replaced_file
        if output and group == MAIN:
            options = replace(options, on_respelt=output.keep_spelling, on_schema=output.keep_types)
        if output and replaced and isinstance(wanted, File) and is_same_file(wanted.location, replaced):
            on_separator = partial(output.keep_separator, has_an_encoding=bool(stated.encoding))
            on_schema = partial(output.keep_types, is_upserted=group == MASTER)
            options = replace(options, is_rewritten=True, on_separator=on_separator, on_schema=on_schema)
        return options

    async def _copy(self, wanted: Copied, copier: Copier) -> Copy | None:
        path = copier.new_file()
        label = copier.label
        if isinstance(wanted, Inline):
            rows = list(map(codec.dumps, wanted.rows))
            path.write_bytes(b'\n'.join([*rows, b'']))
            return copier.of_lines(path, len(rows), b''.join(rows[:1]))
        if isinstance(wanted, Record):
            is_there = await self._fetch_record(wanted, label, path)
            return await copier.of_file(path, 'record.json') if is_there else None
        if is_link(wanted.location):
            is_there = await self._fetch_link(wanted, copier, path)
        elif self._machine.on_platform:
            raise RunError(Code.INVALID_INPUT, f'"{without_query(label)}" {NOT_A_LINK}.')
        else:
            path = Path(wanted.location)
            is_there = path.is_file()
        if not is_there:
            return None
        changed = int(path.stat().st_mtime)
        copy = await copier.of_file(path, label)
        return replace(copy, changed_at=datetime.fromtimestamp(changed, UTC) if changed > 0 else None)

    async def _fetch_link(self, link: File, copier: Copier, path: Path) -> bool:
        return await Downloader(self._door.token, self._door.api_urls).download(
            download_link(link.location, every_sheet=bool(copier.options.stated.sheets or copier.options.is_a_list)),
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
        now = asyncio.get_running_loop().time()
        door = self._door
        if door.show_status and not self._machine.on_platform and now - self._shown_at >= door.status_every_secs:
            self._shown_at = now
            amount = f'{done // MB:,} of {total // MB:,} MB' if total >= done else f'{done // MB:,} MB'
            await door.show_status(
                f'{doing} {PurePath(label).name}: {amount}.', done / total if total >= done > 0 else 0
            )


def _refuse_absent_sheets(options: FileOptions, seen: set[str], problem: str, setting: str) -> None:
    known = {name.casefold() for name in seen} | {EVERY_SHEET}
    absent = [name for name in options.sheets or () if name.casefold() not in known]
    if absent and seen:
        raise RunError(
            Code.SOURCE_ERROR, f'{problem} {listed(absent)}. There are {listed(sorted(seen), 20)}. Check {setting}.'
        )
