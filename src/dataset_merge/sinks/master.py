"""A master list: one dataset at a fixed name, which a run's own dataset takes over once it is whole.

The API cannot swap two names, or rename on a condition. It does keep names unique, and that settles any race.
"""

from contextlib import suppress
from dataclasses import dataclass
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

BEFORE = '-before-merge'
_FIX = 'The list is as it was. Give the Actor full permissions in its settings, and resurrect the run.'


@dataclass(frozen=True)
class MasterList:
    name: str | None
    """The dataset's name, or None for a file, which the command puts in place."""
    is_upsert: bool
    removed_percent_max: float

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
    """Moves the name to the run's dataset. A resumed run can call any method again, wherever it was cut off."""

    def __init__(self, storage: Storage, name: str, own_id: str, present: Present | None) -> None:
        self._storage = storage
        self._name = name
        self._own_id = own_id
        self._present = present
        self._present_id = present.dataset_id if present else None

    async def check_unchanged(self) -> None:
        with writing(f'check the list "{self._name}"', _FIX):
            await self._holders()

    async def publish(self) -> None:
        with writing(f'give the name "{self._name}" to this run\'s dataset', _FIX):
            holder, before = await self._holders()
            if self._own_id not in (holder, before):
                await self._take_the_name(holder, before)
            await self._check_that_none_was_passed_over()

    async def _take_the_name(self, holder: str | None, before: str | None) -> None:
        try:
            if holder:
                if before and before != holder:
                    await self._storage.delete_dataset(before)
                await self._storage.rename_dataset(holder, self._name + BEFORE)
            await self._storage.rename_dataset(self._own_id, self._name)
        except RefusedError:
            if self._own_id not in await self._holders():  # `_holders` raises if another run got there first
                await self._give_back(self._present_id, self._name)
                raise

    async def _holders(self) -> tuple[str | None, str | None]:
        """Gives the IDs of the datasets called `<name>` and `<name>-before-merge`. Raises if the list has changed.

        `<name>-before-merge` is looked up first, so that it is never the newer of the two.
        """
        before = await self._id_of(self._name + BEFORE)
        holder = await self._id_of(self._name)
        if self._own_id not in (holder, before):
            present = self._present
            if (holder or before) != self._present_id or (
                present and (await self._storage.sure_tail(*present)).count != present.rows
            ):
                raise self._changed()
        return holder, before

    async def _check_that_none_was_passed_over(self) -> None:
        """Undoes our rename if it was so slow that it took the name while a later run had freed it for its own list."""
        before = await self._id_of(self._name + BEFORE)
        if before not in (None, self._present_id, self._own_id) and await self._id_of(self._name) == self._own_id:
            await self._storage.rename_dataset(self._own_id, None)
            await self._give_back(before, self._name)
            raise self._changed()

    async def _give_back(self, dataset_id: str | None, name: str) -> None:
        with suppress(RefusedError, UnansweredError):  # if this fails, `find_list` still finds the list
            if dataset_id:
                await self._storage.rename_dataset(dataset_id, name)

    async def _id_of(self, name: str) -> str | None:
        found = await find_named(self._storage, name)
        return found.id if found else None

    def _changed(self) -> RunError:
        return RunError(
            Code.STATE_MISMATCH,
            f'The list "{self._name}" has changed since this run read it, so this run left it alone. Start a new run.',
        )
