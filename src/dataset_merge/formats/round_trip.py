"""What becomes of a value that is written to a file and read again. An upsert compares rows in that form."""

from typing import Any

from dataset_merge.formats.writing import JSON_SUFFIXES
from dataset_merge.rows.content import RoundTrip
from dataset_merge.rows.values import SPOILT_FROM

_CELL_BYTES_MAX = 2 * 32_767  # the most that a workbook's cell holds, in UTF-16


def round_trip_of(suffix: str, *, guards_formulas: bool) -> RoundTrip | None:
    """The round trip of the format with this suffix, or None if the format keeps rows exactly."""
    if suffix in JSON_SUFFIXES:
        return None
    if suffix == '.parquet':
        return lambda value: value
    if suffix == '.xlsx':
        return _from_a_workbook
    return _from_guarded_text if guards_formulas else _from_unguarded_text


def _from_a_workbook(value: Any) -> Any:
    if type(value) is not str:
        return value
    return _encodable(value).encode('utf-16-le')[:_CELL_BYTES_MAX].decode('utf-16-le', 'ignore')


def _from_guarded_text(value: Any) -> Any:
    if type(value) is float and abs(value) >= SPOILT_FROM:
        return repr(value)
    return _encodable(value) if type(value) is str else value


def _from_unguarded_text(value: Any) -> Any:
    """Removes all that looks like a formula guard, as each run's reader removes one even if none was written."""
    value = _from_guarded_text(value)
    if type(value) is str and value.startswith(("'", '=')):
        from dataset_merge.formats.delimited.formulas import without_a_guard  # noqa: PLC0415 - it needs Arrow

        while (bare := without_a_guard(value)) != value:
            value = bare
    return value


def _encodable(text: str) -> str:
    """Escapes any half of a surrogate pair, as the writers of tables do."""
    return text if text.isascii() else text.encode(errors='backslashreplace').decode()
