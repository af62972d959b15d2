"""How large Arrow's columns would be as JSON, which any step may ask for."""

from typing import Any

import pyarrow as pa

_BYTES_AROUND_A_VALUE = 4


def json_bytes(array: Any) -> int:
    """A rough size. JSON repeats each name, and spells out each null."""
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        return json_bytes(array.storage)
    if pa.types.is_struct(kind):
        return sum(len(field.name) * len(array) + json_bytes(array.field(at)) for at, field in enumerate(kind))
    if pa.types.is_nested(kind) and len(array):
        items = array.cast(pa.list_(kind.field(0))) if pa.types.is_map(kind) else array
        return _BYTES_AROUND_A_VALUE * len(array) + json_bytes(items.flatten())
    return _BYTES_AROUND_A_VALUE * len(array) + int(array.nbytes)
