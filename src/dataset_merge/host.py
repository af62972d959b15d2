"""Where a run takes place. The Actor, the command line and the simulation each supply one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from dataset_merge.machine import Machine
from dataset_merge.stopping import Stop
from dataset_merge.storage.interface import Storage


@dataclass(frozen=True)
class Host:
    storage: Storage
    dataset_id: str
    store_id: str
    machine: Machine
    run_id: str | None = None
    """Only on the platform."""
    token: str = ''
    stop: Stop = field(default_factory=Stop)
    show_status: Callable[[str], Awaitable[None]] | None = None
    status_every_secs: float = 5

    def without_token(self, text: str) -> str:
        return text.replace(self.token, '***') if self.token else text
