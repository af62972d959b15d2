"""Where the command's rows go. A file is written whole or not at all."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from dataset_merge.inputs.problems import invalid
from dataset_merge.sources.json_rows import line_blocks


def _write_array(lines: Path, file: BinaryIO) -> None:
    file.write(b'[')
    file.writelines((b',\n' if number else b'\n') + b',\n'.join(rows) for number, rows in enumerate(line_blocks(lines)))
    file.write(b'\n]\n')


_CONVERTERS: dict[str, Callable[[Path, BinaryIO], None] | None] = {
    '.jsonl': None,
    '.ndjson': None,
    '.json': _write_array,
}


class Output(NamedTuple):
    """Takes JSON Lines on `stream`. Nothing reaches a file until `publish`."""

    stream: BinaryIO
    publish: Callable[[], None]


@contextmanager
def open_output(path: Path | None, scratch: Path) -> Iterator[Output]:
    if path is None or str(path) == '-':
        yield Output(sys.stdout.buffer, sys.stdout.buffer.flush)
        return
    if path.suffix.lower() not in _CONVERTERS:
        raise invalid([f'The output "{path}" should end in one of {", ".join(_CONVERTERS)}'])
    convert, target = _CONVERTERS[path.suffix.lower()], path.resolve()
    draft = target.with_name(f'.{target.name}.{os.getpid()}.draft')  # beside the target, so that moving it is atomic
    lines = scratch / 'output.jsonl' if convert else draft

    def publish() -> None:
        stream.close()
        if convert:
            with draft.open('wb') as file:
                convert(lines, file)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)

    try:
        if target.is_dir():
            raise IsADirectoryError(0, 'It is a folder')
        draft.touch()
    except OSError as error:
        raise invalid([f'The output "{path}" cannot be written: {error.strerror}']) from None
    try:
        with lines.open('wb') as stream:
            yield Output(stream, publish)
    finally:
        draft.unlink(missing_ok=True)
