"""Records, files and inline rows, checked and held on disk as JSON Lines, so that they can be read many times."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dataset_merge.errors import Code, RunError
from dataset_merge.machine import Machine
from dataset_merge.rows import codec
from dataset_merge.sources.access import reading
from dataset_merge.sources.json_rows import BadFileError, check_objects, json_blocks, line_blocks
from dataset_merge.sources.plan import Plan, Source
from dataset_merge.sources.wanted import Copied, File, Inline, Record, SourceRequest
from dataset_merge.storage.interface import Storage


@dataclass(frozen=True)
class Copy:
    path: Path
    count: int
    sha256: str


class Copies:
    def __init__(self, storage: Storage, machine: Machine) -> None:
        self._storage, self._machine = storage, machine
        self._made: dict[tuple[str, int | None], Copy] = {}

    async def make(self, group: str, index: int, wanted: Copied) -> tuple[str, Copy | None]:
        """The source's label, and its copy unless it is missing."""
        label = _label(wanted)
        try:
            blocks = await self._blocks(wanted, label)
            if blocks is None:
                return label, None
            self._made[group, index] = self._write(blocks)
        except BadFileError as error:
            raise RunError(Code.SOURCE_ERROR, f'"{label}" cannot be read: {error}.') from None
        except PermissionError:
            raise RunError(Code.PERMISSION_DENIED, f'"{label}" may not be read. Check its permissions.') from None
        except UnicodeError:
            raise RunError(Code.SOURCE_ERROR, f'"{label}" is not UTF-8 text. Save it as UTF-8.') from None
        return label, self._made[group, index]

    async def make_again(self, plan: Plan, request: SourceRequest) -> None:
        """On resume. Rows are numbered by their place, so a source that has changed cannot be carried on with."""
        for source in plan.sources:
            wanted = None if source.copy_of is None else request.groups[source.group][source.copy_of]
            if source.copy_of is not None and isinstance(wanted, Copied):
                _, copy = await self.make(source.group, source.copy_of, wanted)
                if copy is None or copy.sha256 != source.sha256:
                    raise RunError(
                        Code.STATE_MISMATCH,
                        f'"{source.label}" has changed since this run began. Put it back, or start a new run.',
                    )

    def blocks(self, source: Source) -> Iterator[list[bytes]]:
        return line_blocks(self._made[source.group, source.copy_of].path)

    async def _blocks(self, wanted: Copied, label: str) -> Iterable[list[bytes]] | None:
        if isinstance(wanted, Inline):
            return [list(map(codec.dumps, wanted.rows))]
        if isinstance(wanted, File):
            if self._machine.on_platform:
                raise RunError(Code.INVALID_INPUT, f'"{label}" is a path, and the platform cannot see your disk.')
            return _file_blocks(Path(wanted.location)) if Path(wanted.location).is_file() else None
        with reading(f'the record "{label}"'):
            body = await self._download(wanted)
        return None if body is None else json_blocks(io.TextIOWrapper(io.BytesIO(body), 'utf-8-sig'))

    async def _download(self, record: Record) -> bytes | None:
        for candidate in record.store.candidates:
            if store_id := await self._storage.find_store(candidate):
                return await self._storage.get_record(store_id, record.key)
        return None

    def _write(self, blocks: Iterable[list[bytes]]) -> Copy:
        path, count, digest = self._machine.new_file('.jsonl'), 0, hashlib.sha256()
        with path.open('wb') as file:
            for rows in filter(None, blocks):
                text = b'\n'.join([*rows, b''])
                file.write(text)
                digest.update(text)
                count += len(rows)
                self._machine.check_disk()
        return Copy(path, count, digest.hexdigest())


def _label(wanted: Copied) -> str:
    if isinstance(wanted, Record):
        return f'{wanted.store.text}+{wanted.key}'
    return wanted.label if isinstance(wanted, Inline) else wanted.location


def _file_blocks(path: Path) -> Iterator[list[bytes]]:
    if path.suffix.lower() in ('.jsonl', '.ndjson'):
        count = 0
        for rows in line_blocks(path):
            check_objects(rows, count)
            count += len(rows)
            yield rows
    else:
        with path.open(encoding='utf-8-sig') as file:
            yield from json_blocks(file)
