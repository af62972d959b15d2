"""A master list: one dataset at a fixed name, which a new dataset takes over once it is whole.

The API cannot swap two names, or rename on a condition. It does keep names unique, so a late rename is refused.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dataset_merge.errors import Code, RunError
from dataset_merge.storages.interface import (
    DatasetInfo,
    RefusedError,
    Storage,
    UnansweredError,
    absent_if_forbidden,
    writing,
)
from dataset_merge.storages.turns import Shared

BEFORE = '-before-merge'
_FIX = 'The list is as it was. Give the Actor full permissions in its settings, and resurrect the run.'


@dataclass(frozen=True)
class MasterList:
    name: str | None
    """The dataset's name, or None for a file, which the command puts in place."""
    file: str | None
    is_upsert: bool
    reports_changes: bool
    removed_percent_max: float

    @property
    def is_compared_with(self) -> bool:
        """Whether a step compares the run's rows with it and writes it. Otherwise it gets the rows of the output."""
        return self.is_upsert or self.reports_changes

    @property
    def shared(self) -> Shared:
        label = f'the list "{self.name or self.file}"'
        if self.file:
            return Shared(label, beside_file=Path(self.file))
        return Shared(label, new_store=f'{self.name}-turns')

    def check_size(self, rows_before: int, rows_at_most: int) -> None:
        if not self.is_upsert and 100 * (rows_before - rows_at_most) > self.removed_percent_max * rows_before:
            raise RunError(
                Code.DATA_ERROR,
                f'"{self.name}" would shrink from {rows_before:,} rows to {rows_at_most:,} at most, so it was left as '
                'it is. Check the scrape. If those rows really are gone, run again with a higher "maxRemovedPercent".',
            )


class Present(NamedTuple):
    """The list as the run read it."""

    dataset_id: str
    rows: int


async def find_named(storage: Storage, name: str) -> DatasetInfo | None:
    with absent_if_forbidden():
        return await storage.find_dataset(f'~{name}')
    return None


async def find_list(storage: Storage, name: str) -> DatasetInfo | None:
    """Finds the list, which is called `<name>-before-merge` while another run is between its two renames.

    The name is tried again last, in case that run finished between the first two look-ups.
    """
    for each in (name, name + BEFORE, name):
        if found := await find_named(storage, each):
            return found
    return None


class Publisher:
    """Moves the name to a new dataset. A resumed run can call any method again, wherever it was cut off."""

    def __init__(self, storage: Storage, name: str, present: Present | None) -> None:
        self._storage = storage
        self._name = name
        self._present = present

    async def create(self) -> str:
        """Gives the new list's ID. A rename that changes nothing first shows whether the platform allows one."""
        with writing(f'rename the datasets of the list "{self._name}"', _FIX):
            new = await self._storage.create_dataset()
            if self._present:
                await self._storage.update_dataset(self._present.dataset_id, name=self._name)
            else:
                await self._storage.update_dataset(new.id)
        return new.id

    async def check_unchanged(self, new_id: str | None) -> None:
        with writing(f'check the list "{self._name}"', _FIX):
            await self._holders(new_id)

    async def publish(self, new_id: str) -> None:
        with writing(f'give the name "{self._name}" to the new list', _FIX):
            try:
                await self._take_the_name(new_id)
            except RefusedError:  # a late copy of an earlier rename can take the name in the moment that it is free
                try:
                    await self._take_the_name(new_id)
                except RefusedError:
                    await self.restore_the_name()
                    raise

    async def restore_the_name(self) -> None:
        """Gives the list its name back, if a run stopped between the two renames."""
        with suppress(RefusedError, UnansweredError):  # if this fails, `find_list` still finds the list
            if self._present and not await find_named(self._storage, self._name):
                await self._storage.update_dataset(self._present.dataset_id, name=self._name)

    async def _take_the_name(self, new_id: str) -> None:
        holder, before = await self._holders(new_id)
        if new_id in _ids(holder, before):
            return
        if holder:
            if before and before.id != holder.id:
                await self._storage.delete_dataset(before.id)
            await self._storage.update_dataset(holder.id, name=self._name + BEFORE)
        old = holder or before
        await self._storage.update_dataset(new_id, name=self._name, access=old.general_access if old else None)

    async def _holders(self, new_id: str | None) -> tuple[DatasetInfo | None, DatasetInfo | None]:
        """Gives the datasets called `<name>` and `<name>-before-merge`. Raises if the list has changed.

        `<name>-before-merge` is looked up first, so that it is never the newer of the two.
        """
        before = await find_named(self._storage, self._name + BEFORE)
        holder = await find_named(self._storage, self._name)
        if new_id not in _ids(holder, before) and not await self._is_as_it_was_read(holder or before):
            raise RunError(
                Code.STATE_MISMATCH,
                f'The list "{self._name}" has changed since this run read it, so this run left it alone. Start a new '
                'run.',
            )
        return holder, before

    async def _is_as_it_was_read(self, found: DatasetInfo | None) -> bool:
        present = self._present
        if not (found and present):
            return not (found or present)
        return found.id == present.dataset_id and (await self._storage.sure_tail(*present)).count == present.rows


def _ids(*datasets: DatasetInfo | None) -> list[str]:
    return [dataset.id for dataset in datasets if dataset]
