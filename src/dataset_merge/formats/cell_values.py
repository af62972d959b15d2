"""How a value goes into a table's cell, where that differs from the value itself."""

from typing import Any

from dataset_merge.rows.values import SPOILT_FROM


def encodable(text: str) -> str:
    """Half of a surrogate pair has no form in UTF-8, so a table holds its escape, as JSON does."""
    return text if text.isascii() else text.encode(errors='backslashreplace').decode()


def as_a_cell(value: Any) -> Any:
    """A huge float becomes text with its point or exponent, so that a rounded ID does not look exact."""
    if type(value) is float and abs(value) >= SPOILT_FROM:
        return repr(value)
    return encodable(value) if type(value) is str else value
