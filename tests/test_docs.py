"""Every example in the docs runs, and gives what the page says.

A `json` block is an input of the Actor. A `jsonl` block after it holds its rows, and a `json RECORD.key` block a record
or a part of one. A `console` block holds commands with what they print. A `python` block is run, and the `text` block
after it is what it prints. The examples of one kind on one page run in order, and share their storage.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime
from functools import reduce
from pathlib import Path

import openpyxl
import pytest

from dataset_merge.errors import Code
from dataset_merge.sinks.charging import CARRIED_ROW, DELIVERED_ROW, ENRICHED_ROW
from tests.helpers import ROOT
from tests.stand_in.server import ProcessRun

STORE_PAGE, CHANGELOG = ROOT / '.actor/README.md', ROOT / 'CHANGELOG.md'
PAGES = [ROOT / 'README.md', CHANGELOG, STORE_PAGE, *sorted((ROOT / 'docs').glob('*.md'))]

FROM_A_WEBHOOK, UPLOADS = '{{resource.defaultDatasetId}}', 'https://example.com/'
TODAY_IN_THE_POSTS = date(2026, 3, 8)


def read(page):
    return page.read_text(encoding='utf-8')


def blocks(page):
    return re.findall(r'^```(.*?)\n(.*?)^```', read(page), re.DOTALL | re.MULTILINE)


def each_of(pages):
    return pytest.mark.parametrize('page', pages, ids=[page.relative_to(ROOT).as_posix() for page in pages])


def pages_with(kind):
    return each_of([page for page in PAGES if any(info == kind for info, _ in blocks(page))])


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def with_fresh_dates(text):
    since = datetime.now(UTC).date() - TODAY_IN_THE_POSTS
    return re.sub(r'\d{4}-\d\d-\d\d', lambda day: str(date.fromisoformat(day[0]) + since), text)


def add_the_examples(server):
    """Gives the link under which the workbook lies, as an upload would."""
    for path in (ROOT / 'examples').glob('*.json*'):
        text = with_fresh_dates(read(path)) if path.stem == 'posts' else read(path)
        server.add_dataset(lines_of(text) if path.suffix == '.jsonl' else json.loads(text), path.stem)
    task = server.add_owner('task', 'me/daily-scrape')
    server.add_run(server.dataset_named('monday'), actorTaskId=task, startedAt=datetime.now(UTC).isoformat())
    uploads = server.add_store('uploads')
    uploads.records['crm.xlsx'] = (ROOT / 'examples/crm.xlsx').read_bytes()
    return f'{server.url}/v2/key-value-stores/{uploads.id}/records/'


def inputs_in(text):
    """A webhook's input runs after each of two scrapes."""
    if FROM_A_WEBHOOK not in text:
        return [json.loads(text)]
    is_a_crawl = json.loads(text).get('memoryName') == 'pages'
    scrapes = ('first-crawl', 'second-crawl') if is_a_crawl else ('monday', 'tuesday')
    return [json.loads(text.replace(FROM_A_WEBHOOK, scrape)) for scrape in scrapes]


@pytest.fixture
def in_a_clone(tmp_path):
    """Gives a function that runs a program beside a copy of the examples, and gives the lines that it prints."""
    shutil.copytree(ROOT / 'examples', tmp_path / 'examples')
    environment = {
        'PATH': f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}',
        'APIFY_API_BASE_URL': 'http://127.0.0.1:9',
    }

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=False)
        assert done.returncode == 0, (command, done.stdout, done.stderr)
        return done.stdout.decode('utf-8-sig').splitlines()

    return run


@pages_with('json')
async def test_inputs(page, server):
    uploads = add_the_examples(server)
    for info, text in blocks(page):
        if info == 'json':
            for given in inputs_in(text.replace(UPLOADS, uploads)):
                run = ProcessRun(server, given)
                await run.start()
                assert (run.status, run.summary['warnings']) == ('SUCCEEDED', []), run.summary
            assert run.summary['rows']['written'] or given.get('job') in ('inspect', 'forget')
        elif info == 'jsonl':
            assert run.rows == lines_of(text)
        elif info.startswith('json '):
            record, *keys = info.removeprefix('json ').split('.')
            assert reduce(dict.get, keys, run.store.json(record)) == json.loads(text)


@pages_with('console')
def test_commands(page, in_a_clone, tmp_path):
    session = ''.join(text for info, text in blocks(page) if info == 'console')
    for command, expected in re.findall(r'^\$ (.*)\n((?:(?!\$ ).*\n)*)', session, re.MULTILINE):
        installed = command.replace('python3 scripts/dev.py merge', 'dataset-merge')
        assert in_a_clone('sh', '-c', installed) == expected.splitlines()
    for workbook in tmp_path.glob('*.xlsx'):
        assert openpyxl.load_workbook(workbook).active.max_row > 1


@pages_with('python')
def test_python(page, in_a_clone):
    script, printed = (''.join(text for info, text in blocks(page) if info == kind) for kind in ('python', 'text'))
    assert in_a_clone(sys.executable, '-c', script) == printed.splitlines()


def test_the_store_page_has_the_price_of_every_event():
    priced = dict(re.findall(r'`([a-z-]+)` \| \$([\d.]+)', read(STORE_PAGE)))
    assert priced.keys() == {'apify-actor-start', DELIVERED_ROW, ENRICHED_ROW, CARRIED_ROW}


def test_the_manual_stays_short():
    assert sum(len(read(page).split()) for page in PAGES) <= 21_000


def test_every_error_code_is_documented():
    assert re.findall(r'^\| `([A-Z_]+)` \|', read(ROOT / 'docs/summary.md'), re.MULTILINE) == list(Code)


def test_every_option_is_documented(in_a_clone):
    options = set(re.findall(r'--[a-z-]+', '\n'.join(in_a_clone('dataset-merge', '--help')))) - {'--help'}
    assert options <= set(re.findall(r'`(--[a-z-]+)`', read(ROOT / 'docs/command-line.md')))


def relative_links(page):
    return re.findall(r'\]\((?!https://)([^)#]*)#?([^)]*)\)', read(page))


def anchors(page):
    headings = re.findall(r'^#+ (.*)', read(page), re.MULTILINE)
    return [re.sub(r'[^\w -]', '', heading.lower()).replace(' ', '-') for heading in headings]


@each_of(PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in relative_links(page):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or anchor in anchors(path)


@each_of([STORE_PAGE, CHANGELOG])
def test_what_the_store_shows_links_to_no_file(page):
    assert [target for target, _ in relative_links(page) if target] == []
