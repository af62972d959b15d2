"""The rows that are not results: errors and the run's summary. They quote no value, and cost nothing."""

from enum import StrEnum
from typing import Any

from dataset_merge.closing.provenance.profiles import SCHEMA_VERSION
from dataset_merge.rows import codec
from dataset_merge.sources.plan import Unreadable

CANONICAL_BYTES_MAX = 1_000_000
DEPTH_MAX = 40


class ErrorReason(StrEnum):
    NO_PROFILE = 'no-profile'
    OTHER_PROFILE = 'other-profile'
    NOTHING_MAPPED = 'nothing-mapped'
    INVALID_JSON = 'invalid-json'
    TOO_LARGE = 'too-large'
    TOO_DEEP = 'too-deep'
    ENRICHED_TOO_LARGE = 'enriched-too-large'


_FIXES: dict[ErrorReason, str] = {
    ErrorReason.NO_PROFILE: 'The row has no supported marker. Give "fieldMappings", or set "profile" to "apify".',
    ErrorReason.OTHER_PROFILE: 'The row is marked with another profile than the one chosen. Set "profile" to "auto".',
    ErrorReason.NOTHING_MAPPED: 'The row has none of the fields that were looked for. Check "fieldMappings".',
    ErrorReason.INVALID_JSON: 'The row is not a JSON object, or has a number too large to read. Mend it in the source.',
    ErrorReason.TOO_LARGE: (
        f'The row has over {CANONICAL_BYTES_MAX:,} bytes. Leave its largest fields out with "fieldsToLoad".'
    ),
    ErrorReason.TOO_DEEP: f'The row has over {DEPTH_MAX} levels. Leave its deepest fields out with "fieldsToLoad".',
    ErrorReason.ENRICHED_TOO_LARGE: (
        'With its provenance, the row is too large to write. Point "fieldMappings" at smaller values, or leave fields '
        'out with "fieldsToLoad".'
    ),
}


def mapping_error(reason: ErrorReason, missing: list[str], canonical_hash: str, lineage: dict[str, Any]) -> bytes:
    error = {'code': reason, 'message': _FIXES[reason], 'missingRequirements': missing}
    return _free(
        'mapping-error', 'rejected', error=error, canonicalOriginalHash=canonical_hash or None, lineage=lineage
    )


def source_error(source: Unreadable) -> bytes:
    error = {'code': source.obstacle, 'message': source.explanation}
    return _free('source-error', 'unreadable', error=error, sourceNumber=source.number)


def run_summary(status: str, totals: dict[str, Any]) -> bytes:
    return _free('run-summary', status, **totals)


def _free(record_type: str, status: str, **content: Any) -> bytes:
    charge = {'event': None, 'chargeable': False, 'reason': record_type.replace('-', '_')}
    head = {'recordType': record_type, 'status': status, 'schemaVersion': SCHEMA_VERSION}
    return codec.dumps(head | content | {'charge': charge})
