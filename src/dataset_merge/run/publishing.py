"""The guards of a master list, and its publishing once the run's rows are delivered."""

from msgspec.structs import replace

from dataset_merge.contract.closing import Delivery
from dataset_merge.errors import Code, RunError
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.sinks.master import MasterList, Present, Publisher
from dataset_merge.sources.planner import none_found
from dataset_merge.sources.wanted import MASTER


class Publishing:
    def __init__(self, master: MasterList, name: str, recipe: Recipe, delivery: Delivery) -> None:
        self._master = master
        self._name = name
        self._recipe = recipe
        self._delivery = delivery
        present = next(
            (Present(source.dataset_id or '', source.count) for source in delivery.plan.group(MASTER).values()), None
        )
        self._publisher = Publisher(delivery.door.storage, name, delivery.door.dataset_id, present)

    async def check_before_writing(self) -> None:
        plan = self._delivery.plan
        if plan.missing and not self._master.is_upsert:
            raise none_found(plan.missing, f'A part cannot replace "{self._name}", so nothing was written. ')
        if not self._recipe.may_add_rows:
            self._check_size(plan.size())
        if self._delivery.ledger.journal.resumed:
            await self._publisher.check_unchanged()

    def check_the_result(self) -> None:
        if not self._master.is_upsert and self._delivery.lost_sources:
            raise RunError(Code.SOURCE_NOT_FOUND, f'A source went missing, so "{self._name}" was left as it is.')
        self._check_size(self._delivery.written())

    async def publish(self) -> str:
        """Publishes the list, and gives a sentence for the summary. The journal must hold the run as finished."""
        ledger = self._delivery.ledger
        if not ledger.answers.is_published:
            await self._publisher.publish()
            ledger.answers = replace(ledger.answers, is_published=True)
        return f'The result became the list "{self._name}".'

    def _check_size(self, rows_at_most: int) -> None:
        if not self._recipe.sink.is_preview:
            self._master.check_size(self._delivery.plan.size(MASTER), rows_at_most)
