"""What words and columns are for: which tell the variants of one thing apart, and which are written in several ways."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from enum import IntEnum, auto

from dataset_merge.rows.meanings import likely_meaning_of

SAMPLE_VALUES = 200


def _spellings(text: str) -> dict[str, str]:
    """Maps each word to its usual spelling, so that "grey=gray" maps both words to "grey"."""
    return {word: group.partition('=')[0] for group in text.split() for word in group.split('=')}


COLOURS = _spellings(
    'black=blk white=wht red blue green yellow orange purple pink brown grey=gray silver gold beige navy olive teal '
    'ivory khaki maroon burgundy turquoise violet charcoal graphite bronze tan cyan magenta lavender coral cream '
    'rose schwarz weiss rot blau grun gelb grau noir blanc rouge bleu vert jaune gris negro blanco rojo azul verde '
    'amarillo nero bianco rosso'
)
TITLES = _spellings('mr mrs=ms=miss')
OPTIONS = (
    COLOURS,
    TITLES,
    _spellings('xxs xs small=s medium=m large=l xl=xlarge xxl xxxl xxxxl twin queen king'),
    _spellings('men=mens=male women=womens=female=ladies boys girls kids'),
    _spellings('left right'),
    _spellings('front rear'),
    _spellings('aa aaa aaaa'),
    _spellings('north south east west'),
)
"""A thing has one option of each kind, so two from one kind are two things."""
DIRECTIONS = _spellings('north=n south=s east=e west=w northeast=ne northwest=nw southeast=se southwest=sw')
EDITIONS = frozenset(
    _spellings(
        'pro max plus + mini ultra lite air slim super ti x v xl se fe jr sr junior senior case cover replacement '
        'refill wide refurbished renewed used bundle without non decaf diet zero returns rises reloaded revisited remix'
    )
)
"""One of these, added to a name, makes it that of another model, sequel or person."""
BESIDE_A_COUNT = frozenset(_spellings('part vol volume chapter season mark mk gen set pack pk count ct pcs pieces'))
"""These add nothing to the number that they stand beside."""
BEFORE_A_VERSION = frozenset(('v', 'ver', 'version'))
NEGATIONS = ('un', 'non')

SPELT_NUMBERS = {
    spelling: str(number)
    for words in (
        'one two three four five six seven eight nine ten eleven twelve',
        'first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth',
        '- ii iii iv - vi vii viii ix - xi xii xiii xiv xv',  # "I", "V" and "X" are more often letters
    )
    for number, spelling in enumerate(words.split(), 1)
    if spelling != '-'
}
UNITS = _spellings(
    'kb mb gb tb mg g=gram=grams kg oz=ounce=ounces lb=lbs=pound=pounds ml cl l=liter=litre=liters=litres mm cm m '
    'in=inch=inches ft=foot=feet w=watt=watts v=volt=volts mah hz mhz ghz mp pack=pk count=ct pcs=pc=piece=pieces'
)
QUANTITIES = _spellings('gb=kb=mb=tb g=mg=kg l=ml=cl m=mm=cm hz=mhz=ghz oz=lb')
"""Units that measure the same kind of thing."""
LENGTHS = frozenset(('mm', 'cm', 'm', 'in', 'ft'))

FILLERS = frozenset(
    _spellings(
        'the an and of for with in on at by to de la le el der die das und et ltd limited inc incorporated llc llp '
        'plc co corp corporation company gmbh ag sa srl bv pte pty dr'
    )
)
"""These say nothing about which thing is meant."""
STREET_KINDS = _spellings('street=st road=rd avenue=ave=av boulevard=blvd lane=ln court=ct terrace')
PARTS_OF_A_HOUSE = frozenset(_spellings('suite ste unit apt apartment flat floor fl level room'))
STREETS = frozenset(
    _spellings(
        'street st road rd avenue ave av boulevard blvd drive lane ln place pl court ct way square sq highway hwy '
        'parkway pkwy terrace strasse str rue calle via suite ste unit apt floor fl'
    )
)


class Role(IntEnum):
    NAME = auto()
    TITLE = auto()
    """A name that is not in the first field."""
    PERSON = auto()
    MAKER = auto()
    """A brand, company or author."""
    MODEL = auto()
    STOCK_CODE = auto()
    """Each shop has its own, so only two that look alike tell things apart."""
    COORDINATE = auto()
    ADDRESS = auto()
    TOWN = auto()
    OPTION = auto()
    """A colour, size or the like."""
    NUMBER = auto()
    DATE = auto()
    SERIAL = auto()
    """A long number that few rows share, and that people may have typed."""
    CATALOGUE_ID = auto()
    """Two of these are two things, however alike the rest is."""
    CONTACT = auto()
    """A phone number or link. One thing can have several, and a chain can share one."""
    EMAIL = auto()
    READING = auto()
    """A price, rating or the like, in which copies differ."""
    DESCRIPTION = auto()
    OTHER = auto()


ONLY_TELL_APART = frozenset((Role.CATALOGUE_ID, Role.STOCK_CODE, Role.COORDINATE))
"""These columns can keep two rows apart, but add nothing to their score."""

_BY_NAME = {
    role: re.compile(rf'\b(?:{words})\b').search
    for role, words in {
        Role.CATALOGUE_ID: r'asin|place id|gtin|ean|upc|isbn|barcode',
        Role.MODEL: r'mpn|model$|model ?(?:no|number|code)|part ?(?:no|number)',
        Role.STOCK_CODE: r'sku',
        Role.COORDINATE: r'lat|latitude|lng|lon|longitude',
        Role.EMAIL: r'e?mail',
        Role.CONTACT: r'\w*phone\w*|tel|telef\w+|mobile?|cell|fax|contact$|whatsapp|url|link|web\w*|domain',
        Role.DESCRIPTION: r'desc|description|about|summary|overview|abstract|features|bio|plot',
        Role.READING: r'price|cost|rating|score|stars|reviews?|likes|votes|rank|runtime|duration|length|\w*weight'
        r'|dimensions|(?:scraped|created|updated) at|timestamp',
        Role.NUMBER: r'zip|zipcode|postal|post ?code|(?:house|street) (?:number|no)',
        Role.ADDRESS: r'addr|add?ress?e?|street',
        Role.TOWN: r'city|town|locality',
        Role.OPTION: r'colou?r|size|variant|flavou?r|scent|capacity',
        Role.PERSON: r'(?:first|given|full|contact) ?name',
        Role.NAME: r'surname|(?:last|family) ?name',
        Role.MAKER: r'(?:brand|manufacturer|company|employer|authors?|artist|director)(?: name)?$',
        Role.TITLE: r'^(?:metadata |product |page )?(?:title|name)$',
    }.items()
}
_BETWEEN_WORDS = re.compile(r'[\W_]+|(?<=[a-z])(?=[A-Z\d])')
_is_a_day = re.compile(r'(?:19|20)\d\d[01]\d[0-3]\d').fullmatch


def _is_a_date(value: str) -> bool:
    return bool(_is_a_day(value)) or type(likely_meaning_of(value)) is datetime


_BY_VALUES: dict[Role, Callable[[str], object]] = {
    Role.DATE: _is_a_date,
    Role.CONTACT: re.compile(r'(?=.*[ +(/-])\W*(?:\d\W{0,3}){7,}|\S+@\S+|(?:https?:|www\.)\S+').fullmatch,
    Role.SERIAL: re.compile(r'[A-Za-z]{0,3}\d{6,}[A-Za-z]?').fullmatch,
    Role.READING: re.compile(r'\W*\d+[.,]\d+\W*').fullmatch,
    Role.NUMBER: re.compile(r'\W*\d+\W*').fullmatch,
    Role.ADDRESS: re.compile(r'\d+\w?,? +\D{4}.{0,120}|\D{4,40} \d+\w?, .{0,120}').fullmatch,
}


def role_by_name(column: str) -> Role | None:
    words = _BETWEEN_WORDS.sub(' ', column).lower()
    return next((role for role, names_it in _BY_NAME.items() if names_it(words)), None)


def role_of(column: str, sample: Sequence[str], *, is_first: bool) -> Role:
    """Goes by the column's name, or else by most of its values. The first column is usually the thing's name."""
    role = role_by_name(column)
    if is_first:
        return role if role in (Role.PERSON, Role.ADDRESS, Role.CATALOGUE_ID) else Role.NAME
    by_values = (
        role for role, fits in _BY_VALUES.items() if 2 * sum(bool(fits(value)) for value in sample) > len(sample)
    )
    return role or next(by_values, Role.OTHER)
