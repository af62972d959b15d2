"""Runs a job from the command line, on the same path as the Actor."""

import asyncio
import codecs
import logging
import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dataset_merge.contract.closing import OUTPUT_KEY
from dataset_merge.doors.command.interrupts import interrupt_on_signals, raise_if_interrupted
from dataset_merge.doors.command.terminal import Messages, ProgressBar, as_text, harmless, say
from dataset_merge.doors.local.job import LocalJob, files_at_risk
from dataset_merge.doors.local.locations import file_location, with_sources
from dataset_merge.doors.local.output import FileOutput, file_number, open_output, refuse_to_overwrite
from dataset_merge.errors import Code, RunError
from dataset_merge.formats.options import WriteOptions
from dataset_merge.logs import start_logging
from dataset_merge.process import collect_between_batches
from dataset_merge.recipe.problems import invalid
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Lines

_FAILED = 1
_WRONG_USE = 2
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_LINES_AT_ONCE = 1000
_FLAGS = {
    'fields': '--fields',
    'keep': '--keep',
    'keepBy': '--keep-by',
    'normalize': '--normalize',
    'ignoreFields': '--ignore-fields',
    'memoryName': '--memory',
    'phoneRegion': '--phone-region',
    'where': '--where',
    'query': '--query',
    'decimalMark': '--decimal-mark',
    'dateOrder': '--date-order',
    'sortBy': '--sort-by',
    'topRows': '--top',
    'fileEncoding': '--encoding',
    'fileSheets': '--sheet',
    'fileOptions': '--file-options',
    'dryRun': '--dry-run',
}
_OTHER_FLAGS = {
    'filterFiles': '--exclude',
    'datasetIdsOfFilterItems': '--exclude',
    'outputWrite': '--upsert',
    'renameColumns': '--rename',
    'compareWith': '--compare-with',
    'compareWithFile': '--compare-with',
}


def run_command(options: Namespace) -> int:
    start_logging(Messages(), '%(message)s', os.environ.get('APIFY_TOKEN', ''), logging.WARNING)
    before = file_number(options.output)
    try:
        interrupt_on_signals()
        with TemporaryDirectory(prefix='dataset-merge-') as scratch:
            return asyncio.run(_run_in(Path(scratch), options))
    except KeyboardInterrupt:
        if file_number(options.output) != before:
            say('Interrupted after the output file was written. If there is a memory, it may lack those rows.')
        else:
            say('Interrupted.' + (' The output file was not touched.' if options.output else ''))
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except RunError as error:
        return _fail(error.code, error.message)
    except OSError as error:
        return _fail(Code.WRITE_REJECTED, f'{error.filename or "The output"} cannot be written: {error.strerror}.')


async def _run_in(scratch: Path, options: Namespace) -> int:
    collect_between_batches()
    given = job_input(options, scratch)
    path = options.output
    # The bar is off when rows are printed to the terminal, as it would garble them.
    bar = ProgressBar(wanted=not options.quiet and bool(path or options.inspect or not sys.stdout.isatty()))
    job = LocalJob(
        scratch,
        owns_the_process=True,
        wants_report=bool(options.records),
        wants_advice=bool(options.records or not options.quiet),
        show_status=bar.show_status if bar.is_on else None,
    )
    draw = partial(bar.draw, f'Writing: {path and path.name}')
    how = WriteOptions(job.door.machine, draw, guards_formulas=not options.no_formula_guard)
    with ExitStack() as stack:
        stack.callback(job.turns.release)
        output = stack.enter_context(open_output(path, how, is_read=options.upsert or options.in_place))
        if options.records:
            options.records.mkdir(parents=True, exist_ok=True)  # so that a wrong folder fails before the work
        summary = await job.run(given, output, partial(_check, options=options))
        raise_if_interrupted()
        if job.recipe and options.records:
            _keep_records(job.records, options.records, _files_read(job.recipe, options))
        if summary.exit_code or not job.recipe:
            return _fail(summary.status, summary.message)
        bar.clear()
        await job.turns.confirm()
        _hand_over(job, job.recipe, output, options)
        await job.save_the_memory()
    if not options.quiet or not summary.complete:
        say(summary.message)
    if not options.quiet:
        for sentence in summary.advice:
            say(f'Advice: {with_flags(sentence)}')
    return 0


