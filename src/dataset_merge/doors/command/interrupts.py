"""Makes signals raise KeyboardInterrupt at once. asyncio would wait out a blocked write or a long parse."""

import logging
import os
import signal
import sys
import threading
import warnings
from typing import Any

_SECS_UNTIL_RAISED_AGAIN = 0.01
_interrupted = threading.Event()


def interrupt_on_signals() -> None:
    for number in signal.Signals:
        if number.name in ('SIGINT', 'SIGTERM', 'SIGHUP') and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def raise_if_interrupted() -> None:
    """A library can turn the interrupt into an error of its own, as Pydantic does while it builds a model."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


def _interrupt(number: int, _: object) -> None:
    def try_again(ignored: Any) -> None:
        """Python ignores what is raised inside a finaliser, and the job would go on."""
        if ignored.exc_type is KeyboardInterrupt:
            threading.Timer(_SECS_UNTIL_RAISED_AGAIN, os.kill, [os.getpid(), number]).start()

    _interrupted.set()
    sys.unraisablehook = try_again
    logging.disable()  # the tasks that this cuts off would be reported
    warnings.simplefilter('ignore')
    raise KeyboardInterrupt
