"""The presets' match rules, and the columns in which scrapers and CRM exports keep the values to compare."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

from dataset_merge.rows.batch import Batch
from dataset_merge.rows.conditions import ENOUGH_ALONE_FROM_CHARACTERS
from dataset_merge.rows.settings import Preset, Rule
from dataset_merge.rows.spelling import spell, spell_all
from dataset_merge.rows.values import is_placeholder, without_a_key
from dataset_merge.wording import letters_of

_PHONE = 'phoneUnformatted, phone, phoneNumber, telephone, phones.0, Phone 1 - Value'
_MOBILE = 'mobilePhone, mobilePhoneNumber, mobileNumber, mobile'
_EMAIL = 'email, emailAddress, workEmail, emails.0, E-mail 1 - Value, Person - Email - Work'
_COLUMNS: dict[Preset, dict[str, str]] = {
    'places': {
        'placeId': 'placeId, googlePlaceId',
        'name': 'title, businessName, placeName, companyName, accountName, company, name',
        'address': 'address, fullAddress, formattedAddress, street, streetAddress, billingStreet, address1',
        'house number': 'houseNumber, streetNumber, houseNo',
        'city': 'city, town, billingCity',
        'postcode': 'postalCode, postcode, zip, zipCode, billingPostalCode, Billing Zip/Postal Code',
        'latitude': 'location.lat, latitude, lat, location.latitude, coordinates.latitude, geometry.location.lat',
        'longitude': 'location.lng, longitude, lng, lon, location.longitude, coordinates.longitude, '
        'geometry.location.lng',
        'phone': _PHONE,
        'url': 'url, googleMapsUrl',
    },
    'contacts': {
        'email': _EMAIL,
        'shared email': _EMAIL,
        'profile': 'personLinkedinUrl, linkedinUrl, linkedinProfile, linkedinProfileUrl, linkedin, profileUrl, url',
        'full name': 'fullName, contactName, Person - Name, name',
        'first name': 'firstName, givenName',
        'last name': 'lastName, familyName, surname',
        'phone': f'{_PHONE}, workDirectPhone, businessPhone, Person - Phone - Work, {_MOBILE}',
        'mobile': _MOBILE,
        'company': 'companyName, company, associatedCompany, accountName, organizationName, Organization 1 - Name, '
        'Person - Organization, organization',
    },
    'products': {
        'asin': 'asin',
        'gtin': 'gtin, gtin13, gtin14, gtin12, ean, upc, barcode, variantBarcode',
        'url': 'url, productUrl, link',
        'title': 'title, productName, productTitle, name',
        'brand': 'brand, brandName, manufacturer',
        'model': 'mpn, model, modelNumber',
        'colour': 'color, colour',
        'size': 'size',
        'variant': 'variantTitle, variantName, Option1 Value',
        'variant 2': 'Option2 Value',
        'variant 3': 'Option3 Value',
        'capacity': 'capacity, storageCapacity, storage',
        'sku': 'sku, variantSku',
    },
    'pages': {
        'url': 'url, crawl.loadedUrl, pageUrl',
        'text': 'text, markdown, content, body, pageContent',
        'title': 'metadata.title, title',
    },
}
"""The columns for each thing that the rules compare, best first. Case, spaces and punctuation in a name are ignored."""

_PLACE = {'fields': ['name', 'address', 'city', 'postcode', 'placeId', 'latitude', 'longitude'], 'similarity': 'auto'}
_PERSON = {'fields': ['full name', 'email'], 'similarity': 0.5}
_VARIANTS = ('variant', 'variant 2', 'variant 3', 'capacity')
_PRODUCT = {
    'fields': ['title', 'brand', 'model', 'colour', 'size', *_VARIANTS, 'sku', 'asin', 'gtin'],
    'similarity': 'auto',
}
_PROFILE_IN_A_LINK = r'(?i)linkedin\.com/in/([^/?#\s]+)'
_RULES: dict[Preset, dict[str, list[dict[str, Any]]]] = {
    'places': {
        'place ID': [{'field': 'placeId'}],
        'name and address': [
            {'fields': ['name', 'placeId'], 'similarity': 'auto'},
            {'fields': ['address', 'city', 'postcode', 'latitude', 'longitude'], 'similarity': 0.4},
        ],
        'name and position': [
            {'fields': ['name', 'address', 'city', 'placeId'], 'similarity': 'auto'},
            {'fields': ['latitude', 'longitude'], 'withinMeters': 150},
        ],
        'name and phone': [_PLACE, {'field': 'phone', 'normalize': ['phone']}],
    },
    'contacts': {
        'email': [{'field': 'email', 'normalize': ['email']}],
        'profile': [{'field': 'profile', 'pattern': _PROFILE_IN_A_LINK, 'normalize': ['case']}],
        'name and shared email': [_PERSON, {'field': 'shared email', 'normalize': ['email']}],
        'name and phone': [_PERSON, {'field': 'phone', 'normalize': ['phone']}],
        'name and mobile': [_PERSON, {'field': 'mobile', 'normalize': ['phone']}],
        'name and company': [
            {'fields': ['full name', 'email'], 'similarity': 0.7},
            {'field': 'company', 'similarity': 0.6},
        ],
    },
    'products': {
        'ASIN': [{'field': 'asin', 'normalize': ['trim', 'case']}],
        'barcode': [{'field': 'gtin', 'pattern': r'^\W*0*([1-9]\d{6,})\s*$'}],
        'title and link': [_PRODUCT, {'field': 'url', 'normalize': ['url']}],
        'title': [_PRODUCT, {'field': 'title', 'similarity': 0.6}],
    },
    'pages': {
        'link': [{'field': 'url', 'normalize': ['url']}],
        'text': [{'fields': ['text', 'title'], 'similarity': 0.8}],
    },
}
ID_RULES: dict[Preset | None, str] = {'places': 'place ID', 'contacts': 'profile', 'products': 'ASIN'}
"""The rules that compare IDs. Similarity never joins different IDs, not even through a row that has none."""
_IDS_IN_LINKS: dict[Preset, tuple[str, str]] = {
    'places': ('placeId', r'(?:[?&]query_place_id=|place_id:)([\w-]+)'),
    'products': ('asin', r'amazon\.[a-z.]+/(?:[^?#]*/)?(?:dp|gp/product)/([A-Z0-9]{10})\b'),
}
_is_a_shared_mailbox = re.compile(
    r'(?:[^<]*<|\s*)(?:mailto:)?(?:info|contact|hello|sales|office|admin|support|team|mail|[ei]nquir(?:y|ies)|service'
    r'|help|marketing|billing|account(?:s|ing)|reception|hr|jobs|careers|press|(?:no|do-?not)-?reply|bookings?'
    r'|reservations?|orders?|shop|store|events|media|finance|invoices?|legal|privacy|(?:web|post)master|front-?desk'
    r'|customer-?(?:service|care)|kontakt|contacto|general|hi|manage(?:r|ment)|recruit(?:ing|ment)|partners)'
    r'(?:[\d._+-][^@]*)?@',
    re.IGNORECASE,
).match
_is_an_email = re.compile(
    r'(?i)(?!\s*(?:no-?email|none|test|unknown|n/?a|email_not_unlocked|example|(?:your)?(?:name|email)|user)@)'
    r'[^@*]+@[^@*]+\.'
).match
_is_a_barcode = re.compile(r'\W*(?!0*(?:(\d)\1*|12345678(?:9(?:0(?:12?3?4?)?)?)?)\s*$)\d[\d -]{6,}').fullmatch
_is_an_id = re.compile(r'(?i)\s*(?!(?:0+|-1|true|false|error|missing)\s*$)\S+\s*').fullmatch
_leads_nowhere = re.compile(r'(?i)\s*(?:about:|chrome-error:|javascript:|#)').match
_find_lone_word = re.compile(r'\W*([^\W\d_]+)\W*').fullmatch
_find_profile = re.compile(_PROFILE_IN_A_LINK).search


def _is_one_word(name: str) -> bool:
    """It goes by letter case too, as "AnnLee" and a name in an East Asian script are whole without a space."""
    found = _find_lone_word(name)
    return bool(found and (found[1].istitle() or found[1].islower() or found[1].isupper()))


def _is_a_profile(link: str) -> bool:
    found = _find_profile(link)
    return bool(found and found[1].lower() not in ('me', 'unavailable') and not is_placeholder(unquote(found[1])))


_IS_REAL: dict[str, Callable[[str], object]] = {
    'email': _is_an_email,
    'shared email': _is_an_email,
    'profile': _is_a_profile,
    'placeId': _is_an_id,
    'asin': _is_an_id,
    'url': lambda link: not _leads_nowhere(link),
    'full name': lambda name: name.casefold() != 'linkedin member',
    'gtin': _is_a_barcode,
    'text': lambda text: len(text) >= ENOUGH_ALONE_FROM_CHARACTERS,
}
"""Tests that tell a real value from a scraper's stand-in, such as "Does not apply" or "Please enable JavaScript"."""
_PHONE_DIGITS_MIN = 7
_PHONE_DIGITS_COMPARED = 8


