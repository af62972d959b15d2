"""What to tell a user whose source cannot be read."""

from contextlib import AbstractContextManager

from dataset_merge.errors import Code
from dataset_merge.storage.interface import explained

_DATASET_FIX = (
    'Check that your account can open it. Under limited permissions, pick the dataset itself in "datasetIds": run IDs '
    'need full permissions, and a webhook must pass "datasetIds": ["{{resource.defaultDatasetId}}"].'
)
_OTHER_FIX = 'Check that your account can open it, and run with full permissions, or pick datasets in "datasetIds".'


def reading_dataset(label: str) -> AbstractContextManager[None]:
    return reading(f'the dataset "{label}"', _DATASET_FIX)


def reading(what: str, fix: str = _OTHER_FIX) -> AbstractContextManager[None]:
    return explained(f'read {what}', refused=Code.SOURCE_ERROR, unanswered=Code.SOURCE_ERROR, if_forbidden=fix)
