"""The run's log."""

import logging


def without_token(text: str, token: str) -> str:
    return text.replace(token, '***') if token else text


class _WithoutToken(logging.Formatter):
    def __init__(self, layout: str, token: str) -> None:
        super().__init__(layout)
        self._token = token

    def format(self, record: logging.LogRecord) -> str:
        return without_token(super().format(record), self._token)


def start_logging(handler: logging.Handler, layout: str, token: str, level: int) -> None:
    handler.setFormatter(_WithoutToken(layout, token))
    log = logging.getLogger('dataset_merge')
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(level)
