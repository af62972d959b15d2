"""What `--inspect` prints."""

import json
from shlex import quote
from typing import Any

from dataset_merge.wording import counted

_NAME_WIDTH_MAX = 48


def as_text(findings: dict[str, Any]) -> str:
    columns = findings['columns']
    about = ', with counts estimated from a sample' * findings['estimated']
    width = min(_NAME_WIDTH_MAX, max(map(len, ['Column', *(column['name'] for column in columns)])))
    lines = [f'{counted(findings["rows"], "row")}{about}.', '']
    lines += [f'{"Column":{width}}  {"Kind":8}{"Filled":>12}{"Distinct":>12}']
    lines += [
        f'{column["name"]:{width}}  {column["kind"]:8}{column["filled"]:12,}{column["distinct"]:12,}'
        for column in columns
    ]
    lines += ['', 'Likely keys, the best first:' if findings['keys'] else 'No field identifies a row.']
    for key in findings['keys']:
        normalize = f' --normalize {",".join(key["normalize"])}' if key['normalize'] else ''
        lines += [f'  --fields {quote(",".join(key["fields"]))}{normalize} removes {counted(key["duplicates"], "row")}']
    return '\n'.join([*lines, '', 'As an input:', json.dumps(findings['input'], ensure_ascii=False)])
