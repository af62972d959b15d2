"""Files for tests, and the product's reading and writing of one."""

import asyncio
import io
import json
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl

from dataset_merge.door import Door
from dataset_merge.formats.options import FileOptions, FileSettings, WriteOptions, writer_for
from dataset_merge.machine import Machine
from dataset_merge.rows import codec
from dataset_merge.rows.forms import Lines
from dataset_merge.sources.copies import Copies
from dataset_merge.sources.wanted import MAIN, File, SourceRequest


def copied(content, name='rows', fields=(), group=MAIN, is_summarised=False, **options):
    """The copy, its rows in the form in which steps get them, and the warnings as one text."""

    async def copy(folder):
        door = Door(None, '', '', Machine(folder), None, can_resume=False)
        request = SourceRequest({}, file_settings=FileSettings(FileOptions(**options)), is_summarised=is_summarised)
        _, made = await Copies(door, request, fields, warnings.append).make(group, 0, File(str(path)))
        return made, list(made.blocks())

    warnings = []
    with TemporaryDirectory() as folder:
        (path := Path(folder, f'the {name}')).write_bytes(content.encode() if isinstance(content, str) else content)
        return *asyncio.run(copy(Path(folder))), ' '.join(warnings)


def blocks(*arguments, **more):
    return copied(*arguments, **more)[1:]


def read(*arguments, **more):
    forms, warnings = blocks(*arguments, **more)
    return [json.loads(line) for form in forms for line in form.lines()], warnings


def written(suffix, *batches, **options):
    """Each batch is a list of rows, or a form."""
    with TemporaryDirectory() as folder, io.BytesIO() as file:
        writer = writer_for(suffix, file, WriteOptions(Machine(Path(folder)), **options))
        for rows in batches:
            writer.write(Lines(codec.dump_rows(rows)) if isinstance(rows, list) else rows)
        writer.finish()
        return file.getvalue()


def workbook(*sheets, change=lambda book: None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(file)
    return file.getvalue()


def with_part(content, name, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, 'w', zipfile.ZIP_DEFLATED) as new:
        for part in {*old.namelist(), name} - {name}:
            new.writestr(part, old.read(part))
        new.writestr(name, change(old.read(name) if name in old.namelist() else b''))
    return file.getvalue()
