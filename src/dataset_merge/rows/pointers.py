"""JSON Pointers (RFC 6901)."""

import re
from typing import Any

from dataset_merge.rows.paths import MISSING

_POINTER = re.compile(r'(?:/(?:[^/~]|~[01])*)+')
_INDEX = re.compile(r'0|[1-9][0-9]{0,8}')


class Pointer:
    def __init__(self, text: str) -> None:
        """Raises ValueError unless the text is a pointer to something inside a row."""
        if not _POINTER.fullmatch(text):
            raise ValueError('should be a JSON Pointer, such as "/author/id", with "~0" for "~" and "~1" for "/"')
        self.text = text
        self.steps = [step.replace('~1', '/').replace('~0', '~') for step in text.split('/')[1:]]
        self._route = [(step, int(step) if _INDEX.fullmatch(step) else None) for step in self.steps]

    def find(self, value: Any) -> Any:
        for key, index in self._route:
            if type(value) is dict:
                value = value.get(key, MISSING)
            elif type(value) is list and index is not None and index < len(value):
                value = value[index]
            else:
                return MISSING
        return value


def escape(step: str) -> str:
    return step.replace('~', '~0').replace('/', '~1')
