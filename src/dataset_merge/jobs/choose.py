"""Picks the class for a job, and imports no other, as start-up time is paid for on every run."""

from typing import Any

from dataset_merge.inputs.common import RunInput
from dataset_merge.jobs.job import Job
from dataset_merge.jobs.merge import Merge


def job_class(job: str, settings: RunInput) -> type[Job[Any]]:
    return Merge
