"""Validation errors as sentences that name the fix."""

from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from dataset_merge.errors import Code, RunError
from dataset_merge.wording import did_you_mean

AnyModel = TypeVar('AnyModel', bound=BaseModel)

_REWORDED = {
    'list_type': 'should be a list, in square brackets',
    'missing': 'should be given',
    'model_type': 'should be an object',
    'too_short': 'should not be empty',
}
_UNION_MEMBERS = ('bool', 'int', 'float', 'str', 'list[')


def invalid(problems: list[str]) -> RunError:
    sentences = [problem if problem.endswith(('.', '?')) else f'{problem}.' for problem in problems]
    if len(sentences) > 1:
        sentences = [f'The input has {len(sentences)} problems:', *(f'({n}) {s}' for n, s in enumerate(sentences, 1))]
    return RunError(Code.INVALID_INPUT, ' '.join(sentences))


def validated(model: type[AnyModel], given: Any) -> AnyModel:
    """Raises ValidationError, unless pydantic cannot carry a problem's text because it quotes a lone surrogate."""
    try:
        return model.model_validate(given)
    except UnicodeEncodeError as error:
        problem = error.object.encode(errors='backslashreplace').decode()
        raise invalid([f'A value holds half of a character, such as half an emoji. Type it again: {problem}']) from None


def describe(detail: ErrorDetails, model: type[BaseModel]) -> str:
    steps = [str(step) for step in detail['loc']]
    message = _REWORDED.get(detail['type']) or detail['msg'].removeprefix('Value error, ').removeprefix('Input ')
    if detail['type'] == 'literal_error' and isinstance(detail['input'], str):
        message += '.' + did_you_mean(detail['input'], detail['ctx']['expected'].split("'")[1::2])
    elif detail['type'] == 'extra_forbidden':
        message = f'should not be here.{did_you_mean(steps[-1], _settings_in(model)) or " Remove it."}'
    elif len(steps) > 1 and (steps[-1] in _UNION_MEMBERS or steps[-1].startswith('list[')):
        steps = steps[:-1]
        message = 'should have another type of value'
    return f'"{".".join(steps)}"{" " if message.startswith("should") else ": "}{message}' if steps else f'it {message}'


def _settings_in(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from _settings_in(field.annotation)
    for inner in get_args(annotation):
        yield from _settings_in(inner)
