"""One run on this machine. Its output and its memory stay as they were until they are put in place."""

import os
from collections.abc import Awaitable, Callable, Container
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dataset_merge.door import Door
from dataset_merge.doors.local.locations import api_url, connected
from dataset_merge.doors.local.output import FileOutput, backup_of, refuse_to_overwrite
from dataset_merge.doors.local.turns import KeptTurns
from dataset_merge.errors import Code, RunError
from dataset_merge.machine import MB, Machine
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.summary import Summary
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Form
from dataset_merge.run.run import Run
from dataset_merge.run.writer import PREVIEW_KEY
from dataset_merge.sources.references import is_same_file
from dataset_merge.sources.wanted import FILTER, MASTER, File
from dataset_merge.storages.interface import reading, writing
from dataset_merge.storages.local import DEFAULT, HoldingStorage

BIG_FROM_BYTES = 32 * MB


class LocalJob:
    def __init__(
        self,
        scratch: Path,
        *,
        owns_the_process: bool,
        wants_report: bool = False,
        wants_advice: bool = True,
        show_status: Callable[[str, float], Awaitable[None]] | None = None,
        owner_of_turns: str | None = None,
    ) -> None:
        self.records = scratch / 'records'
        self.records.mkdir()
        self.recipe: Recipe | None = None
        """None until the input has been compiled and checked."""
        root = Path(os.environ.get('APIFY_LOCAL_STORAGE_DIR', 'storage')).absolute()
        self._storage = HoldingStorage(root, self.records)
        token = os.environ.get('APIFY_TOKEN', '')
        self.turns = KeptTurns(root, token, owner_of_turns)
        self.news = scratch / 'news.jsonl'
        """The changes that an upsert has found, if it was asked for them."""
        self.door = Door(
            self._storage,
            dataset_id=DEFAULT,
            store_id=str(self.records),
            machine=Machine(scratch),
            turns=self.turns,
            token=token,
            api_urls=(api_url(),),
            show_status=show_status,
            status_every_secs=0.2,
            can_resume=False,
            owns_the_process=owns_the_process,
            wants_report=wants_report,
            wants_advice=wants_advice,
            needs_every_source=True,
        )

    async def run(self, given: dict[str, Any], output: FileOutput, check: Callable[[Recipe], None]) -> Summary:
        """`check` may refuse the recipe, before any source is read."""
        (self.records / 'INPUT').write_bytes(codec.dumps(given))
        door = replace(self.door, output=output, replaced_file=output.path, write_news=self._keep_news)
        self.turns.when_taken = output.note_its_version

        def accept(recipe: Recipe) -> Door:
            check(recipe)
            if output.path and any(is_same_file(location, output.path) for location in local_files(recipe)):
                refuse_to_overwrite(backup_of(output.path), local_files(recipe), 'It is the backup, so rename it first')
                output.prepare_to_rewrite(output.path)
            self.recipe = recipe
            output.awaits_the_list = bool(recipe.sink.master)
            is_all_or_nothing = output.is_a_draft and not (recipe.sink.quarantine or recipe.sink.mirror)
            return replace(door, checks_rows_late=may_check_late(recipe), is_all_or_nothing=is_all_or_nothing)

        async with self._connected():
            summary = await Run(door, accept).execute()
        if output.error:
            raise output.error
        return summary

    def _keep_news(self, rows: Form) -> None:
        if self.recipe and self.recipe.sink.master and self.recipe.sink.master.reports_changes:
            with self.news.open('ab') as file:
                file.write(b'\n'.join([*rows.lines(), b'']))

    def record(self, key: str) -> bytes | None:
        return (self.records / key).read_bytes() if (self.records / key).exists() else None

    def preview(self) -> list[bytes]:
        return list(map(codec.dumps, codec.loads(self.record(PREVIEW_KEY) or b'[]')))

    @property
    def has_a_memory_to_save(self) -> bool:
        return self._storage.holds_changes

    async def return_to_the_memory(self) -> None:
        """Takes the turn again, which rows that have waited may have lost, and raises if they are out of date."""
        assert self.recipe  # noqa: S101
        await self.turns.take(self.recipe.shared)
        async with self._connected():
            with reading('read the memory'):
                is_outdated = await self._storage.is_outdated()
        if is_outdated:
            raise RunError(
                Code.STATE_MISMATCH,
                'Another run has changed the memory since these rows were chosen, so some may have been delivered. '
                'Call merge again, and take each result before you start the next.',
            )

    async def save_the_memory(self) -> None:
        try:
            async with self._connected():
                with writing('save the memory'):
                    await self._storage.release_held()
        except RunError as error:
            raise RunError(error.code, f'The rows are written. {self.door.advice_on(error)}') from None

    def _connected(self) -> AbstractAsyncContextManager[None]:
        if self.door.token and self.door.owns_the_process:
            from dataset_merge.storages.transport import unzip_quickly  # noqa: PLC0415 - slow to import

            unzip_quickly()
        return connected(self._storage, self.door.token)


def files_at_risk(recipe: Recipe) -> list[str]:
    """The files that the output must not replace. An upsert may replace its own list, as it carries the rows over."""
    return local_files(recipe, (MASTER, FILTER) if recipe.sink.master else ())


def local_files(recipe: Recipe, but_for: Container[str] = ()) -> list[str]:
    groups = (group for name, group in recipe.sources.groups.items() if name not in but_for)
    named = (each.location for group in groups for each in group if isinstance(each, File))
    return list(filter(os.path.isfile, named))


def may_check_late(recipe: Recipe) -> bool:
    """False if a run that failed half-way would leave something behind, or if it needs the row count beforehand."""
    request = recipe.sources
    files = local_files(recipe)
    leaves_a_trace = recipe.functions or recipe.sink.quarantine or not recipe.sink.is_own_dataset
    if request.is_sliced or request.fields_to_load or leaves_a_trace or recipe.closing or recipe.sink.master:
        return False
    is_local = len(files) == sum(map(len, request.groups.values()))
    return is_local and sum(Path(file).stat().st_size for file in files) >= BIG_FROM_BYTES
