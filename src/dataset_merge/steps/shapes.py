"""Operations that change which columns a row has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from dataset_merge.contract.footprint import Footprint, Trait, Use
from dataset_merge.contract.work import Work
from dataset_merge.rows import codec, paths
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.codec import Row
from dataset_merge.rows.columns import as_columns
from dataset_merge.rows.content import updated
from dataset_merge.rows.forms import Columnar
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.renaming import rename_plainly
from dataset_merge.steps.operation import Editing, Example


class Reshape(Editing):
    def rows_of(self, batch: Batch) -> list[Row]:
        """Gives the rows with only the fields parsed that a path leads into, as whole fields are just moved."""
        return batch.rows(opening=[name for name in self.chosen if '.' in name])


class Rename(Reshape):
    """Gives a column another name, in the same place. It never overwrites a value."""

    type: Literal['rename']
    to: str | list[str] = Field(description='The new name, or one for each of `columns`.')
    TRAITS = Trait.MAY_FAIL
    EXAMPLE = Example(
        {'column': 'e', 'to': 'email'}, [{'e': 'a', 'n': 1}, {'n': 2}], [{'email': 'a', 'n': 1}, {'n': 2}]
    )

    @property
    def targets(self) -> list[str]:
        return [self.to] if isinstance(self.to, str) else self.to

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, reads=[*self.chosen, *self.targets], makes=self.targets, drops=self.chosen)

    @model_validator(mode='after')
    def _names_each(self) -> Self:
        if not len(self.chosen) == len(self.targets) == len(set(filter(None, self.targets))):
            raise ValueError('should have one different name in "to" for each column')
        return self

    def apply(self, batch: Batch, work: Work) -> None:
        renames = dict(zip(self.chosen, self.targets, strict=True))
        if rename_plainly(batch, renames):
            return
        held = dict(zip(self.targets, batch.columns(self.targets), strict=True))
        rows = self.rows_of(batch)
        for index, row in enumerate(rows):
            rows[index] = self._renamed(row, renames, {new: values[index] for new, values in held.items()}, work)

    def _renamed(self, row: Row, renames: dict[str, str], held: Row, work: Work) -> Row:
        moved = {old: value for old in renames if (value := paths.get(row, old)) is not MISSING}
        for new in (renames[old] for old in moved if renames[old] not in moved):
            if held[new] not in (MISSING, None) and not work.is_outline:
                raise self.data_error(f'a row has "{new}" already. Drop that column first, or choose another name.')
            row.pop(new, None)
        nested = [old for old in moved if old not in row]
        for old in paths.in_order_of_removal(nested):
            paths.put(row, old, MISSING)
        return {renames.get(name, name): value for name, value in row.items()} | {
            renames[old]: moved[old] for old in nested
        }


class Select(Editing):
    """Keeps only these columns, in this order. A nested one stays nested."""

    type: Literal['select']
    USE = Use.KEPT
    EXAMPLE = Example(
        {'columns': ['b', 'a.id']},
        [{'a': {'id': 1, 'x': 2}, 'b': 3, 'c': 4}, {'b': 5}],
        [{'b': 3, 'a': {'id': 1}}, {'b': 5}],
    )

    _also: Sequence[str] = PrivateAttr(())

    def keeping(self, notes: Sequence[str]) -> Self:
        """Gives a copy that also keeps these notes, such as `_change`, though they are not named."""
        select = self.model_copy()
        select._also = [name for name in notes if not self.touches(name)]
        return select

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, reads=[*self.chosen, *self._also], edits=(), keeps_only=self.chosen)

    def apply(self, batch: Batch, work: Work) -> None:
        batch.pick([*self.chosen, *self._also])
        _keep_the_keys_of_removals(batch)


class Drop(Reshape):
    """Removes these columns."""

    type: Literal['drop']
    EXAMPLE = Example({'columns': ['c', 'a.x']}, [{'a': {'id': 1, 'x': 2}, 'c': 4}], [{'a': {'id': 1}}])

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, reads=(), drops=self.chosen)

    def apply(self, batch: Batch, work: Work) -> None:
        names = batch.table_names()
        if names is not None and not any('.' in name for name in self.chosen):
            batch.arrange({name: name for name in names if name not in self.chosen})
        else:
            rows = self.rows_of(batch)
            for name in paths.in_order_of_removal(self.chosen):
                paths.remove_from_all(rows, name)
        _keep_the_keys_of_removals(batch)


class Flatten(Editing):
    """Brings the fields of nested objects to the top level: of these columns, or of all. Lists stay as they are."""

    type: Literal['flatten']
    separator: str = Field('.', min_length=1, description='What joins the names.')
    MAY_NAME_NO_COLUMN = True
    TRAITS = Trait.MAY_FAIL
    EXAMPLE = Example({'separator': '_'}, [{'a': {'b': {'c': 1}, 'd': [2]}}], [{'a_b_c': 1, 'a_d': [2]}])

    @property
    def footprint(self) -> Footprint:
        return _FlatteningFootprint(super().footprint.needs, reads=None, edits=self.chosen, separator=self.separator)

    def apply(self, batch: Batch, work: Work) -> None:
        if fields := self._fields_of_a_table(batch, work):
            batch.arrange(fields)
            return
        rows = batch.rows()
        rows[:] = self._flat(rows, '', '', work)

    def _fields_of_a_table(self, batch: Batch, work: Work) -> dict[str, str | list[Any]] | None:
        """Only the nested columns become JSON. None if the rows would not all have the same fields, or two clash."""
        form = batch.form
        if not isinstance(form, Columnar) or (names := form.uniform_names()) is None:
            return None
        fields: list[tuple[str, str | list[Any]]] = []
        for name in names:
            if not (self._opens(name) and form.is_nested(name)):
                fields.append((name, name))
                continue
            columns = as_columns(self._flat(codec.split_rows(form.arranged({name: name}).lines()), '', '', work))
            if columns is None:
                return None
            fields += [(name, name)] if list(columns) == [name] else columns.items()
        return dict(fields) if len(dict(fields)) == len(fields) else None

    def _opens(self, path: str) -> bool:
        return not self.chosen or self.touches(path)

    def _flat(self, rows: list[Row], path: str, prefix: str, work: Work) -> list[Row]:
        """Flattens the rows a column at a time, as most columns hold no object at all."""
        inner: dict[str, list[Row]] = {}
        for name in codec.names_of_objects(rows):
            if self._opens(path + name):
                objects = [codec.fields_of(row.get(name)) or {} for row in rows]
                inner[name] = self._flat(objects, f'{path}{name}.', prefix + name + self.separator, work)
        if not (inner or prefix):
            return rows
        flat_rows = []
        for index, row in enumerate(rows):
            flat = codec.Row()
            size = len(row)
            for name, value in row.items():
                if name in inner and (parts := inner[name][index]):
                    flat |= parts
                    size += len(parts) - 1
                else:
                    flat[prefix + name] = value
            if len(flat) < size and not work.is_outline:
                raise self.data_error('two fields of a row would get the same name. Choose another "separator".')
            flat_rows.append(flat)
        return flat_rows


@dataclass(frozen=True)
class _FlatteningFootprint(Footprint):
    """The names that flattening makes depend on the rows, so only their beginnings are known."""

    separator: str = '.'

    def writes(self, column: str) -> bool:
        return self._is_flattened(column) or self.creates(column)

    def removes(self, column: str) -> bool:
        is_respelt = '.' in column and self.separator != '.'
        return column in self.edits or (is_respelt and self._is_flattened(column))

    def creates(self, column: str) -> bool:
        beginnings = tuple(name.replace('.', self.separator) + self.separator for name in self.edits)
        return self.separator != '.' and column.startswith(beginnings)

    def _is_flattened(self, column: str) -> bool:
        return not self.edits or any(paths.overlap(column, name) for name in self.edits)


def _keep_the_keys_of_removals(batch: Batch) -> None:
    """Without its key fields, a removal would not say which row is gone."""
    if removals := batch.removals():
        lines = batch.lines().copy()
        for at, key in removals.items():
            lines[at] = codec.dumps(updated(codec.parse_row(key), codec.parse_row(lines[at])))
        batch.rewrite(lines)
