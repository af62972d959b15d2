"""Stops a run whose key fields are misspelt, before it throws every row away or keeps every duplicate."""

from collections.abc import Sequence

from dataset_merge.errors import RunError
from dataset_merge.report.summary import Tally
from dataset_merge.rows.survey import Survey

_ROWS_TO_BE_SURE = 2


def key_error(found: Survey, fields: Sequence[str], setting: str = '"fields"') -> RunError | None:
    none_found = found.rows >= _ROWS_TO_BE_SURE and set(found.absent) == set(fields)
    wrong = found.absent if none_found else found.misspelt(fields)
    return found.error(wrong, setting) if wrong else None


def check_key_fields(found: Survey, fields: Sequence[str], tally: Tally, setting: str = '"fields"') -> None:
    if error := key_error(found, fields, setting):
        raise error
    for name in found.absent if found.rows else ():
        tally.warn(f'No row has the field "{name}", so it played no part in matching.')
