"""The Actor's lifecycle: the platform's events in, the status message and the exit code out."""

import asyncio
import logging
import os
from contextlib import AsyncExitStack, aclosing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from apify import Actor, Configuration, Event
from apify.events import ApifyEventManager

from dataset_merge.concurrency import Reason, Stop
from dataset_merge.door import Door
from dataset_merge.logs import start_logging
from dataset_merge.machine import Machine
from dataset_merge.process import collect_between_batches
from dataset_merge.report.summary import CHECKPOINTED, Summary
from dataset_merge.run.run import Run
from dataset_merge.storages.api import ApiStorage
from dataset_merge.storages.interface import RefusedError, UnansweredError
from dataset_merge.storages.local import DEFAULT, LocalStorage
from dataset_merge.storages.transport import AiohttpTransport, unzip_quickly
from dataset_merge.storages.turns import Turns

log = logging.getLogger('dataset_merge')

_SECS_BEFORE_TIMEOUT = 30
_STATUS_PATIENCE_SECS = 10
_WAIT_FOR_THE_PLATFORM_SECS = {Reason.MIGRATION: 300, Reason.ABORT: 40, Reason.TIMEOUT: _SECS_BEFORE_TIMEOUT + 10}


async def main() -> int:
    start_logging(
        logging.StreamHandler(), '%(levelname)-7s %(message)s', os.environ.get('APIFY_TOKEN', ''), logging.INFO
    )
    unzip_quickly()
    collect_between_batches()
    stop = Stop()
    async with AsyncExitStack() as stack:
        has_started = await _start_the_sdk(stack, stop)
        config = Actor.configuration
        transport = await stack.enter_async_context(aclosing(AiohttpTransport()))
        tier = os.environ.get('APIFY_USER_PRICING_TIER', '')
        api = ApiStorage(transport, config.api_base_url, config.token or '', config.actor_run_id or '', tier)
        with TemporaryDirectory(prefix='dataset-merge-') as scratch:
            door = (_on_platform if config.is_at_home else _on_this_machine)(config, api, Path(scratch), stop)
            summary = await Run(door).execute(
                config.input_key, partial(_announce, api if config.is_at_home else None, stop)
            )
        _log_the_end(summary)
        if has_started:
            Actor.exit_code = summary.exit_code
        if config.is_at_home:
            await _leave_the_platform(api, summary, stop)
    return summary.exit_code


async def _start_the_sdk(stack: AsyncExitStack, stop: Stop) -> bool:
    """Starts the SDK, and says whether that worked.

    The SDK is only needed to announce a migration or an abort. Without it a run loses time but no row, so it goes on.
    """

    async def on_migration() -> None:
        stop.request(Reason.MIGRATION)

    async def on_abort() -> None:
        stop.request(Reason.ABORT)

    # The SDK would log a traceback for what the warning below says in a line.
    logging.getLogger(ApifyEventManager.__module__).addFilter(lambda record: not record.exc_info)
    try:
        await stack.enter_async_context(Actor(exit_process=False))
    except Exception as error:  # noqa: BLE001
        log.warning(
            'The Apify SDK did not start (%s), so a migration or an abort will come unannounced.', type(error).__name__
        )
        return False
    Actor.on(Event.MIGRATING, on_migration)
    Actor.on(Event.ABORTING, on_abort)
    return True


def _on_platform(config: Configuration, api: ApiStorage, scratch: Path, stop: Stop) -> Door:
    if config.timeout_at:  # the platform sends no event before a timeout
        left = (config.timeout_at - datetime.now(UTC)).total_seconds()
        asyncio.get_running_loop().call_later(left - min(_SECS_BEFORE_TIMEOUT, left / 4), stop.request, Reason.TIMEOUT)
    return Door(
        api,
        dataset_id=config.default_dataset_id or '',
        store_id=config.default_key_value_store_id or '',
        machine=Machine(scratch, config.memory_mbytes),
        turns=Turns(api, config.actor_run_id),
        run_id=config.actor_run_id,
        token=config.token or '',
        api_urls=(config.api_base_url, config.api_public_base_url),
        public_api_url=config.api_public_base_url,
        stop=stop,
        show_status=partial(_show_progress, api),
    )


def _on_this_machine(config: Configuration, api: ApiStorage, scratch: Path, stop: Stop) -> Door:
    storage = LocalStorage(Path(config.storage_dir), api if config.token else None)
    if config.purge_on_start:
        storage.empty_default_dataset()
    return Door(
        storage,
        DEFAULT,
        DEFAULT,
        Machine(scratch),
        Turns(storage, None),
        token=config.token or '',
        api_urls=(config.api_base_url,),
        stop=stop,
        show_status=partial(_show_progress, None),
    )


async def _show_progress(api: ApiStorage | None, line: str, _: float) -> None:
    log.info('%s', line)
    if api:
        await _set_status(api, line, final=False)


async def _set_status(api: ApiStorage, message: str, *, final: bool) -> None:
    with suppress(RefusedError, UnansweredError, TimeoutError):  # a status is not worth failing, or delaying, a run
        await asyncio.wait_for(api.show_status(message, final=final), _STATUS_PATIENCE_SECS)


def _log_the_end(summary: Summary) -> None:
    failed = summary.exit_code and summary.status != CHECKPOINTED
    log.log(logging.ERROR if failed else logging.INFO, '%s: %s', summary.status, summary.message)


async def _announce(api: ApiStorage | None, stop: Stop, summary: Summary) -> None:
    is_moving = summary.status == CHECKPOINTED and stop.reason is Reason.MIGRATION
    if api:
        await _set_status(api, summary.message, final=not is_moving)


async def _leave_the_platform(api: ApiStorage, summary: Summary, stop: Stop) -> None:
    stopped_for = stop.reason if summary.status == CHECKPOINTED else None
    if stopped_for is Reason.MIGRATION:
        with suppress(RefusedError, UnansweredError):  # the platform then moves the run in its own time
            await api.reboot()
    if stopped_for:  # exiting would mark the run as succeeded or failed, and it is neither
        await asyncio.sleep(_WAIT_FOR_THE_PLATFORM_SECS[stopped_for])
