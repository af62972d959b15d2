"""Reads a few columns out of many rows without parsing the rest."""

import re
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec

from dataset_merge.rows import codec
from dataset_merge.rows.paths import MISSING, descend, top_level_names

_UNFIT_FOR_A_STRUCT = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')


class Columns:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._slots = {top: f'slot{number}' for number, top in enumerate(top_level_names(names))}
        fields = [(slot, Any, MISSING) for slot in self._slots.values()]
        fit = not any(map(_UNFIT_FOR_A_STRUCT.search, self._slots))
        renamed = {slot: top for top, slot in self._slots.items()} if fit else None
        self._struct = msgspec.defstruct('Slots', fields, rename=renamed, gc=False)
        self._decode = msgspec.json.Decoder(self._struct).decode if fit else self._decode_whole

    @staticmethod
    @cache
    def of(*names: str) -> 'Columns':
        return Columns(names)

    def read(self, rows: Sequence[bytes]) -> list[list[Any]]:
        """A list of values for each name, with MISSING where a row has none."""
        try:
            decoded = list(map(self._decode, rows))
        except codec.REFUSALS:
            decoded = list(map(self._decode_with_care, rows))
        return [self._column(name, decoded) for name in self.names]

    def _column(self, name: str, decoded: list[msgspec.Struct]) -> list[Any]:
        literal = map(attrgetter(self._slots[name]), decoded)
        top, *steps = name.split('.')
        if not steps:
            return list(literal)
        tops = map(attrgetter(self._slots[top]), decoded)
        return [descend(root, steps) if value is MISSING else value for value, root in zip(literal, tops, strict=True)]

    def _decode_with_care(self, row: bytes) -> msgspec.Struct:
        try:
            return self._decode(row)
        except codec.REFUSALS:
            return self._decode_whole(row)

    def _decode_whole(self, row: bytes) -> msgspec.Struct:
        parsed = codec.parse_row(row)
        return self._struct(*[parsed.get(top, MISSING) for top in self._slots])
