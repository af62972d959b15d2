"""What the step and the worker both need to know of a run's functions."""

from dataclasses import dataclass
from typing import Any

from dataset_merge.machine import MB

PRE = 'preDedupTransformFunction'
POST = 'postDedupTransformFunction'
BEFORE_THE_REPORT = 'preCheckFunction'
PAGE_BYTES_MAX = 16 * MB
"""The size at which a page ends early. It is fixed, as the pages must not depend on the run's memory."""
FRAME_BYTES = MB // 2  # rows pass to and from Node in frames, so that no string holds them all


@dataclass(frozen=True)
class Functions:
    """What all of a run's functions share."""

    code: dict[str, str]
    """Each function's code, by the name of its input."""
    custom_data: dict[str, Any] | None
    get_all_rows: bool
    may_be_called_again: bool
    way_to_need_less: str
    page_rows: int | None
    """How many of the rows read go into the first function at a time, or None for all."""
    page_bytes_max: int | None
    saves_the_shared_object: bool
