"""Every example in the docs runs, and gives what the page says."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dataset_merge.errors import Code
from tests.helpers import ROOT
from tests.stand_in.server import ProcessRun

PAGES = [ROOT / 'README.md', *sorted((ROOT / 'docs').glob('*.md'))]


def blocks(page):
    return re.findall(r'^```(.*?)\n(.*?)^```', page.read_text(encoding='utf-8'), re.DOTALL | re.MULTILINE)


def pages_with(kind):
    pages = [page for page in PAGES if any(info == kind for info, _ in blocks(page))]
    return pytest.mark.parametrize('page', pages, ids=[page.name for page in pages])


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


@pages_with('json')
async def test_inputs(page, server):
    """A `json` block is an input. A `jsonl` block after it is its rows, and a `json KEY` block is that record."""
    for path in (ROOT / 'examples').glob('*.json*'):
        text = path.read_text(encoding='utf-8')
        server.add_dataset(lines_of(text) if path.suffix == '.jsonl' else json.loads(text), path.stem)
    task = server.add_owner('task', 'me/daily-scrape')
    server.add_run(server.dataset_named('monday'), actorTaskId=task, startedAt=datetime.now(UTC).isoformat())
    for info, text in blocks(page):
        if info == 'json':
            run = ProcessRun(server, json.loads(text.replace('{{resource.defaultDatasetId}}', 'tuesday')))
            await run.start()
            assert (run.status, run.summary['warnings']) == ('SUCCEEDED', []), run.summary
            assert run.summary['rows']['written']
        elif info == 'jsonl':
            assert run.rows == lines_of(text)
        elif info.startswith('json '):
            assert run.store.json(info.removeprefix('json ')) == json.loads(text)


@pages_with('console')
def test_commands(page, tmp_path):
    shutil.copytree(ROOT / 'examples', tmp_path / 'examples')
    environment = {'PATH': f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}'}
    session = ''.join(text for info, text in blocks(page) if info == 'console')
    for command, expected in re.findall(r'^\$ (.*)\n((?:[^$].*\n)*)', session, re.MULTILINE):
        installed = command.replace('python3 scripts/dev.py merge', 'dataset-merge')
        done = subprocess.run(installed, shell=True, cwd=tmp_path, env=environment, capture_output=True, check=False)
        assert (done.returncode, done.stdout.decode('utf-8-sig').splitlines()) == (0, expected.splitlines()), (
            done.stderr
        )


def test_every_error_code_is_documented():
    assert re.findall(r'^\| `([A-Z_]+)` \|', (ROOT / 'docs/summary.md').read_text(), re.MULTILINE) == list(Code)


@pytest.mark.parametrize('page', PAGES, ids=[page.name for page in PAGES])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r'\]\((?!https:)([^)#]+)#?([^)]*)\)', page.read_text(encoding='utf-8')):
        assert (page.parent / target).exists()
        assert not anchor or f'# {anchor.replace("-", " ")}\n' in (page.parent / target).read_text().lower().replace(
            ':', ''
        )
