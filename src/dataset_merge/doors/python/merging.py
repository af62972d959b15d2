"""Runs a job from Python, on the same path as the Actor and the command."""

import asyncio
import logging
import os
import secrets
import shutil
import threading
import weakref
from collections.abc import Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Protocol, TypeVar, Unpack

import msgspec
from pydantic.alias_generators import to_camel

from dataset_merge.contract.closing import OUTPUT_KEY
from dataset_merge.doors.local.job import LocalJob, files_at_risk
from dataset_merge.doors.local.locations import with_sources
from dataset_merge.doors.local.output import open_output, refuse_to_overwrite
from dataset_merge.doors.local.turns import KeptTurns
from dataset_merge.doors.python.keywords import Keywords
from dataset_merge.errors import Code, RunError
from dataset_merge.formats.options import WriteOptions
from dataset_merge.recipe.inputs import Inputs
from dataset_merge.recipe.problems import invalid
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Lines
from dataset_merge.storages.turn import LAPSE_SECS
from dataset_merge.wording import did_you_mean

Outcome = TypeVar('Outcome')

_BYTES_AT_ONCE = 2**18

logging.getLogger('dataset_merge').addHandler(logging.NullHandler())  # else warnings would be printed
Inputs.model_rebuild()  # at import, because threads would race to build it on first use


class Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = str | os.PathLike[str] | Frame | Iterable[Mapping[str, Any]]


class _ThisThread(threading.local):
    """A thread's jobs own their turns together, so that none waits for an earlier result of the same thread."""

    def __init__(self) -> None:
        self._token = secrets.token_hex(4)
        self.jobs_being_taken: list[LocalJob] = []
        """Those with a memory to save, over whose rows the caller is looping."""

    @property
    def owner_of_turns(self) -> str:
        return f'{self._token}{os.getpid()}'  # a forked process has the same token


_this_thread = _ThisThread()


