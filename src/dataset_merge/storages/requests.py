"""Requests to the Apify API: the token, compression, and what may be retried."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import msgspec
import tenacity
from isal import isal_zlib

from dataset_merge.rows import codec
from dataset_merge.storages.interface import BINARY, JSON, OnProgress, RefusedError, UnansweredError
from dataset_merge.storages.transport import NotSentError, Reply, Transport

Data = TypeVar('Data')

RETRY_SECS = 120
_FIRST_PAUSE_SECS = 0.25
_PAUSE_SECS_MAX = 10
_GZIP_FROM_BYTES = 1024
_GZIP_LEVEL = 1
_GZIP_FORMAT = 31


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
