"""Stops a run whose rows have too few of the columns that its preset knows."""

from dataset_merge.contract.absences import ROWS_TO_JUDGE_BY
from dataset_merge.contract.work import Sources
from dataset_merge.errors import Code, RunError
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key
from dataset_merge.rows.preset_columns import PresetColumns
from dataset_merge.rows.presets import usual_columns
from dataset_merge.sources.plan import split_by_extent
from dataset_merge.sources.wanted import FILTER
from dataset_merge.wording import listed

_NAMES_IN_A_MESSAGE = 20


class PresetCheck:
    """The main rows must have the columns for some rule. Each source must share such a rule with each list."""

    def __init__(self, key: Key, sources: Sources) -> None:
        assert key.preset  # noqa: S101
        self._preset = key.preset
        self._rules = key.rules
        self._extents = sources.extents
        self._lists: dict[str, PresetColumns] = {}
        self._sources: dict[str, PresetColumns] = {}

    def add_filter_rows(self, batch: Batch) -> None:
        for extent, rows in split_by_extent(batch, self._extents(FILTER)):
            if extent and not extent.is_own_output:
                self._lists.setdefault(extent.label, PresetColumns(self._preset, self._rules)).read(rows)

    def add_main_rows(self, batch: Batch) -> None:
        if not self._lists or len(extents := self._extents()) == 1:
            return
        for extent, rows in split_by_extent(batch, extents):
            if extent and extent.stop - extent.start >= ROWS_TO_JUDGE_BY:
                columns = self._sources.setdefault(extent.label, PresetColumns(self._preset, self._rules))
                if not all(_share_a_rule(columns, its_list) for its_list in self._lists.values()):
                    columns.read(rows)

    def check(self, main: PresetColumns) -> None:
        if not main.ways_to_match():
            raise self._error('The rows have', main, 'Use "matchRules" or "fields" with your own columns.')
        for list_label, its_list in self._lists.items():
            if not _share_a_rule(main, its_list):
                fix = 'It could leave no row out. Name its columns in "filterFieldNames".'
                raise self._error(f'The list {list_label} has', its_list, fix)
            for label, columns in self._sources.items():
                if not _share_a_rule(columns, its_list):
                    fix = f'The list {list_label} could leave none of them out. Name the columns in "renameColumns".'
                    raise self._error(f'The rows of {label} have', columns, fix)

    def _error(self, whose: str, columns: PresetColumns, fix: str) -> RunError:
        return RunError(
            Code.FIELD_NOT_FOUND,
            f'{whose} too few of the columns that the "matchPreset" "{self._preset}" compares, such as '
            f'{listed(usual_columns(self._preset))}. The columns are '
            f'{listed(sorted(columns.seen), _NAMES_IN_A_MESSAGE) or "none"}. {fix}',
        )


def _share_a_rule(one: PresetColumns, other: PresetColumns) -> bool:
    return not one.ways_to_match().isdisjoint(other.ways_to_match())
