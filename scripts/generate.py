"""Writes the files that are made from the models. A test fails when one is out of date."""

import json
from pathlib import Path
from typing import Any

from dataset_merge.inputs.schema import input_schema

ROOT = Path(__file__).resolve().parent.parent


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + '\n'


def cell(text: str) -> str:
    return text.replace('|', '\\|').replace('\n', ' ')


def describe_type(field: dict[str, Any]) -> str:
    if choices := field.get('enum') or field.get('items', {}).get('enum'):
        return ('any of ' if field['type'] == 'array' else '') + ', '.join(f'`{choice}`' for choice in choices)
    bounds = [f'{word} {field[key]:g}' for word, key in (('from', 'minimum'), ('to', 'maximum')) if key in field]
    return ' '.join([field['type'], *bounds])


def input_reference() -> str:
    header = ['', '| Input | Type | Default | Meaning |', '|---|---|---|---|']
    lines = [
        '# Inputs',
        '',
        'Made from the input models by `scripts/generate.py`. `null` and `""` mean "not given". The inputs of other',
        'jobs are ignored. An unknown input is a warning, or an error when it nearly spells a known one.',
        *header,
    ]
    for name, field in input_schema()['properties'].items():
        if 'sectionCaption' in field:
            lines += ['', f'## {field["sectionCaption"]}', *header]
        default = f'`{json.dumps(field["default"])}`' if 'default' in field else ''
        meaning = cell(f'**{field["title"]}.** {field["description"]}')
        lines.append(f'| `{name}` | {describe_type(field)} | {default} | {meaning} |')
    return '\n'.join([*lines, ''])


def generated_files() -> dict[str, str]:
    return {'INPUT_SCHEMA.json': as_json(input_schema()), 'docs/inputs.md': input_reference()}


if __name__ == '__main__':
    for file_name, text in generated_files().items():
        (ROOT / file_name).write_text(text, encoding='utf-8')
