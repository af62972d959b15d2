"""Fields whose names differ only in letter case, as the headers of two exports often do."""

from typing import Any


def named_as(value: Any, model: Any) -> Any:
    """The value with the model's spelling of each such name, at any depth. The value itself is not changed."""
    if type(value) is type(model) is list and value != model:
        return [*map(named_as, value, model), *value[len(model) :]]
    if type(value) is not dict or type(model) is not dict or value == model:
        return value
    if not value.keys() <= model.keys():
        spellings = {name.casefold(): name for name in model if name not in value}
        value = {name if name in model else spellings.pop(name.casefold(), name): part for name, part in value.items()}
    nested = [name for name, part in value.items() if type(part) is dict or type(part) is list]
    return value | {name: named_as(value[name], model.get(name)) for name in nested} if nested else value