class MergeError(Exception):
    """`code` is one of the summary's error codes. The message names the cause and the fix."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f'{self.code}: {self.message}'


class Result:
    """Iterate it for the rows, as often as you like. They wait on the disk for as long as it lives."""

    def __init__(self, scratch: Path, to: Path | None) -> None:
        self.summary: dict[str, Any] = {}
        self._job = LocalJob(scratch, owns_the_process=False, owner_of_turns=_this_thread.owner_of_turns)
        self._to = to
        self._rows = scratch / 'rows.jsonl'
        self._unread = threading.Timer(LAPSE_SECS, self._job.turns.release)
        """Rows that nobody reads must not keep other runs from the memory for ever."""
        self._unread.daemon = True
        self.discard = weakref.finalize(self, _discard, scratch, self._job.turns, self._unread)
        """Frees the disk at once, and ends the job's turn at its memory."""

    @cached_property
    def report(self) -> dict[str, Any]:
        """The record OUTPUT: what `inspect` or `check-duplicates` found, or else the counts of each step."""
        return codec.loads(self._job.record(OUTPUT_KEY) or b'{}')  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self._being_taken():
            for lines in self._all_lines():
                yield from codec.parse_rows(lines)

    @contextmanager
    def _being_taken(self) -> Iterator[None]:
        """The memory is saved only if the caller has got every row."""
        self._unread.cancel()
        being_taken = _this_thread.jobs_being_taken
        with ExitStack() as stack:
            stack.callback(self._job.turns.release)
            if self._job.recipe and self._job.has_a_memory_to_save:
                with _as_merge_errors():
                    self._refuse_inside_a_loop(self._job.recipe, being_taken)
                    _finished(self._job.return_to_the_memory())
                being_taken.append(self._job)
                stack.callback(being_taken.remove, self._job)
            yield
            self._save_the_memory()

    def _refuse_inside_a_loop(self, recipe: Recipe, being_taken: list[LocalJob]) -> None:
        for job in being_taken:
            is_another = job is not self._job and job.has_a_memory_to_save
            if is_another and job.recipe and set(job.recipe.shared).intersection(recipe.shared):
                raise RunError(
                    Code.STATE_MISMATCH,
                    'A loop over another result with this memory has not ended, so both could give the same row. '
                    'Take each result before you start the next.',
                )

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        """Gives all the rows as one table, with the types that a Parquet file of them would have."""
        from dataset_merge.doors.python.frames import stream_of  # noqa: PLC0415 - Arrow is slow to import

        path = self._rows.with_name(f'{secrets.token_hex(4)}.parquet')
        with self._being_taken(), _as_merge_errors(), open_output(path, self._how) as output:
            for lines in filter(None, self._all_lines()):
                output.write(Lines([line.rstrip() for line in lines]))
            output.publish()
            return stream_of(path, requested_schema)

    def _all_lines(self) -> Iterator[list[bytes]]:
        recipe = self._job.recipe
        assert recipe  # noqa: S101
        yield self._job.preview()
        master = None if recipe.sink.is_dry else recipe.sink.master
        lines_file = self._job.news if master else self._rows
        if lines_file.exists():
            with lines_file.open('rb') as file:
                while lines := file.readlines(_BYTES_AT_ONCE):
                    yield lines
        elif self._to and (not master.reports_changes if master else self.summary['rows']['written']):
            yield from merge(self._to)._all_lines()

    def _run(self, given: dict[str, Any], *, guards_formulas: bool) -> None:
        job = self._job
        self._how = WriteOptions(job.door.machine, guards_formulas=guards_formulas)
        being_taken = _this_thread.jobs_being_taken  # the check is called on the job's own thread

        def check(recipe: Recipe) -> None:
            _check(recipe, self._to)
            self._refuse_inside_a_loop(recipe, being_taken)

        with open_output(self._to or self._rows, self._how, is_read='upsertFile' in given) as output:
            summary = _finished(job.run(given, output, check))
            if summary.exit_code or not job.recipe:
                raise MergeError(str(summary.status), summary.message)
            if job.recipe.shared:
                _finished(job.turns.confirm())
            if job.recipe.sink.is_own_dataset and not job.recipe.sink.is_dry:
                output.publish()
        self.summary = msgspec.to_builtins(summary)
        if self._to or not job.recipe.sink.is_own_dataset:
            self._save_the_memory()
        if job.has_a_memory_to_save:
            self._unread.start()
        else:
            job.turns.release()

    def _save_the_memory(self) -> None:
        with _as_merge_errors():
            if self._job.has_a_memory_to_save:
                _finished(self._job.save_the_memory())


def merge(
    *sources: Source,
    to: str | os.PathLike[str] | None = None,
    exclude: Sequence[Source] = (),
    formula_guard: bool = True,
    **inputs: Unpack[Keywords],
) -> Result:
    """Runs a job to its end, or raises MergeError.

    A source is a path, a link, a dataset, a data frame or an iterable of dicts. `exclude` lists sources of rows to
    leave out. With `to`, the rows are written to that file. The other keywords are the Actor's inputs in snake
    case.
    """
    scratch = Path(mkdtemp(prefix='dataset-merge-'))
    target = Path(to).absolute() if to else None
    result = Result(scratch, target)
    try:
        given = job_input(sources, exclude, inputs, scratch)  # an error in the caller's iterable stays as it is
        if target and given.get('outputWrite') == 'upsert':
            given['upsertFile'] = [str(target)]
        with _as_merge_errors():
            result._run(given, guards_formulas=formula_guard)
    except BaseException as error:
        result.discard()
        if isinstance(error, RunError):
            raise MergeError(error.code.value, error.message) from None
        raise
    return result


def _discard(scratch: Path, turns: KeptTurns, unread: threading.Timer) -> None:
    unread.cancel()
    turns.release()
    shutil.rmtree(scratch, ignore_errors=True)


def _check(recipe: Recipe, to: Path | None) -> None:
    if recipe.uses_sample:
        raise invalid(['Give at least one source, such as "leads.csv" or a list of dicts'])
    if recipe.sink.to_records or (recipe.sink.master and recipe.sink.master.name):
        raise invalid(['"output_to", and "output_write" with a dataset, are for runs of the Actor. Use "to" here'])
    if to and not recipe.sink.is_own_dataset:
        raise invalid(['This job\'s rows go elsewhere or nowhere, so leave "to" out'])
    if to:
        refuse_to_overwrite(to, files_at_risk(recipe), 'Choose another file for "to"')


