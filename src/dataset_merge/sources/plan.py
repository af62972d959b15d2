"""The frozen plan. A run without user code is a pure function of its input and this."""

from datetime import datetime
from enum import StrEnum
from http import HTTPStatus

import msgspec

from dataset_merge.errors import RunError
from dataset_merge.sources.wanted import MAIN
from dataset_merge.storages.interface import RefusedError


class Source(msgspec.Struct, rename='camel', omit_defaults=True, kw_only=True):
    group: str
    label: str
    """What `__datasetId__` holds: the reference as the user wrote it, or for a run its dataset's ID."""
    count: int
    start: int = 0
    stop: int
    row_bytes: int = 0
    """A first guess, for sizing reads."""
    dataset_id: str | None = None
    run_id: str | None = None
    copy_of: int | None = None
    """For a source that is not a dataset: its index in its group of the `SourceRequest`."""
    sha256: str | None = None
    is_estimate: bool = False
    """Whether `count` is a guess, as it is on the command line for a big file that is not counted first."""
    is_table: bool = False
    fills_every_column: bool = False
    """Whether its format gives each row every column, so that an empty cell may stand for a field that it lacks."""
    sheets: tuple[tuple[str, int], ...] = ()
    """If several sheets of a workbook were read, the name of each and its number of rows."""
    is_own_output: bool = False
    number: int = 0
    """The entry of its group that it came from, counted from 1. The datasets of one history share a number."""

    @property
    def size(self) -> int:
        return self.stop - self.start


class Obstacle(StrEnum):
    NOT_FOUND = 'not-found'
    FORBIDDEN = 'forbidden'

    @classmethod
    def behind(cls, error: RunError) -> 'Obstacle | None':
        """None for any other failure, as trying again may mend it."""
        status = error.__cause__.status if isinstance(error.__cause__, RefusedError) else 0
        return {HTTPStatus.NOT_FOUND.value: cls.NOT_FOUND, HTTPStatus.FORBIDDEN.value: cls.FORBIDDEN}.get(status)


class Unreadable(msgspec.Struct):
    number: int
    obstacle: Obstacle

    @property
    def label(self) -> str:
        return f'source {self.number}' + (' (no access)' if self.obstacle is Obstacle.FORBIDDEN else '')

    @property
    def explanation(self) -> str:
        advice = 'It does not exist, or has expired. Check its spelling.'
        if self.obstacle is Obstacle.FORBIDDEN:
            advice = (
                'This run may not read it. Check that your account can open it, and under limited permissions pick the '
                'dataset itself in "datasetIds".'
            )
        return f'Source {self.number} could not be read. {advice}'


class Plan(msgspec.Struct, rename='camel'):
    sources: list[Source]
    missing: list[str]
    secret: int
    """Seeds the hashes of identities, so that nobody can craft two keys that collide."""
    made_at: datetime
    unreadable: list[Unreadable] = []
    is_own_output_listed: bool = False
    """The dataset that the run appends to is also one of its lists, whether or not it exists yet."""
    pipeline: str | None = None
    """As it was downloaded."""
    input_groups: dict[str, str] = {}
    """For each other dataset that a step names, its group."""

    def group(self, name: str = MAIN) -> dict[int, Source]:
        return {index: source for index, source in enumerate(self.sources) if source.group == name}

    def size(self, name: str = MAIN) -> int:
        return sum(source.size for source in self.group(name).values())


def keep_first(sources: list[Source], rows: int) -> None:
    for source in sources:
        source.stop = min(source.stop, source.start + rows)
        rows -= source.size


def apply_slice(sources: list[Source], offset: int, limit: int | None, *, combined: bool) -> None:
    before = 0
    for source in sources:
        source.start = min(source.count, max(0, offset - before))
        source.stop = source.count if limit is None else min(source.count, max(0, offset + limit - before))
        before += source.count if combined else 0
