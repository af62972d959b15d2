"""The run's log."""

import logging


class _WithoutToken(logging.Formatter):
    def __init__(self, layout: str, token: str) -> None:
        super().__init__(layout)
        self._token = token

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        return line.replace(self._token, '***') if self._token else line


def start_logging(handler: logging.Handler, layout: str, token: str, level: int) -> None:
    handler.setFormatter(_WithoutToken(layout, token))
    log = logging.getLogger('dataset_merge')
    log.handlers, log.propagate = [handler], False
    log.setLevel(level)
