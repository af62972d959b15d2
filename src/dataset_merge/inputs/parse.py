"""Checks a whole input before anything is read or written, and reports every problem at once."""

from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from dataset_merge.errors import Code, RunError
from dataset_merge.inputs.common import RunInput
from dataset_merge.inputs.merge import MergeInput
from dataset_merge.suggestions import did_you_mean, nearly_spelt

JOB_INPUTS: dict[str, type[RunInput]] = {model.JOB: model for model in (MergeInput,)}
DEFAULT_JOB = 'merge'
_SILENTLY_ACCEPTED = {'debugPlatform', 'userId', 'createdAt', 'eventData'}


def known_inputs() -> set[str]:
    return {'job'} | {to_camel(name) for model in JOB_INPUTS.values() for name in model.model_fields}


def parse_input(raw: Any) -> tuple[RunInput, list[str]]:
    """The job's inputs, and warnings."""
    if not isinstance(raw, dict | None):
        raise invalid(['The input should be a JSON object, such as {"datasetIds": ["my-leads"], "fields": ["url"]}'])
    given = {name: value for name, value in (raw or {}).items() if value is not None and value != ''}
    problems, warnings = _check_names(given)
    job = given.get('job', DEFAULT_JOB)
    if not isinstance(job, str) or job not in JOB_INPUTS:
        choices = ', '.join(f'"{name}"' for name in JOB_INPUTS)
        problems.append(f'"job" should be one of {choices}.{did_you_mean(str(job), JOB_INPUTS)}')
    model = JOB_INPUTS.get(str(job), RunInput)
    try:
        settings, invalid_names = model.model_validate(given), set[Any]()
    except ValidationError as error:
        problems += map(describe, error.errors())
        invalid_names = {detail['loc'][0] for detail in error.errors()}
        settings = model.model_validate({name: given[name] for name in given.keys() - invalid_names})
    for name, problem in settings.problems():
        # A source that was refused above would be reported again here as absent.
        if name not in invalid_names and not (name == 'datasetIds' and problems):
            problems.append(f'"{name}" {problem}')
    if problems:
        raise invalid(problems)
    return settings, warnings


def invalid(problems: list[str]) -> RunError:
    sentences = [problem if problem.endswith(('.', '?')) else f'{problem}.' for problem in problems]
    if len(sentences) > 1:
        sentences = [f'The input has {len(sentences)} problems:', *(f'({n}) {s}' for n, s in enumerate(sentences, 1))]
    return RunError(Code.INVALID_INPUT, ' '.join(sentences))


def describe(detail: ErrorDetails) -> str:
    where = '.'.join(map(str, detail['loc']))
    message = detail['msg'].removeprefix('Value error, ').removeprefix('Input ')
    if detail['type'] == 'literal_error' and isinstance(detail['input'], str):
        message += '.' + did_you_mean(detail['input'], detail['ctx']['expected'].split("'")[1::2])
    if detail['type'] == 'list_type':
        message = 'should be a list, in square brackets'
    return f'"{where}"{" " if message.startswith("should") else ": "}{message}'


def _check_names(given: dict[str, Any]) -> tuple[list[str], list[str]]:
    problems, warnings, known = [], [], known_inputs()
    for name in given:
        if name not in known and name not in _SILENTLY_ACCEPTED:
            if suggestion := nearly_spelt(name, sorted(known)):
                problems.append(f'"{name}" is not an input. Did you mean "{suggestion}"?')
            else:
                warnings.append(f'"{name}" is not an input, and was ignored.')
    return problems, warnings
