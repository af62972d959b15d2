"""What the command shows to a person: messages, a progress bar, and the findings of `--inspect`."""

import json
import logging
import os
import re
import sys
import time
from contextlib import suppress
from shlex import quote
from typing import Any

from dataset_merge.report.summary import status_line
from dataset_merge.wording import counted

_CLEAR_LINE = '\r\x1b[K'
_BAR_WIDTH = 20
_USUAL_COLUMNS = 80
_CONTROL_CHARACTERS = re.compile(r'[\x00-\x08\x0b-\x1f\x7f-\x9f]')
_SECS_BEFORE_A_BAR = 0.3
_NAME_WIDTH_MAX = 48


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


def as_text(findings: dict[str, Any]) -> str:
    columns = findings['columns']
    about = ', with counts estimated from a sample' if findings['estimated'] else ''
    width = min(_NAME_WIDTH_MAX, max(map(len, ['Column', *(column['name'] for column in columns)])))
    lines = [f'{counted(findings["rows"], "row")}{about}.', '']
    lines += [f'{"Column":{width}}  {"Kind":8}{"Filled":>12}{"Distinct":>12}']
    lines += [
        f'{column["name"]:{width}}  {column["kind"]:8}{column["filled"]:12,}{column["distinct"]:12,}'
        for column in columns
    ]
    lines += ['', 'Likely keys, the best first:' if findings['keys'] else 'No field identifies a row.']
    for key in findings['keys']:
        normalize = f' --normalize {",".join(key["normalize"])}' if key['normalize'] else ''
        lines += [f'  --fields {quote(",".join(key["fields"]))}{normalize} removes {counted(key["duplicates"], "row")}']
    return '\n'.join([*lines, '', 'As an input:', json.dumps(findings['input'], ensure_ascii=False)])