def _check(recipe: Recipe, options: Namespace) -> None:
    if not (options.in_place and options.output):
        fix = 'Choose another. To add to that file, use -o with --upsert, and to replace it, -o with --in-place'
        refuse_to_overwrite(options.output, _files_read(recipe, options), fix)
    if recipe.sink.master and not options.upsert:
        raise invalid(
            ['"outputWrite" is for datasets in runs of the Actor. For a file, use -o, with or without --upsert']
        )
    if options.output and not recipe.sink.is_own_dataset:
        raise invalid(["This job's rows go elsewhere or nowhere, so leave -o out"])
    if recipe.sink.to_records and not options.records:
        raise invalid(['"outputTo" is "key-value-store", so add --records to say which folder the records go to'])


def _files_read(recipe: Recipe, options: Namespace) -> list[str]:
    return [*files_at_risk(recipe), *([str(options.input)] if options.input else [])]


def _hand_over(job: LocalJob, recipe: Recipe, output: FileOutput, options: Namespace) -> None:
    """Publishes the output unless the run is dry. Prints any findings, preview, or report that no folder keeps."""
    report = job.record(OUTPUT_KEY) or b''
    if job.news.exists():  # first, as the news could not be found again once the list has it
        with job.news.open('rb') as news:
            _print(job, map(bytes.rstrip, news))
    if recipe.sink.is_own_dataset and not recipe.sink.is_dry:
        output.publish()
    if options.inspect:
        _print(job, [harmless(as_text(codec.loads(report))).encode(errors='replace')])
    elif (recipe.is_a_report or recipe.sink.is_dry) and not options.records:
        say(report.decode(errors='replace'))
    if recipe.sink.is_preview:
        _print(job, job.preview())


def _print(job: LocalJob, lines: Iterable[bytes]) -> None:
    unprinted = iter(lines)
    with open_output(None, WriteOptions(job.door.machine)) as screen:
        while some := list(islice(unprinted, _LINES_AT_ONCE)):
            screen.write(Lines(some))
        screen.publish()


def _keep_records(store: Path, folder: Path, sources: list[str]) -> None:
    for record in store.iterdir():
        if not record.name.startswith(('DEDUP-', 'INPUT')) and not record.name.endswith('__metadata__.json'):
            target = folder / (record.name if record.suffix in ('.json', '.html') else f'{record.name}.json')
            refuse_to_overwrite(target, sources, 'Choose another folder for --records')
            shutil.copyfile(record, target)


def _fail(code: str, message: str) -> int:
    say(f'{code}: {with_flags(message)}')
    return _WRONG_USE if code == Code.INVALID_INPUT else _FAILED


def job_input(options: Namespace, scratch: Path) -> dict[str, Any]:
    given = _read_input_file(options.input) if options.input else {}
    chosen = {name: getattr(options, flag[2:].replace('-', '_')) for name, flag in _FLAGS.items()}
    chosen |= {'output': options.duplicates and 'duplicate-items', 'job': options.inspect and 'inspect'}
    if options.upsert:
        if not options.output:
            raise invalid(['--upsert needs -o, the file to keep up to date'])
        chosen |= {'outputWrite': 'upsert', 'upsertFile': [str(options.output)]}
    if options.rename:
        chosen['renameColumns'] = dict(options.rename)
        if len(set(options.rename)) > len(chosen['renameColumns']):
            raise invalid(['--rename gives one column two new names. Remove one'])
    if options.compare_with:
        location = file_location(options.compare_with, scratch)
        chosen['compareWithFile' if location else 'compareWith'] = location or options.compare_with
    given = with_sources(given, options.sources, options.exclude, scratch)
    return given | {name: value for name, value in chosen.items() if value or type(value) is int}


def with_flags(message: str) -> str:
    """Adds a note that gives the command's flag for each Actor input that the message names."""
    flags = [f'"{name}" is {flag}' for name, flag in (_FLAGS | _OTHER_FLAGS).items() if f'"{name}"' in message]
    return f'{message} (Here {", ".join(flags)}.)' if flags else message


def _read_input_file(path: Path) -> dict[str, Any]:
    try:
        given = codec.loads(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except OSError as error:
        raise invalid([f'"{path}" cannot be read: {error.strerror}']) from None
    except ValueError as error:
        raise invalid([f'"{path}" is not valid JSON: {error}. To read rows from it, leave --input out']) from None
    if not isinstance(given, dict):
        raise invalid([f'"{path}" should hold a JSON object. To read rows from it, give it without --input'])
    return given
