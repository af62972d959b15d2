"""What a run is to do, as plain frozen data. The doors and the runner know the input only through this."""

from dataclasses import dataclass
from typing import NamedTuple

from dataset_merge.contract.closing import ClosingJob
from dataset_merge.contract.step import Step
from dataset_merge.javascript.settings import Functions
from dataset_merge.memory.settings import MemorySettings
from dataset_merge.rows.keys import Key
from dataset_merge.rows.meanings import Notation
from dataset_merge.sinks.master import MasterList
from dataset_merge.sinks.rules import Rules
from dataset_merge.sources.references import Reference
from dataset_merge.sources.wanted import SourceRequest
from dataset_merge.storages.turns import Shared


@dataclass(frozen=True)
class Sink:
    writes_rows: bool
    to_records: bool
    dataset: Reference | None
    """None for the run's own."""
    master: MasterList | None
    quarantine: Reference | None
    mirror: Reference | None
    rules: Rules
    event: str | None
    """What a row is charged as, unless all are free."""
    is_dry: bool
    is_preview: bool
    record_page_rows: int | None
    """If given, records are named after the page of this size that their rows came from."""

    @property
    def is_own_dataset(self) -> bool:
        return self.writes_rows and not self.to_records and self.dataset is None


class StagedLeg(NamedTuple):
    """Some steps whose rows cannot be made again, and are therefore stored before they go on."""

    steps: range
    """Their indexes in the recipe."""
    is_by_pages: bool
    """Whether they finish with each page of rows before the next is read, so that what is done can be kept."""
    is_last_to_need_node: bool


class OwnKey(NamedTuple):
    """The run's own key, as opposed to that of an operation."""

    key: Key
    names_in_lists: Step | None
    """The step that gives a list's columns the key's names."""
    is_unique_in_the_output: bool


@dataclass(frozen=True)
class Recipe:
    sources: SourceRequest
    steps: tuple[Step, ...]
    sink: Sink
    staged_legs: tuple[StagedLeg, ...]
    own_key: OwnKey | None
    memory: MemorySettings | None
    functions: Functions | None
    list_steps: tuple[Step, ...]
    """What the lists of rows to leave out go through first."""
    steps_for_compared_rows: int
    """How many of the steps the rows to compare with go through, before the next step reads them."""
    rows_max: int | None
    """Of the plan's rows, how many to read."""
    other_datasets: dict[str, str | None]
    """By the name that steps use. None stands for the one additional dataset that no other name takes."""
    stated_source: str | None
    """What a pipeline says that its source is."""
    named_columns: tuple[str, ...]
    """A table's header is read so that it answers to these."""
    notation: Notation
    redacts_values: bool
    is_verbose: bool
    uses_sample: bool
    may_lack_a_key: bool
    """Whether no step does the work of a key, so that advice on one may help."""
    may_add_rows: bool
    """Whether more rows may be written than are read."""
    for_an_empty_memory: 'Recipe | None' = None
    """A cheaper recipe that makes the same rows, if the memory holds nothing when the run begins."""

    @property
    def closing(self) -> ClosingJob | None:
        return self.steps[-1] if self.steps and isinstance(self.steps[-1], ClosingJob) else None

    @property
    def shared(self) -> list[Shared]:
        """What the run needs a turn at, in the order in which every run takes them."""
        wanted = [self.memory.shared] if self.memory and self.memory.may_write else []
        if self.sink.master and not self.sink.is_dry:
            wanted.append(self.sink.master.shared)
        return wanted

    @property
    def is_a_report(self) -> bool:
        return bool(self.closing and self.closing.SAVES_A_REPORT)

    @property
    def is_read_on_demand(self) -> bool:
        """Whether each row read is one row written, so that reading can follow the charge and skip a lost source."""
        return self.sources.skip_unreadable and len(self.steps) == 1
