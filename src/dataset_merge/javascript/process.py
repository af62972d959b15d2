"""The Node process: starting it, talking to it, watching its memory, and explaining its death."""

import asyncio
import os
import signal
import socket
import struct
from contextlib import suppress
from typing import Any

import psutil

from dataset_merge.concurrency import abandon
from dataset_merge.errors import Code, RunError
from dataset_merge.javascript.failures import function_log
from dataset_merge.javascript.packages import NODE_FILES
from dataset_merge.machine import MB, Machine, private_memory_mb
from dataset_merge.rows import codec

_LENGTHS = struct.Struct('>II')
_OUTSIDE_THE_HEAP_MB = 160  # for Python, and for Node's own code, buffers and young generation
_FIRST_COLLECTION_MB_MAX = 1024
_HEAP_SHARE = 0.9
_KILL_MARGIN_MB = 12
_WATCH_EVERY_SECS = 0.1
_LINE_BYTES_MAX = 2**16
_LOG_LEVELS = {'DEBUG', 'INFO', 'WARNING', 'ERROR', 'OFF'}
_RENAMED_VARIABLES = ('DEFAULT_DATASET_ID', 'DEFAULT_KEY_VALUE_STORE_ID', 'DEFAULT_REQUEST_QUEUE_ID', 'MEMORY_MBYTES')


class NodeProcess:
    def __init__(self, machine: Machine, way_to_need_less: str) -> None:
        self._machine = machine
        self._way_to_need_less = way_to_need_less
        self._process: asyncio.subprocess.Process | None = None
        self._helpers: list[asyncio.Task[None]] = []
        self._out_of_memory = False
        self._is_short_of_memory = False

    @property
    def is_running(self) -> bool:
        return bool(self._helpers)

    async def start(self, *, holds_all_rows: bool) -> None:
        memory_mb = self._machine.memory_mb or psutil.virtual_memory().available // MB
        heap_mb = max(48, int((memory_mb - _OUTSIDE_THE_HEAP_MB) * _HEAP_SHARE))
        flags = [f'--max-old-space-size={heap_mb}', '--max-semi-space-size=16']
        if holds_all_rows:  # while rows are only being added, garbage collection frees nothing
            first_collection_mb = min(3 * heap_mb // 4, _FIRST_COLLECTION_MB_MAX)
            flags += [f'--initial-old-space-size={first_collection_mb}', '--no-incremental-marking']
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):  # where the system allows it, a frame then passes in one go
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * MB)
        with theirs:
            self._process = await asyncio.create_subprocess_exec(
                *('node', *flags, str(NODE_FILES / 'worker.js'), str(theirs.fileno())),
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                env=_environment(on_platform=self._machine.on_platform),
            )
        self._replies, self._requests = await asyncio.open_unix_connection(sock=ours, limit=4 * MB)
        self._helpers = [asyncio.create_task(self._relay_output(self._process)), asyncio.create_task(self._watch())]

    async def ask(self, request: dict[str, Any], text: bytes = b'') -> tuple[dict[str, Any], bytes]:
        head = codec.dumps(request)
        try:
            # Not `writelines`: on Python 3.13 an empty last buffer never drains, and spins the processor.
            self._requests.write(_LENGTHS.pack(len(head), len(text)) + head)
            self._requests.write(text)
            head_size, text_size = _LENGTHS.unpack(await self._replies.readexactly(_LENGTHS.size))
            return codec.loads(await self._replies.readexactly(head_size)), await self._replies.readexactly(text_size)
        except (asyncio.IncompleteReadError, ConnectionError):
            raise await self._cause_of_death() from None

    async def close(self) -> None:
        if self.is_running:
            self._requests.close()
            await self._end()
            abandon(self._helpers)
            self._helpers = []

    async def _end(self) -> int:
        """Gives Node a moment to exit and its last output to reach the log, then kills it. Gives the exit code."""
        assert self._process  # noqa: S101
        await asyncio.wait(self._helpers[:1], timeout=1)
        _kill(self._process)
        while self._process.returncode is None:  # noqa: ASYNC110 - `wait` would also wait for the function's children
            await asyncio.sleep(0.01)
        return self._process.returncode

    async def _cause_of_death(self) -> RunError:
        exit_code = await self._end()
        if self._out_of_memory or (exit_code == -signal.SIGKILL and self._is_short_of_memory):
            return self._machine.out_of('memory', self._way_to_need_less)
        if exit_code == -signal.SIGKILL:
            return RunError(
                Code.TRANSFORM_ERROR,
                'Node was killed while a function was at work. Unless the function did that, the system ran out of '
                f'memory. Give the run more{self._way_to_need_less}.',
            )
        return RunError(
            Code.TRANSFORM_ERROR,
            f'Node ended with code {exit_code} while a function was at work. A function must return its rows, and '
            'not call process.exit or Apify.main. See the log.',
        )

    async def _relay_output(self, process: asyncio.subprocess.Process) -> None:
        rest = b''
        while process.stdout and (piece := await process.stdout.read(_LINE_BYTES_MAX)):
            *lines, rest = (rest + piece).split(b'\n')
            if len(rest) > _LINE_BYTES_MAX:
                lines = [*lines, rest]
                rest = b''
            for line in lines:
                self._out_of_memory |= line.startswith(b'<--- Last few GCs') or b'heap out of memory' in line
                if not self._out_of_memory:  # V8's native stack helps nobody
                    function_log.info('%s', line.decode(errors='replace'))
        if rest:
            function_log.info('%s', rest.decode(errors='replace'))

    async def _watch(self) -> None:
        """Kills Node before the platform would kill the whole run for memory, as the heap's limit omits buffers."""
        limit_mb = self._machine.memory_mb
        while limit_mb and self._process and self._process.returncode is None:
            with suppress(psutil.Error):
                used_mb = private_memory_mb() + private_memory_mb(self._process.pid)
                self._is_short_of_memory |= 2 * used_mb > limit_mb  # the system may then kill it between two looks
                if used_mb > limit_mb - _KILL_MARGIN_MB:
                    self._out_of_memory = True
                    _kill(self._process)
            await asyncio.sleep(_WATCH_EVERY_SECS)


def _kill(process: asyncio.subprocess.Process) -> None:
    """Kills by PID, as `process.kill` may reap a child that has just ended, and asyncio then reports exit code 255."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


def _environment(*, on_platform: bool) -> dict[str, str]:
    """Gives Node's environment, with the platform's older variable names, which version 2 of the Apify SDK reads."""
    ours = os.environ
    environment = {f'APIFY_{name}': ours[f'ACTOR_{name}'] for name in _RENAMED_VARIABLES if f'ACTOR_{name}' in ours}
    if not on_platform:
        environment['APIFY_LOCAL_STORAGE_DIR'] = ours.get('CRAWLEE_STORAGE_DIR', 'storage')
    environment |= ours
    if environment.get('APIFY_LOG_LEVEL', '').upper() not in _LOG_LEVELS:  # the SDK throws on Python's other levels
        environment.pop('APIFY_LOG_LEVEL', None)
    return environment
