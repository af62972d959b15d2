"""Looks at the sources before anything is written, reading no more than it must."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from dataset_merge.rows.survey import Survey
from dataset_merge.sources.reader import Reader
from dataset_merge.sources.wanted import MAIN

_FIRST_LOOK_ROWS = 50


async def first_rows_first(reader: Reader, group: str) -> AsyncGenerator[list[bytes]]:
    """All the rows, but with no reading ahead until the first few have proved not to be enough."""
    for start, stop in ((0, _FIRST_LOOK_ROWS), (_FIRST_LOOK_ROWS, None)):
        async with aclosing(reader.batches(group, start=start, stop=stop, purpose='Checking the fields')) as batches:
            async for batch in batches:
                yield batch.rows


async def refuse_misspelt(reader: Reader, names: Sequence[str], setting: str) -> None:
    """For columns that may well be absent, so all the rows are read only if the first ones suggest a slip."""
    first_look = Survey(list(names))
    async for batch in reader.batches(stop=_FIRST_LOOK_ROWS if names else 0, purpose='Checking the fields'):
        first_look.look_at(batch.rows)
    found = await survey(reader, first_look.misspelt(names))
    if misspelt := found.misspelt(names):
        raise found.error(misspelt, setting)


async def survey(reader: Reader, names: Sequence[str], group: str = MAIN, sample: Sequence[bytes] = ()) -> Survey:
    """Stops reading as soon as every column has shown up, which the sample or the first rows usually settle."""
    result = Survey(list(dict.fromkeys(names)))
    result.look_at(reader.shape(list(sample), group, ''))
    result.rows = 0
    async with aclosing(first_rows_first(reader, group)) as batches:
        while result.absent and (rows := await anext(batches, None)):
            result.look_at(rows)
    return result
