"""How deeply JSON text is nested, found without parsing it, as parsers run out of stack."""

from array import array
from itertools import accumulate

_AS_STEPS = bytes.maketrans(b'{[]}', b'\x01\x01\xff\xff')  # read as signed bytes
_NOT_BRACKETS, _NOT_OPENING = (bytes(set(range(256)) - set(brackets)) for brackets in (b'{[]}', b'{['))


def is_deeper_than(text: bytes, levels: int) -> bool:
    """Whether the JSON has more than this many levels. An object or array of scalars has one level."""
    return len(text.translate(None, _NOT_OPENING)) > levels and max(accumulate(_steps(text)), default=0) > levels


def is_closed(text: bytes) -> bool:
    return sum(_steps(text)) == 0


def _steps(text: bytes) -> 'array[int]':
    outside_strings = text.replace(b'\\\\', b'').replace(b'\\"', b'').split(b'"')[::2]
    return array('b', b''.join(outside_strings).translate(_AS_STEPS, _NOT_BRACKETS))
