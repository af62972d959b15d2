"""Where each profile looks in a row for each provenance field."""

from typing import Literal, get_args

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
