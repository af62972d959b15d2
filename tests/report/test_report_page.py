"""`REPORT.html`."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.helpers import keyed
from tests.stand_in.simulation import API

HOSTILE = '<img src=x onerror=alert(1)><script>alert(1)</script>"\'' + 'w' * 120
CHECK = {'id': HOSTILE, 'type': 'validate_email', 'column': 'key'}
JOBS = {
    'merge': {'fields': ['key'], 'redactValues': False, HOSTILE: 1},
    'pipeline': {'pipeline': {'operations': [CHECK], 'quarantine': {'dataset_name': 'rejects'}}},
    'check-duplicates': {'job': 'check-duplicates', 'field': 'key', 'redactValues': False},
    'changes': {'job': 'changes', 'fields': ['key'], 'memoryName': 'seen'},
    'provenance': {'job': 'provenance', 'fieldMappings': {'entityKey': '/key'}},
    'summarise': {'job': 'summarise', 'groupBy': ['key']},
    'inspect': {'job': 'inspect'},
    'failure': {'fields': [HOSTILE]},
}


def page_of(world, given):
    run = world.prepare(
        {'datasetIds': [world.source(keyed([HOSTILE, HOSTILE, 'a@b.example']), f'posts{len(world.datasets)}')]} | given
    )
    return run.start().store.records['REPORT.html'].decode()


def text_of(page):
    return html.unescape(re.sub(r'\s+', ' ', re.sub(r'<style>.*</style>|<[^>]*>', ' ', page, flags=re.DOTALL)))


def test_it_shows_the_flow_the_sources_and_the_most_repeated_keys(world):
    text = text_of(page_of(world, JOBS['merge']))
    for expected in ('3 read 2 after deduplicate 1 duplicates (33%) 2 written', 'gave 2', f'{HOSTILE} 2', 'Warnings'):
        assert expected in text


def test_by_default_it_names_places_and_no_values(world):
    text = text_of(page_of(world, {'fields': ['key']}))
    assert ('The key of row 1 2' in text, 'alert' in text) == (True, False)


def test_it_counts_rejections_by_reason(world):
    assert '"key" is not an email address 2' in text_of(page_of(world, JOBS['pipeline']))


@pytest.mark.skipif(not shutil.which('chromium'), reason='needs chromium on the PATH')
def test_in_a_browser_each_job_fits_a_phone_and_users_text_stays_text(world, tmp_path):
    frames = ''.join(
        f'<iframe width="320" srcdoc="{html.escape(page_of(world, given))}"></iframe>' for given in JOBS.values()
    )
    probe = """onload = () => document.title = JSON.stringify([...document.querySelectorAll('iframe')].map((frame) => {
        const page = frame.contentDocument;
        return [page.documentElement.scrollWidth <= 320, page.querySelectorAll('script, [src], link').length];
    }))"""
    (tmp_path / 'all.html').write_text(f'<meta charset="utf-8"><script>{probe}</script>{frames}', encoding='utf-8')
    quiet = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--no-first-run']
    as_root = ['--no-sandbox'] if os.geteuid() == 0 else []
    command = ['chromium', '--headless', '--disable-gpu', *quiet, *as_root, f'--user-data-dir={tmp_path}/profile']
    shown = subprocess.run(
        [*command, '--dump-dom', (tmp_path / 'all.html').as_uri()], capture_output=True, check=True, timeout=120
    )
    assert json.loads(re.search(r'<title>(\[.*?)</title>', shown.stdout.decode())[1]) == [[True, 0]] * len(JOBS)


@pytest.mark.parametrize('job', JOBS)
def test_every_job_saves_a_page_that_needs_nothing_else(world, job):
    page = page_of(world, JOBS[job])
    assert not re.search(r'<(script|link|img)\b|url\(|@import', page)
    assert ('<svg' in page) == (job not in ('inspect', 'failure'))


def test_each_source_has_its_share(world):
    world.source(keyed('abc'), 'monday')
    world.source(keyed('a'), 'tuesday')
    text = text_of(page_of(world, {'datasetIds': ['monday', 'tuesday'], 'fields': ['key']}))
    assert 'monday gave 3 3 75% tuesday gave 0 1 25%' in text


def test_the_picture_follows_the_rows_through_each_step(world):
    world.source(keyed('z'), 'list')
    upsert = {'outputDatasetId': 'list', 'outputWrite': 'upsert'}
    text = text_of(page_of(world, {'where': 'at > 0', 'fields': ['key'], 'topRows': 1} | upsert))
    steps = '2 after where 1 dropped (33%) 2 after deduplicate 1 after topRows 1 dropped (50%) 1 after upsert'
    assert f'3 read {steps} 1 written' in text


def test_it_links_to_the_rows_as_csv_and_excel(world):
    run = world.run(rawData=keyed('ab'))
    links = re.findall(r'href="(.*?)"', html.unescape(run.store.records['REPORT.html'].decode()))
    assert links[:2] == [
        f'{API}/v2/datasets/{run.dataset.id}/items?signature=for-{run.dataset.id}&attachment=true&format={it}'
        for it in ('csv', 'xlsx')
    ]
