"""Writes the files that are made from the models. A test fails when one is out of date."""

import json
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_snake

from dataset_merge.recipe.document import document_schema
from dataset_merge.recipe.schema import SHOWN, described_inputs, input_schema
from dataset_merge.steps.catalogue import FAMILIES, type_name

ROOT = Path(__file__).resolve().parent.parent
SEMICOLON = '; '
PYTHON_TYPES = {'string': 'str', 'integer': 'int', 'number': 'float', 'boolean': 'bool', 'object': 'Mapping[str, Any]'}


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + '\n'


def cell(text: str) -> str:
    return text.replace('|', '\\|').replace('\n', ' ')


def describe_type(field: dict[str, Any]) -> str:
    if choices := field.get('enum') or field.get('items', {}).get('enum'):
        return ('any of ' if field['type'] == 'array' else '') + ', '.join(f'`{choice}`' for choice in choices)
    bounds = [f'{word} {field[key]:g}' for word, key in (('from', 'minimum'), ('to', 'maximum')) if key in field]
    return ' '.join([field['type'] if isinstance(field['type'], str) else ' or '.join(field['type']), *bounds])


def input_reference() -> str:
    lines = [
        '# Inputs',
        '',
        'This page is made by `scripts/generate.py`. `null` and `""` mean "not given". An unknown input is a warning, or',
        'an error when it nearly spells a known one or no source is given.',
        '',
    ]
    for name, field in input_schema()['properties'].items():
        if 'sectionCaption' in field:
            lines += ['', f'## {field["sectionCaption"]}', '']
        elif name == list(described_inputs())[len(SHOWN)]:
            lines += ['', '## Not in the form', '']
        model = described_inputs()[name]
        facts = [describe_type(model | field)]
        if model.get('default') not in (None, [], {}):
            facts.append(f'default `{json.dumps(model["default"])}`')
        title = model['title'] if model['title'].endswith('?') else f'{model["title"]}.'
        lines.append(f'- `{name}` ({SEMICOLON.join(facts)}): **{title}** {model["description"]}')
    return '\n'.join([*lines, ''])


def describe_setting(name: str, spec: dict[str, Any], *, is_needed: bool) -> str:
    choices = next((each['enum'] for each in [spec, *spec.get('anyOf', [])] if 'enum' in each), [])
    facts = ['needed'] if is_needed else []
    if choices:
        facts.append(', '.join(f'`{json.dumps(choice)}`' for choice in choices))
    if spec.get('default') not in (None, [], False):
        facts.append(f'default `{json.dumps(spec["default"])}`')
    return f'`{name}`{f" ({SEMICOLON.join(facts)})" if facts else ""}: {spec["description"]}'


def operation_reference() -> str:
    lines = [
        '# Operations',
        '',
        'This page is made by `scripts/generate.py`. Each operation of a [pipeline](cleaning.md#pipelines) has a `type`,',
        'and may have an `id`. It takes a `column`, or a list of `columns`, unless its row says "No columns". Those that',
        'parse or check also take [`on_error`](cleaning.md#rejected-rows).',
    ]
    for family, models in FAMILIES.items():
        lines += ['', f'## {family}', '', '| Type | What it does | Settings |', '|---|---|---|']
        for model in models:
            schema = model.model_json_schema()
            settings = [] if 'column' in schema['properties'] else ['No columns.']
            for name, spec in schema['properties'].items():
                if name not in ('id', 'type', 'column', 'columns', 'on_error'):
                    settings.append(describe_setting(name, spec, is_needed=name in schema['required']))
            lines.append(f'| `{type_name(model)}` | {cell(schema["description"])} | {cell("<br>".join(settings))} |')
    return '\n'.join([*lines, ''])


def python_type(spec: dict[str, Any]) -> str:
    if 'enum' in spec:
        return f'Literal[{", ".join(map(repr, spec["enum"]))}]'
    if isinstance(spec['type'], list):
        return ' | '.join(python_type({'type': each}) for each in spec['type'])
    if spec['type'] == 'array':
        is_files = spec.get('editor') == 'fileupload'
        return f'Sequence[{"str | PathLike[str]" if is_files else python_type({"type": "object"} | spec["items"])}]'
    return PYTHON_TYPES[spec['type']]


def keywords() -> str:
    lines = [
        '"""The keywords of `merge`, made from the input models by `scripts/generate.py`."""',
        '# ruff: noqa: E501',
        '# fmt: off',
        '',
        'from collections.abc import Mapping, Sequence',
        'from os import PathLike',
        'from typing import Any, Literal, TypedDict',
        '',
        '',
        'class Keywords(TypedDict, total=False):',
    ]
    lines += [f'    {to_snake(name)}: {python_type(spec)} | None' for name, spec in described_inputs().items()]
    return '\n'.join([*lines, ''])


def generated_files() -> dict[str, str]:
    return {
        'INPUT_SCHEMA.json': as_json(input_schema()),
        'src/dataset_merge/doors/python/keywords.py': keywords(),
        'docs/inputs.md': input_reference(),
        'docs/operations.md': operation_reference(),
        'docs/schemas/pipeline.json': as_json(document_schema()),
    }


if __name__ == '__main__':
    for file_name, text in generated_files().items():
        (ROOT / file_name).write_text(text, encoding='utf-8')
