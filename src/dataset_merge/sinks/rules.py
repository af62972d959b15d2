"""How rows are to be sent."""

from dataclasses import dataclass, replace

from dataset_merge.machine import MB, Machine

DATASET_ROW_BYTES_MAX = 9 * MB - len('[]')
"""The largest row that fits the platform's limit on a request."""
RECORD_BYTES = 8 * MB
APPEND_BYTES = 4 * MB
"""Larger appends are no faster, and hold more memory."""

WINDOW_REQUESTS = 100
WINDOW_ROWS_MIN = 10_000
WINDOW_ROWS_MAX = 50_000
"""A checkpoint costs two record writes, as much as 20 rows. After a crash, up to two windows are read back."""
WINDOW_BYTES = 160 * MB
WINDOW_SECS = 60
_IN_FLIGHT_SHARE = 1 / 20


@dataclass(frozen=True)
class Rules:
    rows_per_append: int
    parallel_appends: int
    rows_per_record: int
    parallel_records: int
    stop_on_unknown: bool
    unknown_wait_secs: float
    bytes_in_flight: int = 0
    """The most bytes that may be in flight, which is set from the memory that the process has."""

    @property
    def rows_in_flight(self) -> int:
        return self.rows_per_append * self.parallel_appends

    def fitted_to(self, machine: Machine) -> 'Rules':
        return replace(self, bytes_in_flight=machine.share_of_memory(_IN_FLIGHT_SHARE))

    def one_append_at_a_time(self) -> 'Rules':
        """Gives rules with one append at a time, which is made large enough to keep as many rows in flight."""
        return replace(self, rows_per_append=self.rows_in_flight, parallel_appends=1)

    @property
    def window_rows(self) -> int:
        """The rows between checkpoints. If an unknown append stops the run, that is only as many as are in flight."""
        if self.stop_on_unknown:
            return self.rows_in_flight
        return min(WINDOW_ROWS_MAX, max(WINDOW_ROWS_MIN, WINDOW_REQUESTS * self.rows_per_append))

    @property
    def rows_reserved_ahead(self) -> int:
        """How far ahead the journal allows sending: usually two windows, so sending goes on during a checkpoint."""
        return self.window_rows * (1 if self.stop_on_unknown else 2)
