"""`apify push` ships the whole Actor, and an image that lacks a part of it does not build."""

import os
import shutil
import subprocess
import sys
from fnmatch import fnmatch

from tests.helpers import ROOT

LEFT_BY_THE_APIFY_CLI = ['storage', 'apify_storage', 'crawlee_storage']
NEVER_SHIPPED = {'__pycache__', 'node_modules'}


def test_no_shipped_file_shares_a_name_with_an_ignored_one():
    """The CLI takes each ignored path that exists, such as ./storage, for a pattern that matches at any depth."""
    ignored = [line.strip('/') for line in (ROOT / '.gitignore').read_text().split()]
    shipped = [path for folder in ('src', 'scripts') for path in (ROOT / folder).rglob('*')]
    names = {path.name for path in shipped if NEVER_SHIPPED.isdisjoint(path.parts)}

    assert 'dataset_merge' in names
    assert [name for name in names if any(fnmatch(name, it) for it in [*ignored, *LEFT_BY_THE_APIFY_CLI])] == []


def test_the_build_notices_a_missing_package_that_is_loaded_late(tmp_path):
    def imports():
        command = [sys.executable, ROOT / 'scripts/import_all.py']
        return subprocess.run(command, env=os.environ | {'PYTHONPATH': str(tmp_path)}, capture_output=True, check=False)

    shutil.copytree(ROOT / 'src', tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*NEVER_SHIPPED))
    assert imports().returncode == 0

    shutil.rmtree(tmp_path / 'dataset_merge/formats/tables')
    assert b'dataset_merge.formats.tables' in imports().stderr
    assert 'import_all.py' in (ROOT / 'Dockerfile').read_text().partition('\nRUN python ')[2]
