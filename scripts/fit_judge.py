"""Fits the trees that judge similar rows, and scores them on sets that they were not fitted on.

    .venv/bin/pip install lightgbm
    .venv/bin/python scripts/fit_judge.py FOLDER [FOLDER_ONLY_TO_SCORE ...] [--leave-out]

A folder has `sets.json`, which gives each set's `fields`, and under `targets` the ways to match it, `unique` and `mixed`.
The rows of a set are in `<name>.jsonl.gz`. Each has an `entity`, which is the same for copies, and a `source`.
"""

import argparse
import asyncio
import gzip
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import msgspec
import numpy as np

from dataset_merge.machine import Machine
from dataset_merge.matching.links import Links, RowFacts, chained
from dataset_merge.matching.similar import model
from dataset_merge.matching.similar.search import Comparison, Search
from dataset_merge.matching.similar.signals import Signals
from dataset_merge.rows import codec
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.keys import Key, KeyReader
from dataset_merge.rows.settings import Rule

TREES = Path(model.__file__).with_name('trees.json')
AGAINST = ('clash', 'differing', 'own words', 'among variants', 'within a source')
EITHER_WAY = ('names', 'close rivals', 'repeats', 'few rows')
ONLY_FOR_ANSWERS = ('rarity of the names', 'rarity of their words', 'best other field shared', 'overlap')
"""Trees use these to recognise a set, and then do worse on others."""
SETTINGS = {
    'objective': 'binary',
    'num_leaves': 8,
    'learning_rate': 0.12,
    'min_sum_hessian_in_leaf': 5,
    'lambda_l2': 100,
}
SETTINGS |= {'feature_fraction': 0.6, 'seed': 1, 'deterministic': True, 'num_threads': 1, 'verbose': -1}
TREE_COUNT = 100
WEIGHT_OF_A_CASE = 3000


class Case(NamedTuple):
    """One way to match a set, or a part of it."""

    name: str
    rows: list[dict[str, Any]]
    fields: list[str]
    is_unique: bool
    weight: float = 1

    @property
    def family(self) -> str:
        """Sets from one origin, such as febrl1 and febrl3, are left out together."""
        return self.name.rstrip('0123456789')


class Examples(NamedTuple):
    family: str
    signals: Signals
    are_same: np.ndarray
    weights: np.ndarray


def cases_in(folder: Path) -> Iterator[Case]:
    for name, about in json.loads((folder / 'sets.json').read_text()).items():
        rows = list(map(json.loads, gzip.decompress((folder / f'{name}.jsonl.gz').read_bytes()).splitlines()))
        for way in about['targets']:
            yield Case(name, rows, about['fields'], way == 'unique', 0.3 if about.get('labels') == 'incomplete' else 1)


