"""What the command shows on standard error."""

import logging
import re
import shutil
import sys

_CLEAR_LINE = '\r\x1b[K'
_BAR_WIDTH = 20
_CONTROL_CHARACTERS = re.compile(r'[\x00-\x08\x0b-\x1f\x7f-\x9f]')


def say(text: str) -> None:
    """Messages quote names from users' files, which must not be able to steer the terminal."""
    sys.stderr.write((_CLEAR_LINE if sys.stderr.isatty() else '') + _CONTROL_CHARACTERS.sub('?', text) + '\n')


async def show_progress(line: str, fraction: float) -> None:
    bar = ('#' * round(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, '.')
    sys.stderr.write(_CLEAR_LINE + f'[{bar}] {line}'[: shutil.get_terminal_size().columns - 1])
    sys.stderr.flush()


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(('Warning: ' if record.levelno == logging.WARNING else '') + self.format(record))
