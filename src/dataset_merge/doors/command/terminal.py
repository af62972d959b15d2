"""What the command shows on standard error."""

import logging
import os
import re
import sys
import time
from contextlib import suppress

from dataset_merge.report.status import status_line

_CLEAR_LINE = '\r\x1b[K'
_BAR_WIDTH = 20
_USUAL_COLUMNS = 80
_CONTROL_CHARACTERS = re.compile(r'[\x00-\x08\x0b-\x1f\x7f-\x9f]')
_SECS_BEFORE_A_BAR = 0.3


def say(text: str) -> None:
    _write((_CLEAR_LINE if _can_redraw() else '') + harmless(text) + '\n')


class ProgressBar:
    def __init__(self, *, wanted: bool) -> None:
        self.is_on = wanted and _can_redraw()
        self._started = time.monotonic()
        self._is_drawn = False
        self._idle_line = status_line(None, 0, 0)

    def draw(self, line: str, fraction: float) -> None:
        if self.is_on and time.monotonic() - self._started >= _SECS_BEFORE_A_BAR:
            bar = ('#' * round(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, '.')
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
            _write(_CLEAR_LINE + harmless(f'[{bar}] {line}')[: columns - 1])
            self._is_drawn = True

    async def show_status(self, line: str, fraction: float) -> None:
        """Draws the run's status, but not an idle one, which would flicker over the progress of reading a file."""
        if line != self._idle_line or not self._is_drawn:
            self.draw(line, fraction)

    def clear(self) -> None:
        if self._is_drawn:
            _write(_CLEAR_LINE)


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(('Warning: ' if record.levelno == logging.WARNING else '') + self.format(record))


def _can_redraw() -> bool:
    return sys.stderr.isatty() and os.environ.get('TERM') != 'dumb'


def harmless(text: str) -> str:
    """Replaces control characters, so that names quoted from users' files cannot steer the terminal."""
    return _CONTROL_CHARACTERS.sub('?', text)


def _write(text: str) -> None:
    with suppress(OSError):  # nobody is listening, as after `2>&1 | head`
        sys.stderr.write(text)
        sys.stderr.flush()
