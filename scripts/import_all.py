"""Imports every module of the installed package, with those that the Actor loads only on first use."""

import importlib
from pathlib import Path

import dataset_merge

PACKAGE = Path(dataset_merge.__file__).parent

for path in sorted(PACKAGE.rglob('*.py')):
    if path.stem not in ('__init__', '__main__') and 'node_modules' not in path.parts:  # __main__ would start a run
        importlib.import_module('.'.join(path.relative_to(PACKAGE.parent).with_suffix('').parts))
importlib.import_module('dataset_merge.doors.actor')
