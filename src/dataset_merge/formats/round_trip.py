"""What becomes of a value that is written to a file and read again. An upsert compares rows in that form."""

from typing import Any

from dataset_merge.formats.catalogue import JSON, PARQUET, WORKBOOK, Format
from dataset_merge.formats.cell_values import as_a_cell, encodable
from dataset_merge.formats.workbook.typed_text import date_in
from dataset_merge.rows.content import RoundTrip


def round_trip_of(kind: Format, *, guards_formulas: bool) -> RoundTrip | None:
    """What becomes of a value that is written in this format and read again, or None if it keeps rows exactly."""
    if kind is JSON:
        return None
    if kind is PARQUET:
        return lambda value: value
    if kind is WORKBOOK:
        return _from_a_workbook
    return as_a_cell if guards_formulas else _from_unguarded_text


def _from_a_workbook(value: Any) -> Any:
    if type(value) is not str:
        return value
    moment = date_in(value)
    return moment.isoformat().removesuffix('T00:00:00') if moment else encodable(value)


def _from_unguarded_text(value: Any) -> Any:
    """Removes all that looks like a formula guard, as each run's reader removes one even if none was written."""
    value = as_a_cell(value)
    if type(value) is str and value.startswith(("'", '=')):
        from dataset_merge.formats.delimited.cells import without_a_guard  # noqa: PLC0415 - it needs Arrow

        while (bare := without_a_guard(value)) != value:
            value = bare
    return value