@contextmanager
def _as_merge_errors() -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise MergeError(error.code.value, error.message) from None
    except OSError as error:
        raise MergeError(Code.WRITE_REJECTED.value, f'The output cannot be written: {error.strerror}.') from error


def _finished(work: Coroutine[None, None, Outcome]) -> Outcome:
    """Runs the coroutine on a thread and a loop of its own, as the caller's thread may have a loop running."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def run() -> Outcome:
        with runner:
            return runner.run(asyncio.wait_for(task, None))

    loop = runner.get_loop()
    task = loop.create_task(work)
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(run).result()
        finally:  # after Ctrl-C the task is still running
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)


def job_input(
    sources: Sequence[Source], lists: Sequence[Source], keywords: Mapping[str, Any], scratch: Path
) -> dict[str, Any]:
    known = Inputs.model_fields
    if unknown := [name for name in keywords if name not in known]:
        raise invalid([f'"{name}" is not a keyword.{did_you_mean(name, known)}' for name in unknown])
    if isinstance(lists, str | os.PathLike):
        raise invalid(['"exclude" should be a list of sources, in square brackets'])
    given = {to_camel(name): _plain(value) for name, value in keywords.items()}
    try:
        codec.dumps(given)
    except TypeError as error:
        raise invalid([f'A keyword holds a value that JSON cannot: {error}']) from None
    main = [_location(source, scratch / f'source {at}.jsonl') for at, source in enumerate(sources, 1)]
    excluded = [_location(source, scratch / f'list {at}.jsonl') for at, source in enumerate(lists, 1)]
    return with_sources(given, main, excluded, scratch)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _location(source: Source, copy: Path) -> str:
    """Rows go to a file, as a job may read them more than once."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if hasattr(source, '__arrow_c_stream__') and not isinstance(source, Result):
        from dataset_merge.doors.python.frames import save_frame  # noqa: PLC0415 - Arrow is slow to import

        copy = copy.with_suffix('.parquet')
        save_frame(source, copy)
    elif isinstance(source, Iterable):
        _save_dicts(source, copy)
    else:
        raise invalid([f'"{copy.stem}" should be a path, a link, a dataset, a data frame or an iterable of dicts'])
    os.utime(copy, (0, 0))  # nothing says when these rows were made
    return str(copy)


def _save_dicts(source: Iterable[Any], copy: Path) -> None:
    with copy.open('wb') as file:
        for number, row in enumerate(source, 1):
            if type(row) is not dict and not isinstance(row, Mapping):
                kind = type(row).__name__
                raise invalid(
                    [f'"{copy.stem}" should give dicts, such as [{{"id": 1}}], and its item {number} is a {kind}']
                )
            try:
                file.write(_as_json(row if type(row) is dict else dict(row)) + b'\n')
            except (TypeError, RecursionError) as error:
                raise invalid([f'Row {number} of "{copy.stem}" holds a value that JSON cannot: {error}']) from None


def _as_json(row: dict[str, Any]) -> bytes:
    try:
        return codec.dumps(row)
    except TypeError:
        return codec.dumps(msgspec.to_builtins(row, builtin_types=[Decimal], enc_hook=_from_a_frame))


def _from_a_frame(value: Any) -> Any:
    """Gives Python's own value for one of NumPy or pandas, without importing either."""
    if type(value).__name__ in ('NAType', 'NaTType'):
        return None
    if isinstance(value, datetime):
        return value.isoformat()
    if hasattr(value, 'to_pytimedelta'):
        return value.to_pytimedelta()
    if hasattr(value, 'dtype') and hasattr(value, 'tolist'):
        if value.dtype.kind in 'Mm':  # in nanoseconds, `tolist` gives a bare number
            return value.astype(str(value.dtype).replace('[ns]', '[us]')).tolist()
        return (value.astype(str).astype(float) if value.dtype.kind == 'f' else value).tolist()  # 0.1 stays 0.1
    raise TypeError(f'its type is {type(value).__name__}')
