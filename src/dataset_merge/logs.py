"""The run's log."""

import logging
import sys
from typing import TextIO


class _WithoutToken(logging.Formatter):
    def __init__(self, layout: str, token: str) -> None:
        super().__init__(layout)
        self._token = token

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        return line.replace(self._token, '***') if self._token else line


def start_logging(layout: str, token: str, level: int = logging.INFO, stream: TextIO | None = None) -> None:
    handler = logging.StreamHandler(stream or sys.stderr)
    handler.setFormatter(_WithoutToken(layout, token))
    log = logging.getLogger('dataset_merge')
    log.handlers, log.propagate = [handler], False
    log.setLevel(level)
