"""Picks the class for a job, and imports no other, as start-up time is paid for on every run."""
# ruff: noqa: PLC0415

from typing import Any

from dataset_merge.inputs.common import RunInput
from dataset_merge.inputs.merge import MergeInput
from dataset_merge.jobs.job import Job


def job_class(settings: RunInput) -> type[Job[Any]]:
    if isinstance(settings, MergeInput) and settings.has_functions:
        from dataset_merge.jobs.merge_with_functions import MergeWithFunctions

        return MergeWithFunctions
    from dataset_merge.jobs.merge import Merge

    return Merge
