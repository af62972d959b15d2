"""The limits that keep the middle of the program small. `lint-imports` checks the direction of imports."""

import ast
import dataclasses
import importlib
import pkgutil
import re

import pytest

import dataset_merge
from dataset_merge.contract.footprint import Trait
from dataset_merge.contract.step import Step
from dataset_merge.contract.work import Work
from dataset_merge.steps import rows
from dataset_merge.steps.catalogue import OPERATIONS
from tests.helpers import ROOT, ats, keyed

SOURCE = ROOT / 'src' / 'dataset_merge'


def kinds_of(base):
    for kind in base.__subclasses__():
        yield kind
        yield from kinds_of(kind)


@pytest.fixture(scope='module')
def steps():
    for module in pkgutil.walk_packages(dataset_merge.__path__, 'dataset_merge.'):
        if module.name.split('.')[1] in ('steps', 'closing'):
            importlib.import_module(module.name)
    return [kind for kind in kinds_of(Step) if kind.__module__.split('.')[1:2] in (['steps'], ['closing'])]


def test_the_contract_stays_small():
    assert len([name for name in vars(Step) if not name.startswith('__')]) <= 12
    assert len(list(Trait)) <= 6
    assert len(dataclasses.fields(Work)) <= 10


@pytest.mark.parametrize('package', ['run', 'report'])
def test_no_step_is_known_by_its_name_or_class(steps, package):
    names = {*OPERATIONS, *(kind.name for kind in steps if isinstance(vars(kind).get('name'), str))}
    classes = {kind.__name__ for kind in steps}
    assert {'group_by', 'provenance', 'function'} <= names
    assert {'Deduplicate', 'UpdateTheList'} <= classes
    for path in (SOURCE / package).glob('*.py'):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        of_codecs = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == 'errors']
        texts = {node.value for node in nodes if isinstance(node, ast.Constant) and node not in of_codecs}
        assert not names & texts, path
        assert not classes & {node.id for node in nodes if isinstance(node, ast.Name)}, path


def test_the_operation_on_the_architecture_page_works(world, monkeypatch):
    [code] = re.findall(r'^```py\n(.*?)^```', (ROOT / 'docs/architecture.md').read_text(), re.DOTALL | re.MULTILINE)
    names = vars(rows).copy()
    exec(code, names)
    monkeypatch.setitem(OPERATIONS, 'gather', names['Gather'])
    operations = [{'type': 'gather', 'column': 'key'}]
    written = world.run(datasetIds=[world.source(keyed('abab'))], pipeline={'operations': operations}).rows
    assert ats(written) in ([0, 2, 1, 3], [1, 3, 0, 2])
