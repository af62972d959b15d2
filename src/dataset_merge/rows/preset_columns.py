"""Finds the values that a preset compares. Each row is read by the columns that it has, so sources can differ."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from dataset_merge.rows.batch import Batch
from dataset_merge.rows.conditions import ENOUGH_ALONE_FROM_CHARACTERS
from dataset_merge.rows.meanings import likely_meaning_of
from dataset_merge.rows.normalisers import UNMATCHABLE, Normaliser, normaliser, parsers_for
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.preset_contacts import Reachable, is_a_phone_column, note_contacts
from dataset_merge.rows.presets import COLUMNS, ID_RULES, PART, PROFILE_IN_A_LINK, RULES
from dataset_merge.rows.settings import Preset, Rule
from dataset_merge.rows.spelling import spell, spell_all
from dataset_merge.rows.values import is_placeholder, without_a_key
from dataset_merge.wording import letters_of

Parts = dict[str, list[Any]]

_IDS_IN_LINKS: dict[Preset, tuple[str, str]] = {
    'places': ('placeId', r'(?:[?&]query_place_id=|place_id:)([\w-]+)'),
    'products': ('asin', r'amazon\.[a-z.]+/(?:[^?#]*/)?(?:dp|gp/product)/([A-Z0-9]{10})\b'),
}
_is_a_barcode = re.compile(r'\W*(?!0*(?:(\d)\1*|12345678(?:9(?:0(?:12?3?4?)?)?)?)\s*$)\d[\d -]{6,}').fullmatch
_is_an_id = re.compile(r'(?i)\s*(?!(?:0+|-1|true|false|error|missing)\s*$)\S+\s*').fullmatch
_leads_nowhere = re.compile(r'(?i)\s*(?:about:|chrome-error:|javascript:|#)').match
_find_lone_word = re.compile(r'\W*([^\W\d_]+)\W*').fullmatch
_find_profile = re.compile(PROFILE_IN_A_LINK).search


def _is_one_word(name: str) -> bool:
    """It goes by letter case too, as "AnnLee" and a name in an East Asian script are whole without a space."""
    found = _find_lone_word(name)
    return bool(found and (found[1].istitle() or found[1].islower() or found[1].isupper()))


def _is_a_profile(link: str) -> bool:
    found = _find_profile(link)
    return bool(found and found[1].lower() not in ('me', 'unavailable') and not is_placeholder(unquote(found[1])))


_IS_REAL: dict[str, Callable[[str], object]] = {
    'variant': lambda name: name != 'Default Title',
    'profile': _is_a_profile,
    'placeId': _is_an_id,
    'asin': _is_an_id,
    'url': lambda link: not _leads_nowhere(link),
    'full name': lambda name: name.casefold() != 'linkedin member',
    'gtin': _is_a_barcode,
    'text': lambda text: len(text) >= ENOUGH_ALONE_FROM_CHARACTERS,
}
"""Tests that tell a real value from a scraper's stand-in, such as "Does not apply" or "Please enable JavaScript"."""
_BACKING = {'address', 'phone', 'email', 'website', 'company', 'date of birth'}
"""A place's or a person's name matches only beside one of these."""


