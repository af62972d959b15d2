"""The command's options."""

import argparse
from pathlib import Path
from typing import Any

_EXAMPLES = """\
examples:
  dataset-merge a.json b.jsonl --fields url -o out.jsonl
  dataset-merge new.jsonl --fields email --exclude customers.json -o leads.json
  cat rows.jsonl | dataset-merge - --fields author.id | head
  dataset-merge --input job.json -o out.jsonl --records reports

With APIFY_TOKEN set, a source may also be a dataset's ID, name or link.

exit codes:
  0 done, 1 the job failed, 2 the command or its input is wrong, 130 interrupted
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog='dataset-merge',
        description='Merges files and Apify datasets, and removes the duplicates.',
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    names: dict[str, Any] = {'type': _split_names, 'action': 'extend', 'default': [], 'metavar': 'NAMES'}
    add('sources', nargs='*', metavar='SOURCE', help='a file, or - for standard input')
    add('-f', '--fields', **names, help='the fields that identify a row, such as url or name,address.zip')
    add('-o', '--output', type=Path, metavar='FILE', help='a .json or .jsonl file; otherwise standard output')
    add('--duplicates', action='store_true', help='write the duplicates, not the unique rows')
    add('--exclude', action='append', default=[], metavar='SOURCE', help='leave out the rows that are in this source')
    add('--input', type=Path, metavar='FILE', help="the Actor's input as JSON, for any job; options add to it")
    add('--records', type=Path, metavar='FOLDER', help="keep the run's summary and reports in this folder")
    add('--in-place', action='store_true', help='allow the output to replace one of the sources')
    add('-q', '--quiet', action='store_true', help='print only warnings and errors')
    options = parser.parse_intermixed_args()
    if not options.sources and not options.input:
        parser.error('name at least one source, or give --input')
    return options


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(',')]
