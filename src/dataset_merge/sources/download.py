"""Downloads a link to disk, within limits of size and time."""

import asyncio
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from dataset_merge.errors import Code, RunError
from dataset_merge.machine import MB
from dataset_merge.rows.meanings import likely_meaning_of
from dataset_merge.sources.references import without_query

if TYPE_CHECKING:
    import httpx

_RETRY_SECS = 120
_STALL_SECS = 60
_API_FIX = 'Use its shareable link, which has a signature, or run with full permissions.'

OnDownload = Callable[[int, int], Awaitable[None]]
"""Gets the bytes so far, and the stated size or else 0."""


class _TransientError(Exception):
    pass


@dataclass(frozen=True)
class Downloader:
    token: str = ''
    api_urls: tuple[str, ...] = ()
    """The only places that the token goes to."""

    def is_allowed(self, url: str) -> bool:
        return url.lower().startswith('https://') or self._is_the_api(url)

    async def download(
        self, url: str, path: Path, *, bytes_max: int, secs_max: float, on_progress: OnDownload | None = None
    ) -> bool:
        """False when there is nothing at the link. The file gets the time that the server states, or else 0."""
        import httpx  # noqa: PLC0415 - most runs download nothing
        import tenacity  # noqa: PLC0415

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, httpx.TransportError | _TransientError) and not _is_untrusted(error)
            ),
            wait=tenacity.wait_exponential(0.5, 10),
            stop=lambda state: state.idle_for >= min(_RETRY_SECS, secs_max / 2),
            reraise=True,
        )
        hooks = {'request': [self._authorise]}
        try:
            async with (
                asyncio.timeout(secs_max),
                httpx.AsyncClient(follow_redirects=True, timeout=_STALL_SECS, event_hooks=hooks) as client,
            ):
                with _links_unlogged():
                    return await retrying(self._attempt, client, url, path, bytes_max, on_progress)
        except TimeoutError:
            raise _failed(url, f'it took more than {secs_max:g} seconds') from None
        except _TransientError as error:
            raise _failed(url, str(error)) from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise _failed(
                url, 'its certificate is not trusted' if _is_untrusted(error) else type(error).__name__
            ) from None

    async def _attempt(
        self, client: 'httpx.AsyncClient', url: str, path: Path, bytes_max: int, on_progress: OnDownload | None
    ) -> bool:
        async with client.stream('GET', url) as reply:
            if reply.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                return False
            if reply.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                fix = _API_FIX if self._is_the_api(url) else 'Use a link that needs no sign-in.'
                raise RunError(
                    Code.PERMISSION_DENIED, f'This run is not allowed to download "{without_query(url)}". {fix}'
                )
            if reply.is_server_error or reply.status_code == HTTPStatus.TOO_MANY_REQUESTS:
                raise _TransientError(f'HTTP {reply.status_code}')
            if not reply.is_success:
                raise _failed(url, f'HTTP {reply.status_code}')
            stated = reply.headers.get('Content-Length', '')
            size = int(stated) if stated.isdecimal() else 0
            _check_size(url, size, bytes_max)
            with path.open('wb') as file:
                async for piece in reply.aiter_bytes(MB):
                    _check_size(url, file.tell() + len(piece), bytes_max)
                    file.write(piece)
                    if on_progress:
                        await on_progress(file.tell(), size)
            os.utime(path, (0, _last_change(reply.headers.get('Last-Modified', ''))))
        return True

    async def _authorise(self, request: 'httpx.Request') -> None:
        """Called for each redirect too."""
        url = str(request.url)
        if not self.is_allowed(url):
            raise _failed(url, 'only https links are followed')
        if self.token and self._is_the_api(url) and 'signature' not in request.url.params:
            request.headers['Authorization'] = f'Bearer {self.token}'

    def _is_the_api(self, url: str) -> bool:
        try:
            return urlsplit(url)[:2] in [urlsplit(api)[:2] for api in self.api_urls]
        except ValueError:
            return False


@contextmanager
def _links_unlogged() -> Iterator[None]:
    """httpx logs each link with its query, which can hold a secret."""
    log = logging.getLogger('httpx')
    thread = threading.get_ident()

    def is_another_threads(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(is_another_threads)
    try:
        yield
    finally:
        log.removeFilter(is_another_threads)


def _last_change(stated: str) -> float:
    moment = likely_meaning_of(stated)
    return moment.timestamp() if type(moment) is datetime else 0


def _is_untrusted(error: BaseException) -> bool:
    return 'CERTIFICATE_VERIFY_FAILED' in str(error)


def _check_size(url: str, size: int, bytes_max: int) -> None:
    if size > bytes_max:
        raise _failed(url, f'it is larger than the limit of {bytes_max / MB:g} MB')


def _failed(url: str, reason: str) -> RunError:
    return RunError(Code.SOURCE_ERROR, f'Could not download "{without_query(url)}": {reason}. Check the link.')
