"""What a run is to do, as plain frozen data. The doors and the runner know the input only through this."""

from dataclasses import dataclass

from dataset_merge.contract.step import Step, Trait
from dataset_merge.javascript.settings import Functions
from dataset_merge.memory.settings import MemorySettings
from dataset_merge.rows.keys import Key
from dataset_merge.rows.values import DecimalMark
from dataset_merge.sinks.master import MasterList
from dataset_merge.sinks.rules import Rules
from dataset_merge.sources.references import Reference
from dataset_merge.sources.wanted import SourceRequest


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

    @property
    def is_one_output(self) -> bool:
        return self.is_own_dataset and not (self.quarantine or self.mirror)


@dataclass(frozen=True)
class Recipe:
    sources: SourceRequest
    steps: tuple[Step, ...]
    sink: Sink
    key: Key | None
    """The run's own, as opposed to that of an operation."""
    memory: MemorySettings | None
    functions: Functions | None
    list_steps: tuple[Step, ...]
    """What the lists of rows to leave out go through first."""
    rows_max: int | None
    """Of the plan's rows, how many to read."""
    other_datasets: dict[str, str | None]
    """By the name that steps use. None stands for the one additional dataset that no other name takes."""
    stated_source: str | None
    """What a pipeline says that its source is."""
    named_columns: tuple[str, ...]
    """A table's header is read so that it answers to these."""
    decimal_mark: DecimalMark
    redacts_values: bool
    is_verbose: bool
    uses_sample: bool

    @property
    def is_a_report(self) -> bool:
        return any(Trait.REPORTS in step.traits for step in self.steps)
