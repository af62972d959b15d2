"""Stops a run whose rows have too few of the columns that its preset knows."""

from dataset_merge.errors import Code, RunError
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.presets import PresetColumns, usual_columns
from dataset_merge.rows.settings import Preset
from dataset_merge.sources.plan import Plan
from dataset_merge.wording import listed

_NAMES_IN_A_MESSAGE = 20


class PresetCheck:
    """The main rows must have the columns for some rule. Each list of rows to leave out must share such a rule."""

    def __init__(self, preset: Preset, plan: Plan) -> None:
        self._preset, self._plan = preset, plan
        self._lists: dict[int, PresetColumns] = {}

    def add_filter_rows(self, batch: Batch) -> None:
        if batch.place and len(batch) and not self._plan.sources[batch.place.source].is_own_output:
            self._lists.setdefault(batch.place.source, PresetColumns(self._preset)).read(batch)

    def check(self, main: PresetColumns) -> None:
        usable = {rule['name'] for rule in main.rules_used()}
        if not usable:
            raise self._error('The rows have', main, 'Use "matchRules" or "fields" with your own columns.')
        for source, columns in self._lists.items():
            if usable.isdisjoint(rule['name'] for rule in columns.rules_used()):
                fix = 'It could leave no row out. Name its columns in "filterFieldNames".'
                raise self._error(f'The list "{self._plan.sources[source].label}" has', columns, fix)

    def _error(self, whose: str, columns: PresetColumns, fix: str) -> RunError:
        return RunError(
            Code.FIELD_NOT_FOUND,
            f'{whose} too few of the columns that the "matchPreset" "{self._preset}" compares, such as '
            f'{listed(usual_columns(self._preset))}. The columns are '
            f'{listed(sorted(columns.seen), _NAMES_IN_A_MESSAGE) or "none"}. {fix}',
        )
