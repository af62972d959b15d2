"""Runs a job from the command line, on the same path as the Actor."""

import asyncio
import logging
import os
import shutil
import signal
import sys
from argparse import Namespace
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from tempfile import TemporaryDirectory

from dataset_merge.cli.job_input import job_input
from dataset_merge.cli.output import Output, open_output
from dataset_merge.cli.terminal import Messages, say, show_progress
from dataset_merge.errors import Code, RunError
from dataset_merge.host import Host
from dataset_merge.logs import start_logging
from dataset_merge.machine import Machine
from dataset_merge.report.summary import Summary
from dataset_merge.rows import codec
from dataset_merge.run import Run
from dataset_merge.storage.interface import Storage
from dataset_merge.storage.local import DEFAULT
from dataset_merge.storage.stream import StreamStorage

_FAILED, _WRONG_USE, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141
_PUBLIC_API = 'https://api.apify.com'


def run_command(options: Namespace) -> int:
    token = os.environ.get('APIFY_TOKEN', '')
    start_logging(Messages(), '%(message)s', token, logging.WARNING)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with TemporaryDirectory(prefix='dataset-merge-') as scratch:
            return _run_in(Path(scratch), options, token)
    except KeyboardInterrupt:
        say('Interrupted.' + (' The output file was not touched.' if options.output else ''))
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except RunError as error:
        return _fail(error.code, error.message)
    except OSError as error:
        return _fail(Code.WRITE_REJECTED, f'{error.filename or "The output"} cannot be written: {error.strerror}.')


def _run_in(scratch: Path, options: Namespace, token: str) -> int:
    given, store = job_input(options, scratch, has_token=bool(token)), scratch / 'records'
    store.mkdir()
    (store / 'INPUT').write_bytes(codec.dumps(given))
    with open_output(options.output, scratch) as output:
        summary = asyncio.run(_execute(options, output, scratch, store, token))
        if options.records:
            _keep_records(store, options.records)
        if summary.exit_code:
            return _fail(summary.status, summary.message)
        output.publish()
    if not options.quiet or not summary.complete:
        say(summary.message)
    return 0


async def _execute(options: Namespace, output: Output, scratch: Path, store: Path, token: str) -> Summary:
    async with AsyncExitStack() as stack:
        root = Path(os.environ.get('APIFY_LOCAL_STORAGE_DIR', 'storage'))
        storage = StreamStorage(root, await _connect(token, stack) if token else None, output.stream)
        shows_progress = sys.stderr.isatty() and not options.quiet
        host = Host(
            storage,
            dataset_id=DEFAULT,
            store_id=str(store),
            machine=Machine(scratch),
            token=token,
            api_urls=(_api_url(),),
            show_status=show_progress if shows_progress else None,
            status_every_secs=0.2,
            can_resume=False,
            wants_report=bool(options.records),
        )
        summary = await Run(host).execute()
        if storage.write_error:
            raise storage.write_error
        return summary


async def _connect(token: str, stack: AsyncExitStack) -> Storage:
    from dataset_merge.storage.api import ApiStorage  # noqa: PLC0415 - slower to import than a small file is to merge
    from dataset_merge.storage.transport import AiohttpTransport  # noqa: PLC0415

    transport = await stack.enter_async_context(aclosing(AiohttpTransport()))
    return ApiStorage(transport, _api_url(), token)


def _api_url() -> str:
    return os.environ.get('APIFY_API_BASE_URL', _PUBLIC_API)


def _keep_records(store: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for record in store.iterdir():
        if not record.name.startswith(('DEDUP-', 'INPUT')) and not record.name.endswith('__metadata__.json'):
            has_type = record.suffix in ('.json', '.html')
            shutil.copyfile(record, folder / (record.name if has_type else f'{record.name}.json'))


def _fail(code: str, message: str) -> int:
    say(f'{code}: {message}')
    return _WRONG_USE if code == Code.INVALID_INPUT else _FAILED
