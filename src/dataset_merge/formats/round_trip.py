"""What becomes of a value that is written to a file and read again. An upsert compares rows in that form."""

from typing import Any

from dataset_merge.formats.cell_values import as_a_cell, encodable
from dataset_merge.formats.writing import JSON_SUFFIXES
from dataset_merge.rows.content import RoundTrip


def round_trip_of(suffix: str, *, guards_formulas: bool) -> RoundTrip | None:
    """The round trip of the format with this suffix, or None if the format keeps rows exactly."""
    if suffix in JSON_SUFFIXES:
        return None
    if suffix == '.parquet':
        return lambda value: value
    if suffix == '.xlsx':
        return _from_a_workbook
    return as_a_cell if guards_formulas else _from_unguarded_text


def _from_a_workbook(value: Any) -> Any:
    return encodable(value) if type(value) is str else value


def _from_unguarded_text(value: Any) -> Any:
    """Removes all that looks like a formula guard, as each run's reader removes one even if none was written."""
    value = as_a_cell(value)
    if type(value) is str and value.startswith(("'", '=')):
        from dataset_merge.formats.delimited.formulas import without_a_guard  # noqa: PLC0415 - it needs Arrow

        while (bare := without_a_guard(value)) != value:
            value = bare
    return value
