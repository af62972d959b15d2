"""Decides whether each source that the user names is a file, a pipe, a link or a dataset."""

import logging
import os
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import urlsplit

from dataset_merge.errors import Code, RunError
from dataset_merge.formats.catalogue import FILE_SUFFIXES
from dataset_merge.recipe.problems import invalid
from dataset_merge.sources.references import is_apify_host, is_link, parse_reference, without_query
from dataset_merge.storages.local import LocalStorage
from dataset_merge.wording import did_you_mean

_PUBLIC_API = 'https://api.apify.com'


def api_url() -> str:
    return os.environ.get('APIFY_API_BASE_URL', _PUBLIC_API)


@asynccontextmanager
async def connected(storage: LocalStorage, token: str) -> AsyncIterator[None]:
    """With a token, lets the storage reach the platform for what is not on this machine."""
    if not token:
        yield
        return
    from dataset_merge.storages.api import ApiStorage  # noqa: PLC0415 - slower to import than a small file is to merge
    from dataset_merge.storages.transport import AiohttpTransport  # noqa: PLC0415

    async with aclosing(AiohttpTransport()) as transport:
        storage.remote = ApiStorage(transport, api_url(), token)
        yield


def with_sources(given: dict[str, Any], sources: Sequence[str], lists: Sequence[str], scratch: Path) -> dict[str, Any]:
    """Appends each source and each list to the Actor's input for files, or to that for datasets."""
    if [*sources, *lists].count('-') > 1:
        raise invalid(['Standard input can be read only once, so give - only once'])
    given = given.copy()
    for texts, files, datasets in ((sources, 'files', 'datasetIds'), (lists, 'filterFiles', 'datasetIdsOfFilterItems')):
        for source in texts:
            location = file_location(source, scratch)
            name = files if location else datasets
            there = given.get(name) or []
            given[name] = [*(there if isinstance(there, list) else [there]), location or source]
    return given


def file_location(source: str, scratch: Path) -> str | None:
    """The path or link to read, or None if the source is a dataset."""
    has_token = bool(os.environ.get('APIFY_TOKEN'))
    if is_link(source):
        return _link_location(source, has_token=has_token)
    path = Path(source)
    shown = without_query(source)
    try:
        if source == '-' or path.is_fifo() or path.is_char_device():
            return str(_held_on_disk(source, scratch))
        if path.is_file():
            return source
    except OSError as error:
        raise RunError(Code.SOURCE_ERROR, f'"{shown}" cannot be read: {error.strerror}.') from None
    if has_token and path.suffix.lower() not in FILE_SUFFIXES and not path.is_dir():
        return None
    if path.is_dir():
        raise invalid([f'"{shown}" is a folder. Name the files in it, such as {path / "*.json"}'])
    fix = 'Check the path.' if path.suffix else 'Check the path, or set APIFY_TOKEN if it is a dataset.'
    hint = did_you_mean(path.name, [other.name for other in path.parent.glob('*')])
    raise RunError(Code.SOURCE_NOT_FOUND, f'There is no file "{shown}".{hint} {fix}')


def _link_location(link: str, *, has_token: bool) -> str | None:
    try:
        parse_reference(link)
        parts = urlsplit(link)
    except ValueError:
        return link
    is_apify = is_apify_host(parts.hostname) or link.startswith(api_url())
    if not is_apify or '/records/' in parts.path:
        return link
    if has_token:
        return None
    if parts.path.rstrip('/').endswith('/items'):  # an export, which may be public or signed
        return link
    raise invalid([f'"{without_query(link)}" is a dataset. Set APIFY_TOKEN to read it'])


def _held_on_disk(pipe: str, scratch: Path) -> Path:
    """Copies a pipe to a file, because a job may read its rows more than once."""
    copy = Path(mkdtemp(dir=scratch), 'standard input' if pipe == '-' else Path(pipe).name)
    with open(0 if pipe == '-' else pipe, 'rb', closefd=pipe != '-') as stream, copy.open('wb') as file:
        if stream.isatty():
            logging.getLogger(__name__).warning('Reading rows from the keyboard. End them with Ctrl-D.')
        shutil.copyfileobj(stream, file)
    os.utime(copy, (0, 0))  # nothing says when these rows were made
    return copy
