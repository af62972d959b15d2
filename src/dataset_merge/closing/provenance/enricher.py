"""Turns each row of one source into an enriched row, or into a free row that says why not and quotes no value."""

from enum import StrEnum
from hashlib import sha256
from typing import Any

import msgspec

from dataset_merge.closing.provenance.canonical import Spelt, canonical, spell_out
from dataset_merge.closing.provenance.fields import FieldReader
from dataset_merge.closing.provenance.profiles import (
    APIFY,
    AUTO,
    GENERIC,
    MARKED,
    MARKERS,
    NORMALIZER_VERSION,
    SCHEMA_VERSION,
    Pointer,
    RunFacts,
)
from dataset_merge.rows import codec
from dataset_merge.sinks.charging import ENRICHED_ROW
from dataset_merge.sinks.rules import RECORD_BYTES
from dataset_merge.sources.plan import Unreadable

CANONICAL_BYTES_MAX = 1_000_000
DEPTH_MAX = 40
_ENRICHED_BYTES_MAX = RECORD_BYTES - len('[]')
_SCHEMA_VERSION = b'"schemaVersion":%b' % canonical(SCHEMA_VERSION)
_NORMALIZER_VERSION = b'"normalizerVersion":%b' % canonical(NORMALIZER_VERSION)
_CHARGE = codec.dumps({'event': ENRICHED_ROW, 'chargeable': True, 'reason': 'schema_valid_enriched_row'})

# _IDENTITY and _CONTENT are hashed as they stand, so they are laid out as canonical JSON.
_IDENTITY = b'[%b,%b,"%b","%b"]'
_CONTENT = b'{"canonicalOriginal":"%%b","fields":{%%b},%b,"profile":"%%b",%b,"unmappedSourceFields":%%b}' % (
    _NORMALIZER_VERSION,
    _SCHEMA_VERSION,
)
_RESULT = (
    b'{"recordType":"result","status":"enriched","enrichedRowId":"%%b","original":%%b,"_provenance":{%b,%b,'
    b'"profile":"%%b","evidence":%%b,"fields":{%%b},"lineage":%%b,"offset":%%b},"unmappedSourceFields":%%b,'
    b'"hashes":{"algorithm":"sha256","rawOriginal":"%%b","canonicalOriginal":"%%b","canonicalEnriched":"%%b"}},'
    b'"charge":%b}'
) % (_SCHEMA_VERSION, _NORMALIZER_VERSION, _CHARGE)

_MARKERS = [(Pointer(marker), codec.dumps({'decision': 'marker', 'pointer': marker})) for marker in MARKERS]
_MARKED_FIELDS = [pointer.steps[0] for pointer, _ in _MARKERS]
_BY_INPUT = codec.dumps({'decision': 'profile-input', 'pointer': None})
_BY_DEFAULT = codec.dumps({'decision': 'default', 'pointer': None})
_BY_MAPPINGS = codec.dumps({'decision': 'field-mappings', 'pointer': None})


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


class Outcome(msgspec.Struct, gc=False):
    row: bytes
    rejection: ErrorReason | None
    profile: str = ''
    states: tuple[str, ...] = ()


class _RejectedError(Exception):
    def __init__(self, reason: ErrorReason, missing: list[str] | None = None) -> None:
        self.reason = reason
        self.missing = missing or []


class Enricher:
    def __init__(
        self, profile: str, mappings: dict[str, str], run: RunFacts, lineage: dict[str, Any], *, falls_back: bool
    ) -> None:
        self._falls_back = falls_back
        self._profile = profile
        self._mappings = mappings
        self._run = run
        self._lineage = lineage
        self._open_lineage = codec.dumps(lineage)[:-1]
        self._source = canonical(lineage['datasetId'] or lineage['sourceNumber'])
        self._readers: dict[tuple[str, bytes], FieldReader] = {}

    def enrich(self, row: bytes, offset: int | None) -> Outcome:
        canonical_hash = b''
        try:
            spelt = _parse(row)
            canonical_hash = _hash(spelt.canonical)
            if len(spelt.canonical) > CANONICAL_BYTES_MAX:
                raise _RejectedError(ErrorReason.TOO_LARGE)  # noqa: TRY301
            return self._wrap(row, spelt, canonical_hash, offset)
        except _RejectedError as rejected:
            lineage = self._lineage | {'offset': offset}
            error = mapping_error(rejected.reason, rejected.missing, canonical_hash.decode(), lineage)
            return Outcome(error, rejected.reason)

    def _wrap(self, row: bytes, spelt: Spelt, canonical_hash: bytes, offset: int | None) -> Outcome:
        choice = self._choose_profile(spelt.value)
        profile, evidence = choice
        if (reader := self._readers.get(choice)) is None:
            run = self._run if profile == APIFY else {}
            marker = codec.loads(evidence)['pointer']
            reader = FieldReader(profile, self._mappings, run, marker)
            self._readers[choice] = reader
        reading = reader.read(spelt)
        if not reading.found_any and profile != APIFY:
            raise _RejectedError(ErrorReason.NOTHING_MAPPED, reader.pointers)
        name = profile.encode()
        unmapped = reader.unmapped(spelt)
        at = b'null' if offset is None else b'%d' % offset
        row_id = _hash(_IDENTITY % (self._source, at, name, canonical_hash))
        content_hash = _hash(_CONTENT % (canonical_hash, reading.hashed, name, unmapped))
        enriched = _RESULT % (
            row_id, row, name, evidence, reading.fields, self._open_lineage, at, unmapped,
            _hash(spelt.plain), canonical_hash, content_hash,
        )  # fmt: skip
        if len(enriched) > _ENRICHED_BYTES_MAX:
            raise _RejectedError(ErrorReason.ENRICHED_TOO_LARGE)
        return Outcome(enriched, None, profile, reading.states)

    def _choose_profile(self, value: codec.Row) -> tuple[str, bytes]:
        if self._profile in (APIFY, GENERIC):
            return self._profile, _BY_INPUT
        if not value.keys().isdisjoint(_MARKED_FIELDS):
            for pointer, evidence in _MARKERS:
                if type(marked := pointer.find(value)) is str and marked in MARKED:
                    if self._profile not in (AUTO, marked):
                        raise _RejectedError(ErrorReason.OTHER_PROFILE)
                    return marked, evidence
        if self._profile != AUTO:
            return self._profile, _BY_INPUT
        if self._falls_back:
            return APIFY, _BY_DEFAULT
        if not self._mappings:
            raise _RejectedError(ErrorReason.NO_PROFILE, [*MARKERS, 'fieldMappings'])
        return GENERIC, _BY_MAPPINGS


def _parse(row: bytes) -> Spelt:
    if len(row) > _ENRICHED_BYTES_MAX:  # parsing it could take all the memory, and it could not be written anyway
        raise _RejectedError(ErrorReason.TOO_LARGE)
    if codec.is_deeper_than(row, DEPTH_MAX):
        raise _RejectedError(ErrorReason.TOO_DEEP)
    try:
        spelt = spell_out(row)
    except ValueError:
        raise _RejectedError(ErrorReason.INVALID_JSON) from None
    if type(spelt.value) is not dict:
        raise _RejectedError(ErrorReason.INVALID_JSON)
    return spelt


def _hash(text: bytes) -> bytes:
    return sha256(text).hexdigest().encode()
