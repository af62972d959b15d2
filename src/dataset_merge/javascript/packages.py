"""The npm packages that functions can use. `python -m dataset_merge.javascript.packages` installs them."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

NODE_FILES = Path(__file__).with_name('node')
INSTALL_COMMAND = [sys.executable, '-m', 'dataset_merge.javascript.packages']


def packages_folder() -> Path:
    """Gives the packages' folder: the one that the Docker image names, or else one in the user's cache.

    The folder in the cache is named after the hash of the pinned versions.
    """
    if folder := os.environ.get('DATASET_MERGE_NODE_PACKAGES'):
        return Path(folder)
    pinned = hashlib.sha256((NODE_FILES / 'package-lock.json').read_bytes()).hexdigest()
    return user_cache_path('dataset-merge') / f'node-{pinned[:12]}'


def install() -> None:
    folder = packages_folder()
    npm = shutil.which('npm')
    if npm is None:
        sys.exit('The function needs the packages apify and fast-diff. Put npm on the PATH, and they are installed.')
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as draft:
        for name in ('package.json', 'package-lock.json'):
            shutil.copy(NODE_FILES / name, draft)
        command = [npm, 'ci', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error']
        if subprocess.run(command, cwd=draft, check=False).returncode:  # noqa: S603
            sys.exit(f'npm could not install apify and fast-diff. To see why, run: {" ".join(INSTALL_COMMAND)}')
        try:
            Path(draft, 'node_modules').rename(folder / 'node_modules')  # so that it appears whole or not at all
        except OSError:
            if not (folder / 'node_modules').is_dir():  # otherwise another run was quicker
                raise


if __name__ == '__main__':
    install()
