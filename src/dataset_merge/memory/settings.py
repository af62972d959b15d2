"""How a run is to use a memory."""

from dataclasses import dataclass
from typing import Any

from dataset_merge.rows.keys import Key
from dataset_merge.sources.references import Reference, parse_reference
from dataset_merge.storages.turns import Shared


@dataclass(frozen=True)
class MemorySettings:
    name: str
    key: Key
    ignore_fields: tuple[str, ...]
    """The input `ignoreFields`, without the fields that the run adds to it."""
    holds_baselines: bool
    forget_after_days: float | None
    follows_rows: bool
    """True if the output is the rows that are new to the memory, and not the duplicates or nothing."""
    may_write: bool
    is_forgetting: bool = False
    """True for the job `forget`. The memory must then exist, and may be of either kind."""
    waits_for_the_end: bool = False
    """Rows for a master list count as delivered only once it is in place. A file's whole memory waits so anyway."""
    has_a_function: bool = False
    output: Reference | None = None
    """The dataset that the rows are appended to, unless it is the run's own."""
    can_be_read_from_the_output: bool = False
    """Whether the rows are appended to a dataset that other runs can read, and still have their keys there."""

    @property
    def shared(self) -> Shared:
        reference = parse_reference(self.name)
        may_create = self.may_write and not self.is_forgetting and reference.is_a_name_alone
        return Shared(f'the memory "{self.name}"', reference.candidates, reference.name if may_create else None)

    @property
    def definition(self) -> dict[str, Any]:
        """All that decides a row's identity. A memory can be used only with the one that it was made with."""
        key = self.key
        rules = [
            [[condition.names, sorted(set(condition.normalize)), condition.pattern] for condition in rule.conditions]
            for rule in key.rules
        ]
        definition = {
            'job': 'changes' if self.holds_baselines else 'merge',
            'fields': list(key.fields),
            'ignoreFields': sorted(self.ignore_fields) if key.is_whole_row else [],
            'normalize': sorted(set(key.normalize)),
            'phoneRegion': key.phone_region,
            'matchRules': rules,
            'decimalMark': ',' if key.decimal_mark == ',' and 'number' in key.normalisers else None,
        }
        return {name: value for name, value in definition.items() if value}
