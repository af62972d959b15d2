"""The memory and disk that a run may use. A run stops with advice before it is killed for want of either."""

import errno
import os
import shutil
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from dataset_merge.errors import Code, RunError

if TYPE_CHECKING:
    import psutil

MB = 2**20
_USUAL_MEMORY_MB = 512
_MEMORY_HEADROOM_MB = 40
_DISK_HEADROOM_MB = 48
_ROOMY_SHARE = 0.7
_serial = count()


def private_memory_mb(pid: int | None = None) -> float:
    """The memory that a process uses, not counting mapped files, which the kernel drops before it kills anything."""
    used = _process(pid or os.getpid()).memory_info()
    return float((used.rss - getattr(used, 'shared', 0)) / MB)


@lru_cache(maxsize=2)
def _process(pid: int) -> 'psutil.Process':
    """Finding a process takes longer than asking for its memory, which is done for every batch."""
    import psutil  # noqa: PLC0415 - only a run with a memory limit needs it

    return psutil.Process(pid)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Machine:
    scratch: Path
    """A folder that is removed when the process ends."""
    memory_mb: int | None = None
    """The platform's memory limit, or None off the platform. The disk's limit is twice as much."""

    @property
    def on_platform(self) -> bool:
        return self.memory_mb is not None

    def share_of_memory(self, fraction: float) -> int:
        """That fraction of the memory in bytes, for sizing buffers. With no limit, the usual memory is assumed."""
        return int((self.memory_mb or _USUAL_MEMORY_MB) * MB * fraction)

    def new_file(self, suffix: str = '') -> Path:
        return self.scratch / f'{next(_serial)}{suffix}'

    def check_memory(self, about_to_use_bytes: int = 0) -> None:
        if self.memory_mb and private_memory_mb() + about_to_use_bytes / MB > self.memory_mb - _MEMORY_HEADROOM_MB:
            raise self.out_of('memory')

    def free_memory_bytes(self) -> int | None:
        """The memory that the run may still take, or None if there is no limit."""
        return self.memory_mb and max(1, int((self.memory_mb - _MEMORY_HEADROOM_MB - private_memory_mb()) * MB))

    def free_disk_bytes(self) -> int:
        free = shutil.disk_usage(self.scratch).free
        if self.memory_mb:
            used = sum(path.stat().st_size for path in self.scratch.rglob('*'))
            free = min(free, 2 * self.memory_mb * MB - used)
        return free - _DISK_HEADROOM_MB * MB

    def check_disk(self) -> None:
        self.is_short_of_disk()

    def is_short_of_disk(self) -> bool:
        """Whether the disk is full enough that scratch data is worth compressing. Raises if no space is left."""
        if (free := self.free_disk_bytes()) <= 0:
            raise self.out_of('disk')
        return self.memory_mb is not None and free < _ROOMY_SHARE * 2 * self.memory_mb * MB

    def out_of(self, resource: str, other_fix: str = '') -> RunError:
        if not self.memory_mb:
            fix = 'Free some, or point TMPDIR at a larger disk' if resource == 'disk' else 'Use a larger machine'
            return RunError(Code.RESOURCE_LIMIT, f'This machine is out of {resource}. {fix}{other_fix}.')
        size = self.memory_mb * (2 if resource == 'disk' else 1)
        return RunError(
            Code.RESOURCE_LIMIT,
            f'The job needs more than the {size} MB of {resource} that this run has. Resurrect it with more memory '
            f'({2 * self.memory_mb} MB or above, which also gives more disk) and it carries on{other_fix}.',
        )
