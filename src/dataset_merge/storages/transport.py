"""One HTTP exchange, on aiohttp. The simulation puts its own transport here."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol
from urllib.request import getproxies, proxy_bypass

import aiohttp
from isal import isal_zlib
from yarl import URL

from dataset_merge.storages.interface import UNTRUSTED, OnProgress, RefusedError, UnansweredError

_READ_BUFFER_BYTES = 2**18
_TIMEOUT = aiohttp.ClientTimeout(total=330, sock_connect=15, sock_read=60)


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
