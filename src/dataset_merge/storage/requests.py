"""Requests to the Apify API: the token, compression, and what may be retried."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlencode

import tenacity
from apify_client.errors import ApifyApiError
from apify_client.http_clients import HttpClientAsync, HttpResponse
from isal import isal_zlib

from dataset_merge.rows import codec
from dataset_merge.storage.interface import BINARY, JSON, OnProgress, RefusedError, UnansweredError
from dataset_merge.storage.transport import NotSentError, Reply, Transport

RETRY_SECS = 120
_FIRST_PAUSE_SECS, _PAUSE_SECS_MAX = 0.25, 10
_GZIP_FROM_BYTES = 1024
_GZIP_LEVEL, _GZIP_FORMAT = 1, 31


def _may_try_again(error: BaseException, *, repeatable: bool) -> bool:
    throttled = isinstance(error, RefusedError) and error.status == HTTPStatus.TOO_MANY_REQUESTS
    return throttled or isinstance(error, NotSentError) or (repeatable and isinstance(error, UnansweredError))


async def _with_retries(attempt: Callable[[], Awaitable[Reply]], *, repeatable: bool) -> Reply:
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


class Requests(HttpClientAsync):
    """Also serves as `apify-client`'s HTTP layer, so that its look-ups share the connections and the retry rules."""

    def __init__(self, transport: Transport, token: str) -> None:
        super().__init__(token=token)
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
        check: Callable[[Reply], Reply] = lambda reply: reply,
    ) -> Reply:
        """Gives a successful reply, or raises RefusedError or UnansweredError."""
        headers = self._headers | ({'Content-Type': JSON} if body is not None else {}) | dict(headers)
        if body and len(body) >= _GZIP_FROM_BYTES and headers['Content-Type'] != BINARY:
            body = isal_zlib.compress(body, _GZIP_LEVEL, _GZIP_FORMAT)
            headers['Content-Encoding'] = 'gzip'

        async def attempt() -> Reply:
            return check(_checked(await self._transport.exchange(method, url, headers, body, enough_bytes)))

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

    async def call(
        self, *, method: str, url: str, params: dict[str, Any] | None = None, json: Any = None, **_: Any
    ) -> HttpResponse:
        query = urlencode(self._parse_params(params) or {})
        try:
            reply = await self.send(
                method,
                f'{url}?{query}' if query else url,
                body=None if json is None else codec.dumps(json),
                check=_with_data,
            )
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND and method == 'GET' and not query:
                raise ApifyApiError(cast('HttpResponse', Reply(error.status, b'{}')), 1) from error  # becomes None
            raise
        return cast('HttpResponse', reply)


def _with_data(reply: Reply) -> Reply:
    """A gateway can answer 200 with a page of its own."""
    if not (
        reply.content.lstrip().startswith(b'{') and reply.content.rstrip().endswith(b'}') and b'"data"' in reply.content
    ):
        raise UnansweredError('the reply was not from the Apify API')
    return reply


def _checked(reply: Reply) -> Reply:
    status = reply.status_code
    if status < HTTPStatus.MULTIPLE_CHOICES:
        return reply
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        raise UnansweredError(f'the Apify API answered HTTP {status}')
    # The error's type is kept and its message is not, as that can quote a row.
    raise RefusedError(status, ApifyApiError(cast('HttpResponse', reply), 1).type or '')