@cache
def rules_of(preset: Preset) -> tuple[Rule, ...]:
    return tuple(
        Rule.model_validate({'name': name, 'conditions': conditions}) for name, conditions in _RULES[preset].items()
    )


def usual_columns(preset: Preset) -> list[str]:
    return list(dict.fromkeys(columns.partition(',')[0] for columns in _COLUMNS[preset].values()))


def end_of_a_phone(text: str) -> str:
    """The last digits of a phone number, which are the same with any prefix.

    Presets match by them when no region is given. That is enough, because the names must match too.
    """
    digits = re.sub(r'\D', '', text)
    return digits[-_PHONE_DIGITS_COMPARED:] if len(digits) >= _PHONE_DIGITS_MIN else ''


class PresetColumns:
    """Finds the values that a preset compares. Each row is read by the columns that it has, so sources can differ."""

    def __init__(self, preset: Preset) -> None:
        self._preset = preset
        self._known = {part: names.split(', ') for part, names in _COLUMNS[preset].items()}
        self.found: dict[str, set[str]] = {part: set() for part in self._known}
        """The columns that have held a value so far, for each thing that the rules compare."""
        self._has_ids_in_links = False
        self.seen: set[str] = set()
        """The top-level columns of the last batch."""

    def read(self, batch: Batch) -> dict[str, list[Any]]:
        self.seen = set(batch.form.names())
        columns = {part: list(self._spelt_as_in(names, self.seen)) for part, names in self._known.items()}
        wanted = self.known_among(self.seen)
        values = dict(zip(wanted, batch.columns(wanted) if wanted else (), strict=True))
        parts: dict[str, list[Any]] = {part: [None] * len(batch) for part in columns}
        for part, names in columns.items():
            for name in names:
                self._fill(parts, part, values[name], [name])
        if self._preset == 'contacts':
            self._complete_contacts(parts)
        if any(parts.get('house number', ())):
            parts['address'] = list(map(_with_its_house, parts['address'], parts['house number']))
        if self._preset in _IDS_IN_LINKS:
            part, pattern = _IDS_IN_LINKS[self._preset]
            in_links = [(found := re.search(pattern, spell(link))) and found[1] for link in parts['url']]
            self._fill(parts, part, in_links, ())
            self._has_ids_in_links |= any(in_links)
        return parts

    def known_among(self, present: set[str]) -> list[str]:
        """The columns that the preset would read in rows that have these top-level ones."""
        return list(dict.fromkeys(name for names in self._known.values() for name in self._spelt_as_in(names, present)))

    def rules_used(self) -> list[dict[str, Any]]:
        """The preset's rules whose columns the rows have, written as a user would write them in `matchRules`."""
        used = []
        for name, conditions in _RULES[self._preset].items():
            parts = [condition.get('fields') or [condition['field']] for condition in conditions]
            needed = [
                each if 'withinMeters' in condition else each[:1]
                for condition, each in zip(conditions, parts, strict=True)
            ]
            if all(self.found[part] for each in needed for part in each):
                used.append({'name': name, 'conditions': list(map(self._as_written, conditions, parts))})
        if self._has_ids_in_links:
            part, pattern = _IDS_IN_LINKS[self._preset]
            rule = {'name': ID_RULES[self._preset], 'conditions': [self._as_written({'pattern': pattern}, ['url'])]}
            used = used if self.found[part] else [rule, *used]
        return used

    def _as_written(self, condition: dict[str, Any], parts: list[str]) -> dict[str, Any]:
        names = [name for part in parts for name in self._best_columns(part)]
        rest = {setting: value for setting, value in condition.items() if setting not in ('field', 'fields')}
        return ({'fields': names} if len(names) > 1 else {'field': names[0]}) | rest

    def _best_columns(self, part: str) -> list[str]:
        if part == 'full name' and self.found['first name'] and self.found['last name']:
            return [*self._best_columns('first name'), *self._best_columns('last name')]
        best = list(self._spelt_as_in(self._known[part], self.found[part]))[:1]
        return [*best, *self._best_columns('house number')] if best and part == 'address' else best

    def _complete_contacts(self, parts: dict[str, list[Any]]) -> None:
        halves = zip(parts['first name'], parts['last name'], strict=True)
        names = (f'{first} {last}' if first and last else '' for first, last in halves)
        whole = [name if _IS_REAL['full name'](name) else '' for name in names]
        if any(whole):  # where a row has both, "name" may be that of a company
            parts['full name'] = [name or other for name, other in zip(whole, parts['full name'], strict=True)]
            self.found['full name'] |= self.found['last name']
        for at, name in enumerate(parts['full name']):
            half = parts['first name'][at] or parts['last name'][at]
            if name and half and spell(half).strip().casefold() not in spell(name).casefold():
                parts['full name'][at] = None  # it contradicts the row's own first or last name
            elif _is_one_word(spell(name)):
                parts['company'][at] = None  # a company can have many Johns
        for at, address in enumerate(parts['email']):
            parts['email' if _is_a_shared_mailbox(spell(address)) else 'shared email'][at] = None

    def _fill(self, parts: dict[str, list[Any]], part: str, values: list[Any], names: Iterable[str]) -> None:
        held = parts[part]
        texts = spell_all(values)
        blanks = set(without_a_key(values, texts))
        if is_real := _IS_REAL.get(part):
            blanks.update(at for at, text in enumerate(texts) if not is_real(text))
        if len(blanks) < len(values):
            self.found[part].update(names)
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
