"""Which of a workbook's sheets to read."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import EVERY_SHEET, ReadOptions
from dataset_merge.formats.tables.header import Line, header_index
from dataset_merge.wording import listed

_WORDS_IN_A_NAME_MAX = 2


@dataclass(frozen=True)
class Sheet:
    name: str
    path: Path
    sample: list[Line]
    is_visible: bool
    lacks_results: bool
    """Whether the sheet looks empty only because its formulas were never calculated."""

    @cached_property
    def header_at(self) -> int:
        return header_index(self.sample)

    @cached_property
    def columns(self) -> set[str]:
        return {name.casefold().replace('/', '.') for name in self.sample[self.header_at].names if name}

    @property
    def has_rows(self) -> bool:
        return bool(self.sample) and self.header_at + 1 < len(self.sample)

    @property
    def is_notes(self) -> bool:
        first_text = ''.join(self.sample[0].names)
        return all(line.filled == 1 for line in self.sample) and len(first_text.split()) > _WORDS_IN_A_NAME_MAX


def chosen_sheets(sheets: list[Sheet], options: ReadOptions) -> list[Sheet]:
    if options.is_rewritten and len(filled := [sheet.name for sheet in sheets if sheet.sample]) > 1:
        raise BadFileError(
            f'it has the sheets {listed(filled)}, and --upsert writes one. Keep the list in a file of its own'
        )
    options.sheets_seen.update(sheet.name.casefold() for sheet in sheets)
    named = {name.casefold() for name in options.sheets}
    with_rows = [sheet for sheet in sheets if sheet.has_rows]
    visible = [sheet for sheet in with_rows if sheet.is_visible]
    data = [sheet for sheet in visible if not sheet.is_notes] or visible or with_rows
    if options.is_a_list:
        chosen = data
    elif EVERY_SHEET in named:
        chosen = [sheet for sheet in with_rows if sheet in data or sheet.name.casefold() in named]
    elif wanted := [sheet for sheet in sheets if sheet.name.casefold() in named]:
        return _with_a_header(wanted)
    else:
        chosen = data[:1]
        _refuse_to_choose_among_equals(data)
    if not chosen:
        return _with_a_header(sheets)[:1]
    if others := [sheet.name for sheet in visible if sheet not in chosen]:
        fix = '' if options.is_a_list else '. To read others, name them in "fileSheets" (--sheet)'
        options.warn(f'the sheet {listed([sheet.name for sheet in chosen])} was read, and not {listed(others)}{fix}')
    return chosen


def _with_a_header(sheets: list[Sheet]) -> list[Sheet]:
    for sheet in sheets:
        if sheet.lacks_results:
            raise BadFileError(
                f'the sheet "{sheet.name}" holds formulas with no saved results. Open it in a spreadsheet and save it'
            )
    return [sheet for sheet in sheets if sheet.sample]


def _refuse_to_choose_among_equals(data: list[Sheet]) -> None:
    alike = [sheet.name for sheet in data if sheet.columns == data[0].columns]
    if len(alike) > 1:
        raise BadFileError(
            f'the sheets {listed(alike)} have the same header. Name those to read in "fileSheets" (--sheet), or give '
            f'"{EVERY_SHEET}" for all'
        )