def variations(case: Case) -> Iterator[Case]:
    """Gives the case, and others that users will have: with fewer copies, one source, fewer fields or few rows."""
    rng = random.Random(case.name)
    yield case
    yield case._replace(rows=[row for row in case.rows if rng.random() < 0.4], weight=case.weight / 2)
    if not case.is_unique and case.rows[0]['source'] != case.rows[-1]['source']:
        yield case._replace(rows=[row | {'source': ''} for row in case.rows], weight=case.weight / 2)
    if case.fields[1:]:
        yield case._replace(fields=case.fields[: max(1, len(case.fields) // 3)], weight=case.weight / 2)
    alike_together = sorted(case.rows, key=lambda row: str(row[case.fields[0]] or '~').lower())
    by_entity = defaultdict(list)
    for row in case.rows:
        by_entity[row['entity']].append(row)
    for size in [2, 3, 5, 10, 30, 100] * 6:
        start = rng.randrange(len(case.rows) - size)
        entities = dict.fromkeys(row['entity'] for row in alike_together[start : start + size])
        rows = [row for entity in entities for row in by_entity[entity][:4] if rng.random() < 0.75]
        yield case._replace(rows=rows, weight=case.weight / 100)


def compared(case: Case) -> Comparison | None:
    if len(case.rows) < 2:
        return None
    rule = Rule.model_validate({'conditions': [{'fields': case.fields, 'similarity': 'auto'}]})
    values = KeyReader(Key(rules=(rule,)), 0).read(Batch(codec.dump_rows(case.rows))).loose[0]
    search = Search(rule, 0)
    search.add(values)
    sources = np.unique([row['source'] for row in case.rows], return_inverse=True)[1]
    usable = np.array(list(map(bool, values.blocks)))
    facts = RowFacts(np.zeros_like(sources), usable, sources, case.is_unique, 0)
    return search.compared(facts, Machine(Path(tempfile.gettempdir())))


async def examples_of(case: Case) -> Examples | None:
    if not (comparison := compared(case)):
        return None
    one, other = await comparison.candidates()
    entities = np.array([row['entity'] for row in case.rows])
    last_equal = np.zeros(len(entities), np.intp)
    last_equal[comparison.equals] = np.arange(len(entities))
    are_same = entities[comparison.rows[one]] == entities[last_equal[comparison.rows[other]]]
    # Each row counts alike, however many copies it has.
    copies = np.bincount(np.concatenate([one[are_same], other[are_same]]), minlength=len(comparison.rows)).clip(1)
    weights = 1 / np.sqrt(np.maximum(copies[one], copies[other]))
    scale = case.weight * WEIGHT_OF_A_CASE / max(weights[are_same].sum(), weights.sum() / 10, 300 * case.weight)
    return Examples(case.family, comparison.judge.signals(one, other), are_same, weights * scale)


def fit(examples: list[Examples]) -> dict[str, Any]:
    names = list(examples[0].signals)
    table = np.column_stack([np.concatenate([each.signals[name] for each in examples]) for name in names])
    are_same, weights = (np.concatenate(column) for column in list(zip(*examples, strict=True))[2:])
    directions = [0 if name in EITHER_WAY else -1 if any(word in name for word in AGAINST) else 1 for name in names]
    data = lightgbm.Dataset(table * [name not in ONLY_FOR_ANSWERS for name in names], are_same, weight=weights)
    booster = lightgbm.train(SETTINGS | {'monotone_constraints': directions}, data, TREE_COUNT)

    def as_lists(node: dict[str, Any]) -> Any:
        if 'leaf_value' in node:
            return round(node['leaf_value'], 3)
        children = map(as_lists, (node['left_child'], node['right_child']))
        return [names[node['split_feature']], round(node['threshold'], 4), *children]

    doubtful = table[np.abs(booster.predict(table) - 1 / 2) < 0.4].astype(float)
    scales = zip(names, doubtful.mean(0).round(3), doubtful.std(0).clip(0.15).round(3), strict=True)
    return {
        'scales': {name: [float(mean), float(deviation)] for name, mean, deviation in scales},
        'trees': [as_lists(tree['tree_structure']) for tree in booster.dump_model()['tree_info']],
    }


async def scored(case: Case, trees: dict[str, Any]) -> str:
    model.fitted = lambda: msgspec.convert(trees, model.Fitted)
    comparison = compared(case)
    assert comparison
    found = await comparison.found(0, Links.none(), 0)
    entities = np.array([row['entity'] for row in case.rows])
    sure = chained(len(entities), [found.sure])
    likely = chained(len(entities), [found.sure, found.unsure])
    deleted = (sure != np.arange(len(sure))).sum()
    wrong = (entities[sure] != entities).sum()
    f1 = 2 * pairs_in(zip(likely, entities, strict=True)) / (pairs_in(likely) + pairs_in(entities))
    share_found = (deleted - wrong) / (len(entities) - len(set(entities)))
    way = 'unique' if case.is_unique else 'mixed'
    return f'{case.name:20}{way:>7}{deleted:8}{wrong:7}{share_found:7.0%}{f1:8.3f}'


def pairs_in(groups: Any) -> int:
    return sum(size * (size - 1) // 2 for size in Counter(groups).values())


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('folders', type=Path, nargs='+')
    parser.add_argument(
        '--leave-out', action='store_true', help='also score each fitted set by trees fitted without it'
    )
    options = parser.parse_args()
    cases = list(cases_in(options.folders[0]))
    examples = [each for case in cases for varied in variations(case) if (each := await examples_of(varied))]
    trees = fit(examples)
    lines = ',\n'.join(json.dumps(tree, separators=(',', ':')) for tree in trees['trees'])
    TREES.write_text(f'{{"scales":{json.dumps(trees["scales"])},\n"trees":[\n{lines}]}}\n')
    print(f'{"set":20}{"way":>7}{"deleted":>8}{"wrong":>7}{"found":>7}{"F1":>8}')
    for case in cases * options.leave_out:
        print(await scored(case, fit([each for each in examples if each.family != case.family])), flush=True)
    for folder in options.folders[1:]:
        for case in cases_in(folder):
            print(await scored(case, trees), flush=True)


if __name__ == '__main__':
    asyncio.run(main())