class PresetColumns:
    def __init__(self, preset: Preset, rules: Sequence[Rule] = ()) -> None:
        """`rules` may have the user's own after those of the preset."""
        self._preset = preset
        self._own_rules = rules[len(RULES[preset]) :]
        self._known = {part: names.split(', ') for part, names in COLUMNS[preset].items()}
        self._found = defaultdict[str, set[str]](set)
        """The columns that have held a value so far, for each part."""
        self._has_ids_in_links = False
        self.seen: set[str] = set()
        """The top-level columns of the last batch."""

    def read(self, batch: Batch) -> Parts:
        """Gives the preset's parts under their names in its rules, and the columns of the user's own rules."""
        self.seen = set(batch.form.names())
        own = list(dict.fromkeys(name for rule in self._own_rules for name in rule.names))
        with_contacts = sorted(self.seen) if 'website' in self._known else []
        wanted = list(dict.fromkeys([*self.known_among(self.seen), *own, *with_contacts]))
        values = dict(zip(wanted, batch.columns(wanted) if wanted else (), strict=True))
        parts: Parts = {part: [None] * len(batch) for part in self._known}
        for part, names in self._known.items():
            for name in self._spelt_as_in(names, self.seen):
                self._fill(parts, part, values[name], [name])
        if self._preset in _IDS_IN_LINKS:
            part, pattern = _IDS_IN_LINKS[self._preset]
            in_links = [link and (found := re.search(pattern, spell(link))) and found[1] for link in parts['url']]
            self._fill(parts, part, in_links, ())
            self._has_ids_in_links |= any(in_links)
        if complete := {'places': self._place, 'contacts': self._person, 'products': self._product}.get(self._preset):
            complete(parts, values)
        for name in own:
            self._found[PART + name].update([name] if any(value is not MISSING for value in values[name]) else ())
        return {PART + part: each for part, each in parts.items()} | {name: values[name] for name in own}

    def known_among(self, present: set[str]) -> list[str]:
        """The columns that the preset would read in rows that have these top-level ones."""
        known = [name for names in self._known.values() for name in self._spelt_as_in(names, present)]
        phones = sorted(filter(is_a_phone_column, present)) if 'website' in self._known else []
        return list(dict.fromkeys([*known, *phones]))

    def ways_to_match(self) -> set[str]:
        """Rows of two sources can match only in a way that the columns of both allow."""
        ways = {rule['name'] for rule in self._ready_rules_used()}
        if 'name and details' in ways:
            ways.remove('name and details')
            ways |= {f'name and {part}' for part in _BACKING if self._found[part]}
        usable = [rule for rule in self._own_rules if all(self._found[PART + name] for name in rule.names)]
        return ways | set(map(repr, usable))

    def rules_used(self) -> list[dict[str, Any]]:
        """The rules whose columns the rows have, written as a user would write them in `matchRules`."""
        own = [rule.model_dump(by_alias=True, exclude_defaults=True) for rule in self._own_rules]
        return self._ready_rules_used() + own

    def _ready_rules_used(self) -> list[dict[str, Any]]:
        used = []
        for name, conditions in RULES[self._preset].items():
            needed = [part for each in conditions for part in each['fields'][: 1 if 'similarity' in each else None]]
            if all(self._found[part] for part in needed):
                used.append({'name': name, 'conditions': list(map(self._as_written, conditions))})
        if self._has_ids_in_links:
            part, pattern = _IDS_IN_LINKS[self._preset]
            rule = {
                'name': ID_RULES[self._preset],
                'conditions': [self._as_written({'fields': ['url'], 'pattern': pattern})],
            }
            used = used if self._found[part] else [rule, *used]
        return used

    def _as_written(self, condition: dict[str, Any]) -> dict[str, Any]:
        names = list(dict.fromkeys(name for part in condition['fields'] for name in self._best_columns(part)))
        rest = {setting: value for setting, value in condition.items() if setting != 'fields'}
        return ({'fields': names} if len(names) > 1 else {'field': names[0]}) | rest

    def _best_columns(self, part: str) -> list[str]:
        if part == 'full name' and self._found['first name'] and self._found['last name']:
            return [*self._best_columns('first name'), *self._best_columns('last name')]
        if part == 'phones and emails':
            return self._best_columns('phone')
        best = [*self._spelt_as_in(self._known.get(part, []), self._found[part]), *sorted(self._found[part])][:1]
        return [*best, *self._best_columns('house number')] if best and part == 'address' else best

    def _place(self, parts: Parts, values: Parts) -> None:
        """In a list of people or with a column for the company, "Title" is a job and "Name" a person."""
        telling = self._spelt_as_in([*self._known['name'], *self._known['first name']], self.seen)
        is_about_people = [
            any(cell is not MISSING for cell in row) for row in zip(*(values[name] for name in telling), strict=True)
        ]
        bare_names = parts.pop('bare name')
        if is_about_people:
            bare_names = [None if is_so else name for name, is_so in zip(bare_names, is_about_people, strict=True)]
        self._fill(parts, 'name', bare_names, self._found['bare name'])
        del parts['first name']
        parts['address'] = list(map(_with_its_house, parts['address'], parts.pop('house number')))
        self._ways_to_reach(parts, values)
        del parts['url']

    def _person(self, parts: Parts, values: Parts) -> None:
        names = parts['full name']
        for at, halves in enumerate(zip(parts.pop('first name'), parts.pop('last name'), strict=True)):
            given = [spell(half).strip() for half in halves if half]
            # Where a row has both, "name" may be that of a company.
            if given and (given[1:] or given[0].casefold() not in spell(names[at] or '').casefold()):
                names[at] = ' '.join(given) if _IS_REAL['full name'](' '.join(given)) else None
            if _is_one_word(spell(names[at] or '')):  # a company can have many Johns
                parts['company'][at] = None
                parts['website'][at] = None
        self._found['full name'] |= self._found['last name']
        reachable = self._ways_to_reach(parts, values)
        rows = [reachable.get(at) or Reachable() for at in range(len(names))]
        # With no name beside it, an address that its column does not explain is all that the row can be about.
        emails = [
            row.own_emails or ([] if name else row.unexplained_emails) for row, name in zip(rows, names, strict=True)
        ]
        parts['email'] = [own[0] if own else None for own in emails]
        parts['more emails'] = [own[1:] for own in emails]
        parts['doubtful emails'] = [row.unexplained_emails + row.shared_emails for row in rows]

    def _product(self, parts: Parts, _: Parts) -> None:
        parts['website'] = _as_words(parts.pop('url'), 'url')
        parts['price'] = list(map(_in_cents, parts['price'], parts.pop('currency')))

    def _ways_to_reach(self, parts: Parts, values: Parts) -> dict[int, Reachable]:
        rows = dict[int, Reachable]()
        for column in sorted(self.seen):
            for kind in note_contacts(column, values[column], rows):
                self._found[kind].add(column)
        parts['website'] = _as_words(parts['website'], 'domain')
        count = len(parts['website'])
        parts['phones and emails'] = [' '.join(sorted(rows[at].words)) if at in rows else None for at in range(count)]
        return rows

    def _fill(self, parts: Parts, part: str, values: list[Any], names: Iterable[str]) -> None:
        held = parts[part]
        texts = spell_all(values)
        blanks = {*without_a_key(values, texts), *(at for at, value in enumerate(values) if type(value) is dict)}
        if is_real := _IS_REAL.get(part):
            blanks.update(at for at, text in enumerate(texts) if not is_real(text))
        if len(blanks) < len(values):
            self._found[part].update(names)
            parts[part] = [values[at] if value is None and at not in blanks else value for at, value in enumerate(held)]

    @staticmethod
    def _spelt_as_in(known: list[str], present: set[str]) -> Iterator[str]:
        for name in known:
            if name.partition('.')[0] in present and name not in present:  # a path into one of them
                yield name
            yield from sorted(column for column in present if letters_of(column) == letters_of(name))


def _with_its_house(address: Any, house: Any) -> Any:
    if type(address) is not str or not house or spell(house) in address.replace(',', ' ').split():
        return address
    return f'{spell(house)} {address}'


def _as_words(links: list[Any], kind: Normaliser) -> list[Any]:
    """Makes each link one word, which is the same for all links to that page or site."""
    normalise = normaliser([kind], parsers_for(None, '.'))
    assert normalise  # noqa: S101
    normal = (link and normalise(spell(link)) for link in links)
    return [letters_of(link) if link and link is not UNMATCHABLE else None for link in normal]


def _in_cents(price: Any, currency: Any) -> str | None:
    """Gives the amount and one word for its currency. Only a large difference counts, so a guess will do."""
    amount = likely_meaning_of(price)
    if not isinstance(amount, int | float) or not 0 < amount < 10**12:
        return None
    signs = re.sub(r'[\d\s.,]', '', f'{spell(price)}{currency or ""}')
    return f'{round(100 * amount)} c{signs.encode(errors="replace").hex()}'
