"""The guards of a master list, and its publishing once the run's rows are delivered."""

from msgspec.structs import replace

from dataset_merge.errors import Code, RunError
from dataset_merge.recipe.problems import invalid
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.run.delivery import RunDelivery
from dataset_merge.sinks.ledger import LIST, OUTPUT
from dataset_merge.sinks.master import MasterList
from dataset_merge.sources.planner import none_found
from dataset_merge.sources.wanted import MASTER


class Publishing:
    def __init__(self, master: MasterList, recipe: Recipe, delivery: RunDelivery) -> None:
        self._master = master
        self._recipe = recipe
        self._delivery = delivery
        self._ledger = delivery.ledger

    @property
    def _new_id(self) -> str | None:
        """None if no new list has been begun, as when nothing differs."""
        state = self._ledger.states.get(LIST)
        return state.target if state else None

    async def check_before_writing(self) -> None:
        plan = self._delivery.plan
        if not (self._delivery.publisher or self._delivery.file):
            raise invalid(['"upsertFile" is for the command and for Python. Name the list in "outputDatasetId"'])
        if plan.missing and not self._master.is_upsert:
            raise none_found(plan.missing, f'A part cannot replace "{self._master.name}", so nothing was written. ')
        if not self._recipe.may_add_rows:
            self._check_size(plan.size())
        if self._ledger.journal.resumed:
            await self.check_unchanged()

    async def check_unchanged(self) -> None:
        if self._delivery.publisher:
            await self._delivery.publisher.check_unchanged(self._new_id)

    def check_the_result(self, removals: int) -> None:
        """`removals` is how many of the output's rows are not in the list, as they report that a row is gone."""
        delivery = self._delivery
        if not self._master.is_upsert and delivery.lost_sources:
            raise RunError(Code.SOURCE_NOT_FOUND, f'A source went missing, so "{self._master.name}" was left as it is.')
        self._check_size(delivery.written(LIST))
        carried = max(0, delivery.written(LIST) - (delivery.written() - removals))
        self._ledger.answers = replace(self._ledger.answers, carried_rows=carried)
        self._check_the_charge()

    async def publish(self) -> str:
        """Publishes the list, and gives a sentence for the summary. The journal must hold the run as finished."""
        delivery = self._delivery
        new_id = self._new_id
        if not self._ledger.answers.is_published:
            self._check_the_charge()
            await delivery.door.turns.confirm()
            if delivery.publisher:
                await (delivery.publisher.publish(new_id) if new_id else delivery.publisher.restore_the_name())
            elif delivery.file and not new_id:
                delivery.file.keep_as_it_is()
            self._ledger.answers = replace(self._ledger.answers, is_published=True)
        if not new_id:
            return 'Nothing differs from the list, so it stays as it is.'
        return f'The list "{self._master.name}" is up to date.' if self._master.name else ''

    def _check_size(self, rows_at_most: int) -> None:
        if not self._recipe.sink.is_preview:
            self._master.check_size(self._delivery.plan.size(MASTER), rows_at_most)

    def _check_the_charge(self) -> None:
        carried = self._ledger.answers.carried_rows
        output = self._ledger.states.get(OUTPUT)
        delivered = output.billable if output and self._ledger.is_finished else self._delivery.written()
        self._delivery.outbox.allowance.check_room_to_carry(carried, delivered=delivered)
