"""Apify's input schema, made from the models. The form shows its sections, and the other inputs are still accepted."""

import json
from functools import cache
from typing import Any, NamedTuple

from pydantic.alias_generators import to_snake

from dataset_merge.recipe.inputs import Inputs
from dataset_merge.recipe.jobs import job_of
from dataset_merge.wording import listed

_COPIED = ('title', 'description', 'prefill', 'editor', 'enumTitles', 'unit', 'dateType')
_COPIED_FROM_THE_TYPE = ('type', 'enum', 'minimum', 'maximum')
_RESOURCE = ('resourceType', 'resourcePermissions')


class FormSection(NamedTuple):
    caption: str
    description: str
    inputs: str


INTRODUCTION = (
    'Pick your datasets or files, and the fields that identify a row. Everything else is optional. If you do not know '
    'which fields those are, choose the job "Inspect".'
)
FIRST = 'datasetIds files fields job'
SECTIONS = (  # an agent's search shows it only the first 20 inputs, so those are the ones that most runs need
    FormSection(
        'What a duplicate is',
        'Match rows that are written differently or are only similar, and choose which copy stays.',
        'normalize phoneRegion matchPreset keep keepBy',
    ),
    FormSection(
        'What to leave out',
        'Leave out rows that fail a condition, that are in a list that you already have, or that earlier runs wrote.',
        'where datasetIdsOfFilterItems filterFiles memoryName',
    ),
    FormSection(
        'What to write, and where',
        "Ask anything of the result in SQL. Rows go to the run's own dataset, unless you name another. A dry run shows "
        'what would happen, without writing or paying for any row.',
        'query columns outputDatasetId outputWrite dryRun previewRows redactValues maxRemovedPercent outputTo output '
        'appendDatasetIds',
    ),
    FormSection(
        'More about the sources',
        "Read a scraper's past runs or rows that you type in, say how to read a file, or read only a part.",
        'actorOrTaskId onlyRunsNewerThan rawData fileOptions renameColumns fieldsToLoad offset limit',
    ),
    FormSection(
        'More about matching',
        'Say how sure a match must be, give rules or answers of your own, and say what a list calls your fields.',
        'matchLevel sourcesAreUnique matchRules matchDecisions ignoreFields rowsWithoutKey filterFieldNames',
    ),
    FormSection(
        'Changed rows',
        'With a memory or an earlier snapshot, watch fields to get the rows that have changed too.',
        'watchFields minChangePercent reportRemoved compareWith compareWithFile forgetAfterDays',
    ),
    FormSection(
        'Add columns from another dataset',
        'Give each row the columns of the row that has the same key in another dataset or file.',
        'additionalDatasetIds joinFile joinKeys joinKind',
    ),
    FormSection(
        'Summarise the result',
        'Write one row for each group, with a count or a sum. This comes after duplicates are removed.',
        'groupBy calculation calculationColumn',
    ),
    FormSection(
        'Compute and sort',
        'Add computed columns, put the rows in order, and keep the first few.',
        'compute sortBy topRows topRowsPer decimalMark dateOrder',
    ),
    FormSection(
        'Clean with a pipeline or JavaScript',
        'For changes that the sections above cannot make. A function that returns its rows as they are is skipped.',
        'pipeline preDedupTransformFunction postDedupTransformFunction customInputData mode',
    ),
    FormSection(
        'Attach provenance',
        'For the job "Attach provenance", which wraps each row in a record of where it came from.',
        'maxRows fieldMappings',
    ),
)
SHOWN = [name for names in (FIRST, *(section.inputs for section in SECTIONS)) for name in names.split()]


@cache
def described_inputs() -> dict[str, dict[str, Any]]:
    """Each input's JSON Schema with its form hints, in the order of the form."""
    properties = Inputs.model_json_schema()['properties']
    described = {name: spec.get('anyOf', [{}])[0] | spec for name, spec in properties.items() if 'description' in spec}
    return {name: described[name] for name in SHOWN} | described


def input_schema() -> dict[str, Any]:
    properties = {name: _form_field(name, spec) for name, spec in described_inputs().items()}
    for caption, description, names in SECTIONS:
        properties[names.split()[0]] |= {'sectionCaption': caption, 'sectionDescription': description}
    return {
        'title': 'Dataset Merge',
        'description': INTRODUCTION,
        'type': 'object',
        'schemaVersion': 1,
        'properties': properties,
    }


def _form_field(name: str, spec: dict[str, Any]) -> dict[str, Any]:
    field = {key: spec[key] for key in (*_COPIED, *_COPIED_FROM_THE_TYPE, *_RESOURCE) if key in spec}
    field['editor'] = (spec.get('editor') or _editor(spec)) if name in SHOWN else 'hidden'
    if name not in SHOWN:
        field.pop('dateType', None)  # Apify allows it only beside a date picker
        if 'enum' in field:  # Apify shows every input that has them, so the run checks the choice
            field['description'] += f' One of {listed(field.pop("enum"), 20)}.'
            del field['enumTitles']
    if choices := spec.get('items', {}).get('enum'):
        field['items'] = {'type': 'string', 'enum': choices, 'enumTitles': field.pop('enumTitles')}
    elif field['type'] == 'array' and 'resourceType' not in spec:  # some models refuse a tool that lacks them
        field['items'] = spec.get('formItems') or {'type': spec['items'].get('type', 'object')}
    default = spec.get('default')
    if default in (None, [], {}) or 'prefill' in spec:
        pass
    elif not job_of(to_snake(name)):
        field['default'] = default
    elif default:  # the platform adds a `default` to every input, where it would ask for this job
        field['description'] += f' If empty, {json.dumps(default)}.'
    return field | {'nullable': True}


def _editor(spec: dict[str, Any]) -> str:
    if 'resourceType' in spec:
        return 'resourcePicker'
    if 'enum' in spec or 'enum' in spec.get('items', {}):
        return 'select'
    if spec.get('items', {}).get('type') == 'string':
        return 'stringList'
    return {'string': 'textfield', 'boolean': 'checkbox', 'integer': 'number', 'number': 'number'}.get(
        spec['type'], 'json'
    )
