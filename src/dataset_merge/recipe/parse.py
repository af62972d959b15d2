"""Checks a whole input before anything is read or written, and reports every problem at once."""

from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from dataset_merge.recipe.common import NO_WEBHOOK_DATASET, SOURCE_INPUTS
from dataset_merge.recipe.compile import compiling_problems
from dataset_merge.recipe.inputs import Inputs
from dataset_merge.recipe.problems import describe, invalid, validated
from dataset_merge.wording import nearly_spelt

_UNUSED_WEBHOOK_KEYS = {'userId', 'createdAt', 'eventData'}
_SILENTLY_ACCEPTED = {'debugPlatform', *_UNUSED_WEBHOOK_KEYS}
_INPUTS_OF_FLAGS = {
    'exclude': '"filterFiles" for files, or "datasetIdsOfFilterItems" for datasets',
    'memory': '"memoryName"',
    'upsert': '"outputWrite": "upsert"',
    'encoding': '"fileEncoding"',
    'sheet': '"fileSheets"',
    'top': '"topRows"',
    'duplicates': '"output": "duplicate-items"',
    'inspect': '"job": "inspect"',
    'rename': '"renameColumns"',
}
"""People write the command's flags in an input. A warning would not do, as ignoring `exclude` delivers its rows."""
_SUPPLY_ROWS_OR_COLUMNS = {*map(to_camel, SOURCE_INPUTS), 'compute', 'preDedupTransformFunction', 'pipelineUrl'}
"""If one of these is refused, the steps seem to lack what it would have given them."""


@cache
def known_inputs() -> frozenset[str]:
    return frozenset(map(to_camel, Inputs.model_fields))


async def parse_input(raw: Any) -> tuple[Inputs, list[str]]:
    """Also gives warnings."""
    if not isinstance(raw, dict | None):
        raise invalid(['The input should be a JSON object, such as {"datasetIds": ["my-leads"], "fields": ["url"]}'])
    given = {name: value for name, value in (raw or {}).items() if value is not None and value != ''}
    if given.get('pipeline') == {}:  # what the form's editor leaves behind
        del given['pipeline']
    problems: list[str] = []
    try:
        inputs = validated(Inputs, given)
        invalid_names = set[Any]()
    except ValidationError as error:
        problems += dict.fromkeys(describe(detail, Inputs) for detail in error.errors())
        invalid_names = {detail['loc'][0] for detail in error.errors()}
        inputs = Inputs.model_validate({name: given[name] for name in given.keys() - invalid_names})
    misnamed, warnings = _check_names(given, has_source=bool(problems) or not inputs.uses_sample)
    problems = misnamed + problems
    conflicts = list(inputs.problems())
    for name, problem in conflicts:
        # An input that was refused above would be reported again here as absent.
        if name not in invalid_names and not (name == 'datasetIds' and problems):
            problems.append(f'"{name}" {problem}')
    document = None
    in_the_pipeline = list[str]()
    if inputs.pipeline is not None:
        from dataset_merge.recipe.document import read_document  # noqa: PLC0415 - it imports every operation

        document, in_the_pipeline = read_document(inputs.pipeline, inputs)
        problems += (f'"pipeline" {problem}' for problem in in_the_pipeline)
    if inputs.code:
        from dataset_merge.javascript.failures import syntax_problems  # noqa: PLC0415 - most runs have no function

        problems += await syntax_problems(inputs.code)
    if problems:
        has_steps = not (conflicts or in_the_pipeline or inputs.pipeline_url or invalid_names & _SUPPLY_ROWS_OR_COLUMNS)
        raise invalid(problems + (compiling_problems(inputs, document) if has_steps else []))
    return inputs, [*warnings, *inputs.warnings()]


def _check_names(given: dict[str, Any], *, has_source: bool) -> tuple[list[str], list[str]]:
    problems = []
    warnings = []
    known = known_inputs()
    if not has_source and given.keys() & _UNUSED_WEBHOOK_KEYS:
        problems.append(f'"datasetIds" {NO_WEBHOOK_DATASET}')
    for name in given:
        if name not in known and name not in _SILENTLY_ACCEPTED:
            if suggestion := nearly_spelt(name, sorted(known)):
                problems.append(f'"{name}" is not an input. Did you mean "{suggestion}"?')
            elif flag := name if name in _INPUTS_OF_FLAGS else nearly_spelt(name, _INPUTS_OF_FLAGS):
                problems.append(f'"{name}" is not an input, but an option of the command. Use {_INPUTS_OF_FLAGS[flag]}')
            elif has_source:
                warnings.append(f'"{name}" is not an input, and was ignored.')
            else:
                problems.append(
                    f'"{name}" is not an input, and no source is given. Use "datasetIds", "files" or "rawData"'
                )
    return problems, warnings
