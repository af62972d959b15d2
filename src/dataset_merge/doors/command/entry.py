"""What the `dataset-merge` executable calls, and its options. It imports little, so that `--help` answers at once."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Iterator
from glob import glob
from pathlib import Path
from typing import Any, NoReturn

from dataset_merge.formats.catalogue import FILE_SUFFIXES
from dataset_merge.process import keep_freed_memory, quick_start, quit_now

_TAKE_SEVERAL_NAMES = ('-f', '--fields', '--ignore-fields', '--normalize', '--sort-by')
_DESCRIPTION = """\
Merges files and Apify datasets, and removes the duplicates. Rows keep their order.

A SOURCE is a JSON, JSON Lines, CSV, TSV, Parquet, XLSX, XLS or ODS file, an https
link to one or to a shared Google Sheet, or - for standard input. It may be gzipped
or zipped. With APIFY_TOKEN set, a SOURCE may be a dataset's ID, name or link.
"""
_EXAMPLES = """\
examples:
  dataset-merge a.json --inspect
  dataset-merge a.json b.csv --fields url -o out.jsonl
  dataset-merge leads.xlsx --fields name address.zip -o leads.csv
  dataset-merge new.jsonl --fields email --normalize email --exclude customers.csv
  cat rows.jsonl | dataset-merge - --fields author.id | head
  dataset-merge --input job.json -o out.jsonl --records reports

exit codes:
  0 done, 1 the job failed, 2 the command or its input is wrong, 130 interrupted,
  141 the reader of standard output left early
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog='dataset-merge',
        usage='%(prog)s SOURCE... [--fields NAME...] [-o FILE] [options]',
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument('sources', nargs='*', metavar='SOURCE', help=argparse.SUPPRESS)
    names: dict[str, Any] = {'type': _split_names, 'action': 'extend', 'default': [], 'metavar': 'NAMES'}

    add = parser.add_argument_group('how to read').add_argument
    add('--encoding', metavar='NAME', help='of CSV and TSV files that are not UTF-8, such as cp1252 or utf-16')
    add('--sheet', action='append', default=[], metavar='NAME', help='a sheet of a workbook to read, or "*" for all')
    add('--file-options', type=_parse_json, metavar='JSON', help='how to read a file, by its name: encoding, '
        'separator, headerLine, footerLines, shortRows, sheets or rowsAt, as in '
        '\'{"a.csv": {"headerLine": 3}}\'')  # fmt: skip
    add('--rename', type=_old_and_new_name, action='append', default=[], metavar='OLD=NEW', help='give a column '
        'another name in every source; you can repeat it')  # fmt: skip
    add('--decimal-mark', metavar='MARK', help='"." or ",", for numbers such as 1.200')
    add('--date-order', metavar='ORDER', help='day-first or month-first, for dates such as 03/04/2026')

    add = parser.add_argument_group('which rows are duplicates').add_argument
    add('-f', '--fields', **names, help='the fields that identify a row, such as url, or name,address.zip; "*" is the '
        'whole row; without this, every row is kept')  # fmt: skip
    add('--ignore-fields', **names, help='with --fields "*", the fields that may differ')
    add('--normalize', **names, help='differences to overlook: any of trim, spaces, number, case, accents, '
        'punctuation, sort-keys, url, domain, email, phone')  # fmt: skip
    add('--phone-region', metavar='CODE', help='the country of phone numbers that name none, such as US')
    add('--exclude', action='append', default=[], metavar='SOURCE', help='leave out the rows that are in this source')
    add('--memory', metavar='NAME', help='also leave out the rows that earlier runs with this name wrote')
    add('--compare-with', metavar='SOURCE', help='write only the rows that are new or changed since this snapshot')

    add = parser.add_argument_group('which rows to write').add_argument
    add('--keep', metavar='WHICH', help='first (the default), last, highest, lowest, most-complete or merged')
    add('--keep-by', metavar='NAME', help='the field that highest and lowest compare')
    add('--where', metavar='SQL', help='before duplicates go, keep the rows for which this holds: "price < 100"')
    add('--query', metavar='SQL', help='after duplicates go, a SELECT such as "SELECT city, count(*) GROUP BY city"')
    add('--sort-by', **names, help='the columns to sort by; with a minus, as in -price,title, the highest comes first')
    add('--top', type=int, metavar='N', help='write only the first N rows')
    add('--duplicates', action='store_true', help='write the duplicates, not the unique rows')

    add = parser.add_argument_group('where to write').add_argument
    add('-o', '--output', type=Path, metavar='FILE', help='a .json, .jsonl, .csv, .tsv, .xlsx or .parquet '
        'file, written whole or not at all; otherwise JSON Lines go to standard output')  # fmt: skip
    add('--no-formula-guard', action='store_true', help='for a CSV or TSV file that a program will read: put no '
        'apostrophe before text such as +420 or =A1')  # fmt: skip
    add(
        '--upsert',
        action='store_true',
        help='keep the rows of the output file that no new row replaces; needs --fields',
    )
    add('--in-place', action='store_true', help='allow the output to replace a source, which is kept as FILE.bak')
    add('--dry-run', action='store_true', help='say what would be written, and write nothing')
    add('--records', type=Path, metavar='FOLDER', help="keep the run's summary and reports in this folder")
    add('-q', '--quiet', action='store_true', help='print only warnings and errors')

    add = parser.add_argument_group('other jobs').add_argument
    add('--inspect', action='store_true', help='describe the columns and find the key, and write no row')
    add('--input', type=Path, metavar='FILE', help="the Actor's input as JSON, for any job; options override it")
    add('--version', action='store_true', help='print the version')

    options = parser.parse_intermixed_args(list(_with_an_option_for_each_name(sys.argv[1:])))
    if options.version:
        from importlib.metadata import version  # noqa: PLC0415 - slow to import

        sys.stdout.write(f'{parser.prog} {version("dataset-merge")}\n')
        parser.exit()
    if not options.sources and not options.input:
        parser.error('name at least one source before the options (- is standard input), or give --input. See --help')
    if str(options.output) == '-':
        options.output = None
    options.sources = _with_wildcards_expanded(options.sources)
    options.exclude = _with_wildcards_expanded(options.exclude)
    return options


