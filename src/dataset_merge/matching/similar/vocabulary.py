"""Words that tell the variants of one thing apart, and words that are written in several ways."""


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
