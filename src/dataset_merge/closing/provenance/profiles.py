"""Where each profile looks in a row for each provenance field, as JSON Pointers (RFC 6901)."""

import re
from typing import Any, Literal, get_args

from dataset_merge.rows.paths import MISSING

_POINTER = re.compile(r'(?:/(?:[^/~]|~[01])*)+')
_INDEX = re.compile(r'0|[1-9][0-9]{0,8}')
SCHEMA_VERSION = '1.0.0'
NORMALIZER_VERSION = 'actor-dataset-provenance-normalizer/1.0.0'

MarkedProfile = Literal['AP-002', 'AP-003', 'AP-014', 'AP-021', 'AP-027']
ProfileChoice = Literal['auto', 'apify', 'generic', MarkedProfile]
AUTO = 'auto'
APIFY = 'apify'
GENERIC = 'generic'
MARKED: tuple[str, ...] = get_args(MarkedProfile)
MARKERS = ('/actor/id', '/actorId', '/schema/actorId')

MAPPABLE = ('actorId', 'runId', 'entityKey', 'sourceId', 'sourceUrl', 'retrievedAt', 'rights', 'status')
_OF_A_RUN = ('taskId', 'buildId', 'buildNumber', 'runStatus', 'runStartedAt', 'runFinishedAt')
FIELDS = tuple(sorted([*MAPPABLE, 'actorName', *_OF_A_RUN]))
"""Every provenance field, in the order of canonical JSON."""
VOLATILE = ('runId', 'retrievedAt')
"""The fields that the enriched hash leaves out, even when the row itself states them."""

RunFacts = dict[str, str | None]
"""What is known of a run, keyed by provenance field."""
PointersByField = dict[str, tuple[str, ...]]
"""For each field, the pointers to try in turn."""

_ENVELOPE: PointersByField = {
    'actorId': MARKERS,
    'actorName': ('/actor/name',),
    'runId': ('/run/id',),
    'entityKey': ('/entity/key',),
    'sourceId': ('/sources/0/sourceId',),
    'sourceUrl': ('/sources/0/sourceUrl',),
    'retrievedAt': ('/sources/0/retrievedAt',),
    'rights': ('/sources/0/rights',),
    'status': ('/data/status',),
}
TABLES: dict[str, PointersByField] = {
    **dict.fromkeys(MARKED, _ENVELOPE),
    APIFY: {'sourceUrl': ('/url',), 'retrievedAt': ('/scrapedAt',)},
    GENERIC: {},
}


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