def _with_wildcards_expanded(sources: list[str]) -> list[str]:
    """The shells of Windows leave this to the program. A pattern that fits no file stays, and is reported later."""
    expanded = []
    for source in sources:
        is_a_pattern = '://' not in source and not os.path.lexists(source)
        files = glob(source.replace('[', '[[]')) if is_a_pattern else []  # noqa: PTH207 - the pattern may be absolute
        expanded += sorted(files) or [source]
    return expanded


def _with_an_option_for_each_name(words: list[str]) -> Iterator[str]:
    """Spells `--fields a b` as `--fields a --fields b`. With `nargs`, `--fields a rows.json` would lose its source."""
    option = None
    for before, word in zip(['', *words], words, strict=False):
        if before in _TAKE_SEVERAL_NAMES:
            option = before
        elif word.startswith('-') or _is_a_source(word):
            option = None
        elif option:
            yield option
        yield f' {word}' if before == '--sort-by' else word  # so that a leading minus is not taken for an option


def _is_a_source(word: str) -> bool:
    is_a_file = os.path.exists(word) and not os.path.isdir(word)  # noqa: PTH110, PTH112 - these never raise
    return is_a_file or '://' in word or word.lower().endswith(FILE_SUFFIXES)


def _old_and_new_name(text: str) -> tuple[str, str]:
    old, _, new = text.rpartition('=')
    if not (old and new):
        raise argparse.ArgumentTypeError('should be the old name, =, and the new one, such as "Business Name=title"')
    return old, new


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:  # argparse's own message would quote the text, which can hold a link's secret
        raise argparse.ArgumentTypeError(f'is not valid JSON: {error}. Put it in single quotes') from None


def _split_names(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(','))))


def main() -> NoReturn:
    # A scheduler may start the command with standard output or standard error closed.
    sys.stdout, sys.stderr = (stream or Path(os.devnull).open('w') for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    options = parse_arguments()
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C in the imports needs no clean-up and no traceback
    with quick_start():
        from dataset_merge.doors.command.command import run_command  # noqa: PLC0415 - so that --help answers at once
    keep_freed_memory()
    quit_now(run_command(options))
