"""Which of a workbook's sheets to read."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import EVERY_SHEET, NO_HEADER, ReadOptions, as_input
from dataset_merge.formats.tables.first_lines import HeaderPlace, Line, header_place
from dataset_merge.wording import listed

_WORDS_IN_A_NAME_MAX = 2


@dataclass(frozen=True)
class Sheet:
    name: str
    path: Path
    sample: list[Line]
    header_line: int | None
    is_visible: bool
    lacks_results: bool
    """Whether the sheet looks empty only because its formulas were never calculated."""

    @cached_property
    def header_place(self) -> HeaderPlace:
        return header_place(self.sample) if self.header_line is None else HeaderPlace(0)

    @cached_property
    def columns(self) -> set[str]:
        if self.header_line == NO_HEADER:
            return {'column1'}
        at = self.header_place.at
        possible_headers = self.sample[: at + 1] if self.header_place.may_lose_rows else [self.sample[at]]
        return {name.casefold().replace('/', '.') for line in possible_headers for name in line.names if name}

    @property
    def has_rows(self) -> bool:
        if not self.sample:
            return False
        place = self.header_place
        may_hold_more = self.header_line == NO_HEADER or place.is_like_a_row or place.may_lose_rows
        return may_hold_more or place.at + 1 < len(self.sample)

    @property
    def may_be_notes(self) -> bool:
        first_text = ''.join(self.sample[0].names)
        return all(line.filled == 1 for line in self.sample) and len(first_text.split()) > _WORDS_IN_A_NAME_MAX


def chosen_sheets(sheets: list[Sheet], options: ReadOptions) -> list[Sheet]:
    named = {name.casefold() for name in options.stated.sheets or ()}
    wanted = [sheet for sheet in sheets if sheet.name.casefold() in named]
    if wanted and EVERY_SHEET not in named:
        return _with_a_header(wanted, options)
    with_rows = [sheet for sheet in sheets if sheet.has_rows]
    data = [sheet for sheet in with_rows if sheet.is_visible] or with_rows
    if not data:
        return _with_a_header(sheets, options)[:1]
    if options.is_a_list or EVERY_SHEET in named:
        _refuse_uncalculated([sheet for sheet in sheets if sheet.is_visible])
        chosen = [sheet for sheet in with_rows if sheet in data or sheet in wanted]
    else:
        _refuse_to_choose(data)
        chosen = data[:1]
    if others := [sheet.name for sheet in with_rows if sheet not in chosen]:
        options.warn(
            f'the sheet {listed([sheet.name for sheet in chosen])} was read, and not {listed(others)}. To read others, '
            f'name them, as in {as_input(options.file_name, sheets=[*(sheet.name for sheet in chosen), others[0]])}'
        )
    return chosen


def _with_a_header(sheets: list[Sheet], options: ReadOptions) -> list[Sheet]:
    """If "headerLine" is past the end of them all, gives the first, whose reading then says so."""
    _refuse_uncalculated(sheets)
    filled = [sheet for sheet in sheets if sheet.sample]
    return sheets[:1] if options.stated.header_line and not filled else filled


def _refuse_uncalculated(sheets: list[Sheet]) -> None:
    for sheet in sheets:
        if sheet.lacks_results:
            raise BadFileError(
                f'the sheet "{sheet.name}" holds formulas with no saved results. Open it in a spreadsheet and save it'
            )


def _refuse_to_choose(data: list[Sheet]) -> None:
    """Refuses if the first sheet of data is not plainly the one with the rows."""
    first, *others = data
    fix = f'Name the sheets to read, or "{EVERY_SHEET}" for all, in "fileSheets" or for this file alone'
    if alike := [sheet.name for sheet in others if sheet.columns & first.columns]:
        names = [first.name, *alike]
        raise BadFileError(f'the sheets {listed(names)} have a column in common. {fix}', sheets=names)
    if others and first.may_be_notes:
        raise BadFileError(f'its first sheet, "{first.name}", could be notes or rows. {fix}', sheets=[others[0].name])
