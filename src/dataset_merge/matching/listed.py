"""The keys in the lists of rows to leave out.

Lists are typed and exported by people, and missing a match delivers someone who opted out. Whatever `normalize` says,
they therefore overlook spaces at either end, the letter case of an email address, and `1234.0` for `1234`.
"""

import re
from itertools import compress, count
from operator import ne, not_
from typing import Any, NamedTuple

from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.contacts import is_email
from dataset_merge.rows.keys import KeyReader, Keys
from dataset_merge.spill.scratch import Scratch
from dataset_merge.spill.seen import Seen

_WHOLE_NUMBER = re.compile(r'(-?\d+)(?:\.00?|(?<=\d{4})\.0+)')  # "1.000" may well be a thousand


class Tidied(NamedTuple):
    """The rows of a batch whose keys have something to overlook, and their keys without it."""

    indexes: list[int]
    keys: Keys


class ListedKeys:
    """Every method takes the keys that `reader` has made of the batch."""

    def __init__(self, reader: KeyReader, scratch: Scratch) -> None:
        self._reader = reader
        self._identities = Seen(scratch)
        self._doubtful = Seen(scratch)
        """Addresses beside a listed person's own. Two rows that only share a salesperson's do not match."""

    def add(self, batch: Batch, keys: Keys) -> Tidied | None:
        tidied = self._tidied(batch, keys)
        for identities in [*keys.by_rule, *(tidied.keys.by_rule if tidied else ())]:
            self._identities.add(identities)
        is_doubtful = [each.is_for_lists and keys.by_rule[each.rule][each.row] is not None for each in keys.further]
        self._doubtful.add([each.identity for each in compress(keys.further, is_doubtful)])
        self._identities.add([each.identity for each in compress(keys.further, map(not_, is_doubtful))])
        return tidied

    def find(self, batch: Batch, keys: Keys) -> dict[int, int]:
        """Gives the index of each row whose compared values are in a list, with the number of the first such rule."""
        found: dict[int, int] = {}
        if self._doubtful:
            found |= dict.fromkeys(compress(count(), self._doubtful.holds(keys.by_rule[0])), 0)
        if self._identities:
            tidied = self._tidied(batch, keys)
            is_held = self._identities.holds([each.identity for each in keys.further])
            found |= {each.row: each.rule for each in compress(keys.further, is_held)}
            for number in reversed(range(len(keys.by_rule))):
                found |= dict.fromkeys(compress(count(), self._identities.holds(keys.by_rule[number])), number)
                if tidied:
                    is_held = self._identities.holds(tidied.keys.by_rule[number])
                    found |= dict.fromkeys(compress(tidied.indexes, is_held), number)
        return found

    def _tidied(self, batch: Batch, keys: Keys) -> Tidied | None:
        key = self._reader.key
        if key.is_whole_row:
            columns = {'': codec.parse_rows(batch.lines())}
        else:
            columns = keys.values or dict(zip(key.columns, batch.columns(key.columns), strict=True))
        tidy = {name: _tidy_column(values) for name, values in columns.items()}
        differing = {at for name, values in tidy.items() for at in compress(count(), map(ne, values, columns[name]))}
        if not differing:
            return None
        indexes = sorted(differing)
        chosen = {name: [values[at] for at in indexes] for name, values in tidy.items()}
        if key.is_whole_row:
            return Tidied(indexes, self._reader.read(Batch(codec.dump_rows(chosen['']))))
        return Tidied(indexes, self._reader.of_columns(chosen))


def _tidy_column(values: list[Any]) -> list[Any]:
    """Most columns have nothing to overlook but perhaps spaces, which a look at all their text at once shows."""
    if set(map(type, values)) == {str}:
        stripped = list(map(str.strip, values))
        text = '\n'.join(stripped) + '\n'
        if ('@' not in text or text.islower()) and not ('.0' in text and re.search(r'\.0+\n', text)):
            return stripped
    return list(map(_tidy, values))


def _tidy(value: Any) -> Any:
    if type(value) is list:
        return list(map(_tidy, value))
    if type(value) is dict:
        return {name: _tidy(part) for name, part in value.items()}
    if type(value) is not str:
        return value
    text = value.strip()
    if '@' in text and is_email(text):
        return text.lower()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text
