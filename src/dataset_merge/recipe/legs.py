"""Cuts the steps into legs, so that each step whose rows cannot be made twice is followed by a stage."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from dataset_merge.contract.closing import ClosingJob
from dataset_merge.contract.footprint import Trait
from dataset_merge.contract.step import Step
from dataset_merge.recipe.recipe import StagedLeg
from dataset_merge.steps.deduplicate import Deduplicate
from dataset_merge.steps.functions import Function

_NEEDS_ALL_THE_ROWS = Trait.HOLDS_ROWS | Trait.LOOKS_AHEAD | Trait.MAY_FAIL


def staged_legs(steps: Sequence[Step]) -> tuple[StagedLeg, ...]:
    """There are at most two: the first steps as far as they can go by pages, and the rest but for a closing job."""
    legs = []
    start = 0
    pages_end = len(list(takewhile(_can_go_by_pages, steps)))
    staged_end = sum(not isinstance(step, ClosingJob) for step in steps)
    for stop, is_by_pages in ((pages_end, True), (staged_end, False)):
        if any(Trait.IMPURE in step.traits for step in steps[start:stop]):
            has_a_later_function = any(isinstance(step, Function) for step in steps[stop:])
            legs.append(StagedLeg(range(start, stop), is_by_pages, is_last_to_need_node=not has_a_later_function))
            start = stop
    return tuple(legs)


def placed_in(legs: Sequence[StagedLeg], steps: Sequence[Step]) -> tuple[Step, ...]:
    """Tells each deduplication what kind of leg it is in, as that decides how it asks the memory."""
    placed = list(steps)
    for leg in legs:
        for at in leg.steps:
            if isinstance(step := steps[at], Deduplicate):
                placed[at] = replace(step, is_staged=True, is_by_pages=leg.is_by_pages)
    return tuple(placed)


def _can_go_by_pages(step: Step) -> bool:
    if isinstance(step, Deduplicate):
        return step.keeps_first_exact_copies
    return not (step.traits & _NEEDS_ALL_THE_ROWS or step.other_datasets or isinstance(step, ClosingJob))
