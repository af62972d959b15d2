"""What the functions give when they have no result, and how a result is written."""

from datetime import datetime
from typing import Any

from dateutil.relativedelta import relativedelta

from dataset_merge.rows.dates import iso_text
from dataset_merge.rows.meanings import Placeholder
from dataset_merge.rows.ordering import UNLIKE
from dataset_merge.rows.paths import MISSING


def as_json(value: Any) -> Any:
    if type(value) is datetime:
        return iso_text(value)
    return None if value is MISSING or type(value) is relativedelta else value


def all_as_json(values: list[Any]) -> list[Any]:
    is_plain = set(map(type, values)).isdisjoint([datetime, relativedelta, type(MISSING)])
    return values if is_plain else list(map(as_json, values))


def without_a_result(*values: Any) -> Any:
    return None if any(value is None or type(value) is Placeholder for value in values) else UNLIKE
