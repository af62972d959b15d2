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
    header = ['', '| Input | Type | Default | Meaning |', '|---|---|---|---|']
    lines = [
        '# Inputs',
        '',
        'Made from the input models by `scripts/generate.py`. `null` and `""` mean "not given". An unknown input is a',
        'warning, or an error when it nearly spells a known one or no source is given. [Recipes](recipes.md) says how',
        'the inputs combine.',
        *header,
    ]
    for name, field in input_schema()['properties'].items():
        if 'sectionCaption' in field:
            lines += ['', f'## {field["sectionCaption"]}', '', field['sectionDescription'], *header]
        elif name == list(described_inputs())[len(SHOWN)]:
            lines += ['', '## Not in the form', '', "Give these through the API, or in Console's JSON editor.", *header]
        model = described_inputs()[name]
        has_a_default = model.get('default') not in (None, [], {})
        default = f'`{json.dumps(model["default"])}`' if has_a_default else ''
        meaning = cell(f'**{model["title"]}.** {model["description"]}')
        lines.append(f'| `{name}` | {describe_type(model | field)} | {default} | {meaning} |')
    return '\n'.join([*lines, ''])


def operation_reference() -> str:
    lines = [
        '# Operations',
        '',
        'Made from the operation models by `scripts/generate.py`. The tests run every example. Each operation also has',
        'a `type`, and may have an `id`. `column` is a name or a path, and `columns` a list of them in its place.',
        '[Cleaning](cleaning.md) says how operations go into a pipeline, and what `on_error` does.',
    ]
    for family, models in FAMILIES.items():
        lines += ['', f'## {family}']
        for model in models:
            schema, example = model.model_json_schema(), model.EXAMPLE
            lines += ['', f'### `{type_name(model)}`', '', schema['description'], '']
            settings = {name: spec for name, spec in schema['properties'].items() if name not in ('id', 'type')}
            shared = [f'`{name}`' for name in ('column', 'columns', 'on_error') if settings.pop(name, None)]
            lines += [f'- {", ".join(shared)}'] if shared else []
            for name, spec in settings.items():
                choices = next((each['enum'] for each in [spec, *spec.get('anyOf', [])] if 'enum' in each), [])
                facts = [
                    *(['needed'] if name in schema['required'] else []),
                    *([' or '.join(f'`{json.dumps(choice)}`' for choice in choices)] if choices else []),
                    *([f'default `{json.dumps(spec["default"])}`'] if spec.get('default') is not None else []),
                ]
                lines.append(f'- `{name}`{f" ({SEMICOLON.join(facts)})" if facts else ""}: {spec["description"]}')
            shown = {'with': example.settings, 'rows': example.rows, 'other': example.other, 'gives': example.result}
            rows = [f'{label:6}{json.dumps(it, ensure_ascii=False)}' for label, it in shown.items() if it is not None]
            lines += ['', '```text', *rows, '```']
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
