"""Reads the word lists in `vocabulary.toml`, which explains them."""

import tomllib
from importlib.resources import files

_LISTS = tomllib.loads(files(__package__).joinpath('vocabulary.toml').read_text('utf-8'))


def _spellings(text: str) -> dict[str, str]:
    """Maps each word to its usual spelling."""
    return {word: group.partition('=')[0] for group in text.split() for word in group.split('=')}


COLOURS = _spellings(_LISTS['colours'])
OPTIONS = (COLOURS, *map(_spellings, _LISTS['options']))
DIRECTIONS = _spellings(_LISTS['directions'])
SPELT_NUMBERS = _spellings(_LISTS['numbers'])
UNITS = _spellings(_LISTS['units'])
QUANTITIES = _spellings(_LISTS['quantities'])
EDITIONS = frozenset(_LISTS['editions'].split())
BESIDE_A_COUNT = frozenset(_LISTS['beside_a_count'].split())
FILLERS = frozenset(_LISTS['fillers'].split())
PARTS_OF_A_HOUSE = frozenset(_LISTS['parts_of_a_house'].split())
STREETS = frozenset(_LISTS['streets'].split())
BEFORE_A_VERSION = frozenset(('v', 'ver', 'version'))
NEGATIONS = ('un', 'non')
LENGTHS = frozenset(('mm', 'cm', 'm', 'in', 'ft'))
