"""Arrow's types, with their innermost parts changed."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa


def retyped(kind: Any, change: Callable[[Any], Any]) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(retyped(field.type, change)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        as_list = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return as_list(kind.value_field.with_type(retyped(kind.value_type, change)))
    if pa.types.is_map(kind):
        return pa.map_(*(field.with_type(retyped(field.type, change)) for field in (kind.key_field, kind.item_field)))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(kind.value_field.with_type(retyped(kind.value_type, change)), kind.list_size)
    return change(kind)
