"""JSON in and out without losing anything.

The fast parsers refuse what scrapers do produce: half an emoji (a lone surrogate), or a number beyond a double.
This module is the one place that hands those rows to the standard library instead.
"""

import json
from array import array
from collections.abc import Sequence
from itertools import accumulate, chain, repeat
from typing import Any, NoReturn

import msgspec

from dataset_merge.errors import Code, RunError

Row = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_decode_row = msgspec.json.Decoder(Row).decode
_encode = msgspec.json.Encoder().encode
_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_OPENING_BRACE, _QUOTE = b'{"'
_COLUMNS_LOOKED_AT_MAX = 200

REFUSALS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""The errors that a fast decoder raises. After one, hand the row to `parse_row`, which reads it or says why not."""
_AS_STEPS = bytes.maketrans(b'{[]}', b'\x01\x01\xff\xff')  # read as signed bytes
_NOT_BRACKETS, _NOT_OPENING = (bytes(set(range(256)) - set(brackets)) for brackets in (b'{[]}', b'{['))


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f'{name} is not a JSON value')


def loads(text: bytes) -> Any:
    """Raises ValueError for what is not JSON."""
    try:
        return _decode(text)
    except REFUSALS:
        pass
    try:
        return json.loads(text, parse_constant=refuse_constant)
    except RecursionError:
        raise ValueError('it is nested too deeply') from None


def dumps(value: Any) -> bytes:
    """Compact JSON on one line. Values from `split_fields` are written as they came."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        text = json.dumps(value, ensure_ascii=False, separators=(',', ':'), default=lambda raw: loads(bytes(raw)))
        return text.encode('utf-8', 'backslashreplace')


def dumps_indented(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=2).encode('utf-8', 'backslashreplace')


def array_of(rows: list[bytes]) -> bytes:
    if len(rows) > 1:  # adding the brackets before the join copies the rows once, and not twice
        return b','.join([b'[' + rows[0], *rows[1:-1], rows[-1] + b']'])
    return b'[%b]' % b''.join(rows)


def parse_value(text: bytes) -> Any:
    """Parses a source's row, or a part of one. Raises a RunError if it cannot be read."""
    try:
        return loads(text)
    except (json.JSONDecodeError, UnicodeError) as error:
        raise RunError(
            Code.SOURCE_GAP, f'A source row is not JSON ({error}). Check the source, then run again.'
        ) from None
    except ValueError as error:
        raise RunError(
            Code.DATA_ERROR, f'A row cannot be read: {error}. Leave that field out with "fieldsToLoad".'
        ) from None


def parse_values(texts: Sequence[msgspec.Raw]) -> list[Any]:
    try:
        return list(map(_decode, texts))
    except REFUSALS:
        return [parse_value(bytes(text)) for text in texts]


def parse_row(row: bytes) -> Row:
    if not isinstance(parsed := parse_value(row), dict):
        raise RunError(Code.SOURCE_GAP, 'A source row is not a JSON object. Check the source, then run again.')
    return parsed


def parse_rows(rows: list[bytes]) -> list[Row]:
    try:
        return list(map(_decode_row, rows))
    except REFUSALS:
        return list(map(parse_row, rows))


def split_fields(row: bytes) -> Row:
    """Splits a row into its top-level fields, so that they can be moved. Most values stay unparsed, as `Raw`."""
    try:
        return _split_fields(row)
    except REFUSALS:
        return parse_row(row)


def split_rows(rows: Sequence[bytes]) -> list[Row]:
    try:
        return list(map(_split_fields, rows))
    except REFUSALS:
        return list(map(split_fields, rows))


def dump_rows(rows: Sequence[Any]) -> list[bytes]:
    try:
        return list(map(_encode, rows))
    except UnicodeEncodeError:
        return list(map(dumps, rows))


def fields_of(value: Any) -> Row | None:
    """The fields of a value that `split_fields` gave, or None if the value is not an object."""
    if type(value) is msgspec.Raw:
        return split_fields(bytes(value)) if memoryview(value)[0] == _OPENING_BRACE else None
    return value if type(value) is dict else None


def names_of_objects(rows: Sequence[Row]) -> list[str]:
    """The top-level fields in which some of these split rows may hold an object."""
    names = dict.fromkeys(chain.from_iterable(rows))
    if len(names) > _COLUMNS_LOOKED_AT_MAX:  # so many columns are sparse, so going row by row is quicker
        return list({name: None for row in rows for name, value in row.items() if fields_of(value)})
    return [name for name in names if _may_hold_an_object(list(map(dict.get, rows, repeat(name), repeat(b''))))]


def _may_hold_an_object(values: list[Any]) -> bool:
    try:
        return b'\0{' in b'\0'.join([b'', *values])
    except TypeError:  # some of the values are already parsed
        return any(map(fields_of, values))


def with_first_fields(row: bytes, fields: Row, *, replacing: bool) -> bytes:
    """Like `{...fields, ...row}` in JavaScript, except that with `replacing` the values in `fields` win."""
    if _can_splice([row], fields)[0]:
        return b'%b,%b' % (dumps(fields)[:-1], row[1:])
    return dumps(fields | split_fields(row) | (fields if replacing else {}))


def with_last_fields(row: bytes, fields: Row) -> bytes:
    """Like `{...row, ...fields}` in JavaScript."""
    return all_with_last_fields([row], fields)[0]


def all_with_last_fields(rows: list[bytes], fields: Row) -> list[bytes]:
    ending = b',' + dumps(fields)[1:]
    pairs = zip(rows, _can_splice(rows, fields), strict=True)
    return [row[:-1] + ending if can else dumps(split_fields(row) | fields) for row, can in pairs]


def _can_splice(rows: list[bytes], names: Row) -> list[bool]:
    """Whether each row can gain these fields unparsed. It must have none of them, and a field to put a comma beside."""
    can = [_QUOTE in row for row in rows]
    for name in map(str.encode, names):
        can = [so_far and row.find(name) < 0 for row, so_far in zip(rows, can, strict=True)]
    return can


def is_deeper_than(text: bytes, levels: int) -> bool:
    """Whether the JSON has more than this many levels. An object or array of scalars has one level."""
    return len(text.translate(None, _NOT_OPENING)) > levels and max(accumulate(_steps(text)), default=0) > levels


def is_closed(text: bytes) -> bool:
    return sum(_steps(text)) == 0


def _steps(text: bytes) -> 'array[int]':
    outside_strings = text.replace(b'\\\\', b'').replace(b'\\"', b'').split(b'"')[::2]
    return array('b', b''.join(outside_strings).translate(_AS_STEPS, _NOT_BRACKETS))
