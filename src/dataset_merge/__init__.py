"""Merges, deduplicates, cleans and traces scraped datasets."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dataset_merge.doors.python.merging import MergeError, Result, merge

__all__ = ['MergeError', 'Result', 'merge']


def __getattr__(name: str) -> Any:
    """Imports the public names on first use, as the Actor and the command also start by importing this package."""
    if name not in __all__:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    from dataset_merge.doors.python import merging  # noqa: PLC0415

    return getattr(merging, name)
