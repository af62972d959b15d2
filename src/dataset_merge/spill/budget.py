"""How much each kind of store may hold in memory before it moves to the disk. All the sizes follow from one."""

from dataclasses import dataclass
from typing import Self

from dataset_merge.machine import MB, Machine

SHARE_OF_MEMORY = 1.0
"""Tests make this tiny, so that every store goes to the disk at once, and in many small pieces."""


@dataclass(frozen=True)
class Budget:
    total_bytes: int

    @classmethod
    def of(cls, machine: Machine) -> Self:
        return cls(machine.share_of_memory(SHARE_OF_MEMORY))

    @property
    def piece_bytes(self) -> int:
        """How much is fetched from the disk, or made into a batch, at once."""
        return min(4 * MB, self.total_bytes // 32)

    @property
    def row_store_bytes(self) -> int:
        return self.total_bytes // 16

    @property
    def sorted_run_bytes(self) -> int:
        return min(256 * MB, self.total_bytes // 12)

    @property
    def grouped_value_bytes(self) -> int:
        return self.total_bytes // 10

    @property
    def identity_bytes(self) -> int:
        return self.total_bytes // 4

    @property
    def identities_in_a_python_set(self) -> int:
        return min(50_000, self.total_bytes // 2000)

    @property
    def identities_sorted_at_once(self) -> int:
        return min(1_000_000, self.total_bytes // 128)
