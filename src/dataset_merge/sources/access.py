"""What to tell a user whose source cannot be read."""

from contextlib import AbstractContextManager

from dataset_merge.storage.interface import reading

_DATASET_FIX = (
    'Check that your account can open it. Under limited permissions, pick the dataset itself in "datasetIds": run IDs '
    'need full permissions, and a webhook must pass "datasetIds": ["{{resource.defaultDatasetId}}"]. A shareable '
    'link with a signature goes in "files".'
)
_OTHER_FIX = 'Check that your account can open it, and run with full permissions, or pick datasets in "datasetIds".'


def reading_dataset(label: str) -> AbstractContextManager[None]:
    return reading(f'read the dataset "{label}"', _DATASET_FIX)


def reading_source(what: str) -> AbstractContextManager[None]:
    return reading(f'read {what}', _OTHER_FIX)
