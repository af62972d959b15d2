"""Apify's input schema, made from the models."""

import json
from functools import cache
from typing import Any

from pydantic.alias_generators import to_snake

from dataset_merge.recipe.inputs import Inputs
from dataset_merge.recipe.jobs import job_of
from dataset_merge.recipe.layout import INTRODUCTION, SECTIONS, SHOWN
from dataset_merge.wording import listed

_COPIED = ('title', 'description', 'prefill', 'editor', 'enumTitles', 'unit', 'dateType')
_COPIED_FROM_THE_TYPE = ('type', 'enum', 'minimum', 'maximum')
_RESOURCE = ('resourceType', 'resourcePermissions')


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
    if 'enum' in field and name not in SHOWN:  # Apify shows every input that has them, so the run checks the choice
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
