"""One HTTP exchange, on aiohttp. The simulation puts its own transport here."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Protocol, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
import tenacity
from isal import isal_zlib
from yarl import URL

from dataset_merge.rows import codec
from dataset_merge.storages.interface import BINARY, JSON, UNTRUSTED, OnProgress, RefusedError, UnansweredError

_READ_BUFFER_BYTES = 2**18
_TIMEOUT = aiohttp.ClientTimeout(total=330, sock_connect=15, sock_read=60)
Data = TypeVar('Data')

RETRY_SECS = 120
_FIRST_PAUSE_SECS = 0.25
_PAUSE_SECS_MAX = 10
_GZIP_FROM_BYTES = 1024
_GZIP_LEVEL = 1
_GZIP_FORMAT = 31


class NotSentError(UnansweredError):
    """No connection was made, so the request had no effect."""


@dataclass(frozen=True)
class Reply:
    status_code: int
    content: bytes
    cut: bool = False


class Transport(Protocol):
    async def exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, enough_bytes: int | None
    ) -> Reply:
        """Sends once. Hangs up on the reply after `enough_bytes`, as soon as one whole line is in."""

    async def download(self, url: str, headers: Mapping[str, str], path: Path, on_progress: OnProgress) -> Reply:
        """Sends once. The body of a successful reply goes to the file."""


def _proxy_for(origin: URL) -> str | None:
    return None if proxy_bypass(origin.authority) else getproxies().get(origin.scheme)


def unzip_quickly() -> None:
    """For the whole process, so only a door that owns the process calls it."""
    aiohttp.set_zlib_backend(isal_zlib)


class AiohttpTransport:
    def __init__(self) -> None:
        self._proxy_for = cache(_proxy_for)  # aiohttp's own look-up would start a thread for each request
        self._session = aiohttp.ClientSession(
            # A connection that idles is dropped early: an append on one that the server has closed would be in doubt.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={'Accept-Encoding': 'gzip'},
            read_bufsize=_READ_BUFFER_BYTES,
            requote_redirect_url=False,  # a record's redirect is signed
            timeout=_TIMEOUT,
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, enough_bytes: int | None
    ) -> Reply:
        async with self._request(method, url, headers, body) as response:
            pieces: list[bytes] = []
            size = 0
            has_line = False
            async for piece in response.content.iter_any():
                if enough_bytes is not None and size >= enough_bytes and has_line:
                    return Reply(response.status, b''.join(pieces), cut=True)
                pieces.append(piece)
                size += len(piece)
                has_line = has_line or b'\n' in piece
            return Reply(response.status, b''.join(pieces))

    async def download(self, url: str, headers: Mapping[str, str], path: Path, on_progress: OnProgress) -> Reply:
        async with self._request('GET', url, headers, None) as response:
            if not response.ok:
                return Reply(response.status, await response.read())
            with path.open('wb') as file:
                async for piece in response.content.iter_any():
                    file.write(piece)
                    await on_progress(file.tell())
            return Reply(response.status, b'')

    @asynccontextmanager
    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        target = URL(url, encoded=True)
        try:
            async with self._session.request(
                method,
                target,
                headers=headers,
                data=body,
                allow_redirects=method == 'GET',
                proxy=self._proxy_for(target.origin()),
            ) as response:
                yield response
        except aiohttp.ClientSSLError as error:  # waiting would not mend it
            raise RefusedError(UNTRUSTED, 'no trusted certificate') from error
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, aiohttp.ConnectionTimeoutError) as error:
            raise NotSentError(f'no connection ({type(error).__name__})') from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise UnansweredError(f'no reply ({type(error).__name__})') from error


def _may_try_again(error: BaseException, *, repeatable: bool) -> bool:
    throttled = isinstance(error, RefusedError) and error.status == HTTPStatus.TOO_MANY_REQUESTS
    return throttled or isinstance(error, NotSentError) or (repeatable and isinstance(error, UnansweredError))


async def _with_retries(attempt: Callable[[], Awaitable[Data]], *, repeatable: bool) -> Data:
    try:
        return await attempt()  # outside tenacity, whose bookkeeping would add a third to the cost of a request
    except (RefusedError, UnansweredError) as error:
        if not _may_try_again(error, repeatable=repeatable):
            raise
    await asyncio.sleep(_FIRST_PAUSE_SECS)
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda error: _may_try_again(error, repeatable=repeatable)),
        wait=tenacity.wait_exponential(2 * _FIRST_PAUSE_SECS, _PAUSE_SECS_MAX) + tenacity.wait_random(0, 0.5),
        stop=lambda state: max(state.idle_for, state.seconds_since_start or 0) >= RETRY_SECS,
        reraise=True,
    )
    return await retrying(attempt)


def gzipped(pieces: Iterable[bytes]) -> bytes:
    packer = isal_zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_FORMAT)
    return b''.join([*map(packer.compress, pieces), packer.flush()])


def for_sending(body: bytes) -> tuple[bytes, dict[str, str]]:
    """Compressed where that pays, with the header that says so."""
    if len(body) < _GZIP_FROM_BYTES:
        return body, {}
    return gzipped([body]), {'Content-Encoding': 'gzip'}


class Requests:
    def __init__(self, transport: Transport, token: str) -> None:
        self._headers = {'Authorization': f'Bearer {token}', 'User-Agent': 'dataset-merge'}
        self._transport = transport

    async def send(
        self,
        method: str,
        url: str,
        *,
        body: bytes | None = None,
        headers: Mapping[str, str] = {},
        repeatable: bool = True,
        enough_bytes: int | None = None,
    ) -> Reply:
        """Gives a successful reply, or raises RefusedError or UnansweredError."""
        headers = self._headers | ({'Content-Type': JSON} if body is not None else {}) | dict(headers)
        if body and headers['Content-Type'] != BINARY and 'Content-Encoding' not in headers:
            body, encoding = for_sending(body)
            headers |= encoding

        async def attempt() -> Reply:
            return _checked(await self._transport.exchange(method, url, headers, body, enough_bytes))

        try:
            return await _with_retries(attempt, repeatable=repeatable)
        except NotSentError as error:
            if repeatable:
                raise
            raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from error

    async def download(self, url: str, path: Path, on_progress: OnProgress) -> None:
        async def attempt() -> Reply:
            return _checked(await self._transport.download(url, self._headers, path, on_progress))

        await _with_retries(attempt, repeatable=True)

    async def data(self, method: str, url: str, kind: type[Data]) -> Data:
        """What the reply holds under "data"."""

        async def attempt() -> Data:
            reply = _checked(await self._transport.exchange(method, url, self._headers, None, None))
            try:
                return msgspec.convert(codec.loads(reply.content)['data'], kind)
            except msgspec.ValidationError as error:
                raise UnansweredError(f'the reply was not as the Apify API documents it ({error})') from None
            except (ValueError, LookupError, TypeError):  # a gateway can answer 200 with a page of its own
                raise UnansweredError('the reply was not from the Apify API') from None

        return await _with_retries(attempt, repeatable=True)


def _checked(reply: Reply) -> Reply:
    status = reply.status_code
    if status < HTTPStatus.MULTIPLE_CHOICES:
        return reply
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        raise UnansweredError(f'the Apify API answered HTTP {status}')
    raise RefusedError(status, _error_type(reply))


def _error_type(reply: Reply) -> str:
    """And not its message, which can quote a row."""
    try:
        return str(codec.loads(reply.content)['error']['type'])
    except (ValueError, LookupError, TypeError):
        return ''
