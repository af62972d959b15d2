"""Spares big files the pass that checks and counts their rows, where the job can do without it."""

import os
from collections.abc import Container
from pathlib import Path

from dataset_merge.machine import MB
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.sources.wanted import File

BIG_FROM_BYTES = 32 * MB


def local_files(recipe: Recipe, but_for: Container[str] = ()) -> list[str]:
    groups = (group for name, group in recipe.sources.groups.items() if name not in but_for)
    named = (each.location for group in groups for each in group if isinstance(each, File))
    return list(filter(os.path.isfile, named))


def may_check_late(recipe: Recipe) -> bool:
    """False if a run that failed half-way would leave something behind, or if it needs the row count beforehand."""
    request = recipe.sources
    files = local_files(recipe)
    is_sliced = request.offset or request.limit is not None or request.preview_rows or request.fields_to_load
    leaves_a_trace = recipe.functions or recipe.sink.quarantine or not recipe.sink.is_own_dataset
    if is_sliced or leaves_a_trace or recipe.closing:
        return False
    is_local = len(files) == sum(map(len, request.groups.values()))
    return is_local and sum(Path(file).stat().st_size for file in files) >= BIG_FROM_BYTES
