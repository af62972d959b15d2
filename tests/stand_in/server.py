"""The stand-in platform over HTTP on loopback, and the Actor as a real process against it."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import aiohttp
import psutil
from aiohttp import web
from isal import isal_zlib

from tests.stand_in.platform import TOKEN, Platform, Request
from tests.stand_in.runs import PlatformRun


class Server(Platform):
    def __init__(self, latency_secs=0.0, bytes_per_sec=float('inf')):
        super().__init__()
        self.latency_secs, self.bytes_per_sec = latency_secs, bytes_per_sec
        self.before_request = None
        """An async function that sees each request first."""
        self._sockets = []

    async def __aenter__(self):
        aiohttp.set_zlib_backend(isal_zlib)
        app = web.Application(client_max_size=2**30)
        app.router.add_get('/events', self._serve_events)
        app.router.add_route('*', '/v2/{rest:.*}', self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, '127.0.0.1', 0).start()
        self.url = f'http://127.0.0.1:{self._runner.addresses[0][1]}'
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def send_event(self, name):
        for socket in self._sockets:
            if not socket.closed:
                await socket.send_json({'name': name, 'data': {}})

    async def _serve(self, incoming):
        began = time.monotonic()
        request = Request(incoming.method, incoming.raw_path, incoming.headers, await incoming.read())
        if self.before_request:
            await self.before_request(request)
        status, body = self.handle(request)
        due = began + self.latency_secs + (len(request.body) + len(body)) / self.bytes_per_sec
        headers = {'Content-Type': 'application/json'} | request.reply_headers
        if len(body) > 1024 and 'gzip' in request.headers.get('accept-encoding', ''):
            body, headers['Content-Encoding'] = isal_zlib.compress(body, 1, 31), 'gzip'
        await asyncio.sleep(due - time.monotonic())
        return web.Response(status=status, body=body, headers=headers)

    async def _serve_events(self, incoming):
        socket = web.WebSocketResponse()
        await socket.prepare(incoming)
        self._sockets.append(socket)
        async for _ in socket:
            pass
        return socket


@dataclass
class Cost:
    exit_code: int
    log: str
    wall_secs: float
    cpu_secs: float
    peak_mb: float
    """Of the process and its children together."""


async def measure(command, environment, *, cwd=None, started=lambda pid: None, timeout_secs=600):
    with tempfile.TemporaryDirectory() as disk, tempfile.TemporaryFile() as log:
        inherited = {name: os.environ[name] for name in ('PATH', 'HOME', 'XDG_CACHE_HOME') if name in os.environ}
        began, peak, cpu_of = time.monotonic(), 0, {}
        process = subprocess.Popen(
            command,
            env=inherited | {'TMPDIR': disk} | environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        started(process.pid)
        root = psutil.Process(process.pid)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with contextlib.suppress(psutil.Error):
                family = [root, *root.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                cpu_of |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            if time.monotonic() - began > timeout_secs:
                kill(process.pid)
            await asyncio.sleep(0.02)
        wall = time.monotonic() - began
        kill(process.pid)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        log.seek(0)
        cpu = max(ended[2].ru_utime + ended[2].ru_stime, sum(cpu_of.values()))
        return Cost(process.returncode, log.read().decode(errors='replace'), wall, cpu, peak / 2**20)


def kill(pid):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


class ProcessRun(PlatformRun):
    command = (sys.executable, '-m', 'dataset_merge')

    async def start(self, **more_environment):
        server = self.platform
        server.on_reboot = self.kill
        environment = {
            'APIFY_IS_AT_HOME': '1',
            'APIFY_TOKEN': TOKEN,
            'APIFY_API_BASE_URL': server.url,
            'APIFY_API_PUBLIC_BASE_URL': server.url,
            'ACTOR_EVENTS_WEBSOCKET_URL': server.url.replace('http', 'ws') + '/events',
            'ACTOR_RUN_ID': self.record['id'],
            'ACTOR_DEFAULT_DATASET_ID': self.dataset.id,
            'ACTOR_DEFAULT_KEY_VALUE_STORE_ID': self.store.id,
            'ACTOR_MEMORY_MBYTES': str(self.memory_mb or 512),
        }
        return await measure(self.command, environment | more_environment, started=self._started)

    def kill(self):
        kill(self._pid)

    def _started(self, pid):
        self._pid = pid
