"""Cuts texts into words, and hashes their trigrams, words and phrases many texts at a time."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from dataset_merge.matching.similar.arrays import Hashes, Indexes, mixed, pieces
from dataset_merge.rows.collation import without_accents

_CHARACTERS_AT_ONCE = 100_000
_CODE_LENGTH_MIN = 4
_NUMBER_DIGITS_MIN = 5
_PREFIX_LETTERS_MAX = 4
_BASE = 0x100000001B3
_INVERSE = pow(_BASE, -1, 2**64)
_ASCII_MARKS = str.maketrans(
    dict.fromkeys([*map(chr, range(33)), *'!"#$%&()*,-./:;<=>?@[\\]^_{|}~'], ' ') | {"'": None, '`': None}
)
_OTHER_MARKS = re.compile('[\x80-\xbf\xd7\u2000-\u2018\u201a-\u2bff\u3000-\u3003\u3008-\u3011\ufeff\ufffd]')
WRITTEN_WITHOUT_SPACES = re.compile('[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]')
_THOUSANDS = re.compile(r',(?<=\d,)(?=\d{3}(?!\d))')
_DECIMAL_POINT = re.compile(r'[.,](?<=\d.)(?<![\d.]\d{3}.)(?=\d{1,3}(?![\d.]))')
_BARE_POINT = re.compile(r'\.(?<![^\s(].)(?=\d)')
_FRACTION = re.compile('[\xbc-\xbe\u2150-\u215e]')
CURRENCY_SIGNS = '$£¥€₹'
_signs_of_amounts = re.compile(rf'[{CURRENCY_SIGNS}](?:(?=\s?\d)|(?<=\d.)|(?<=\d\s.))').findall
_SHARP = re.compile(r'#(?<=\b[a-z]#)(?!\w)')
_YEAR_IN_BRACKETS = re.compile(r'\(((?:19|20)\d\d)\)')
_TIMES_EXTRA_LARGE = re.compile(r'\b([234])xl\b')
POINT = '\xb7'
"""Stands for a decimal mark, so that 1.5 stays one word."""
_LOOSE_PLUS = re.compile(rf'\+(?=\d)(?:(?<=\w.)|(?!\d+{POINT}))')  # all but the sign in "+1.50"


def plain(text: str) -> str:
    """Reduces a text to words without case, accents or punctuation. "C++", "C#" and "1.5" keep their meaning.

    The currency signs of any amounts become a last word, where they part no number from its neighbours.
    """
    if '&' in text and ';' in text:
        text = html.unescape(text)
    signs = _signs_of_amounts(text) if '$' in text or not text.isascii() else []
    if not text.isascii():
        text = _FRACTION.sub(lambda found: ' ' + unicodedata.normalize('NFKC', found[0]), text)
        text = _OTHER_MARKS.sub(' ', text.replace('\u2019', ''))
        text = WRITTEN_WITHOUT_SPACES.sub(r' \g<0> ', without_accents(unicodedata.normalize('NFKC', text)))
    text = text.casefold()
    if '.' in text or ',' in text:
        text = _DECIMAL_POINT.sub(POINT, _THOUSANDS.sub('', _BARE_POINT.sub('0.', text)))
    if '#' in text or '+' in text:
        text = _LOOSE_PLUS.sub(' ', _SHARP.sub('sharp', text))
    if 'xl' in text:
        text = _TIMES_EXTRA_LARGE.sub(lambda found: 'x' * int(found[1]) + 'l', text)
    if '(' in text:  # such a year is said of the name, and is no part of it as in "Harbour 2049"
        text = _YEAR_IN_BRACKETS.sub(r' of \1 ', text)
    text = ' '.join(text.translate(_ASCII_MARKS).split())
    return f'{text} {"".join(sorted(set(signs)))}' if signs else text


def in_pieces(texts: Sequence[str]) -> Iterator['Words']:
    for piece in pieces(np.fromiter(map(len, texts), np.intp, len(texts)) + 1, _CHARACTERS_AT_ONCE):
        yield Words(texts[piece], piece.start)


class Words:
    """Holds the words of some plain texts. A phrase is hashed without spaces, so that "PS-LX250" is "PSLX250"."""

    def __init__(self, texts: Sequence[str], first_row: int) -> None:
        joined = f' {" ".join(texts)} '
        self._characters = np.frombuffer(joined.encode('utf-32-le', 'surrogatepass'), '<u4').astype(np.uint64)
        sizes = np.fromiter(map(len, texts), np.intp, len(texts)) + 1
        self.rows = np.arange(first_row, first_row + len(texts))
        self._row_of_character = np.repeat(self.rows, sizes)
        self._sums: Hashes = np.zeros(0, np.uint64)

    def trigrams(self) -> tuple[Hashes, Indexes]:
        """Gives the hash and the row of each trigram. A text counts as having a space at either end."""
        first = self._characters[:-2]
        second = self._characters[1:-1]
        third = self._characters[2:]
        rows = self._row_of_character
        within = rows[:-1] == rows[1:]
        return mixed((first << np.uint64(42) | second << np.uint64(21) | third)[within]), rows[:-1][within]

    def phrases(self, length: int) -> tuple[Hashes, Indexes]:
        first, last = self._phrases(length)
        return self._hashes(self._starts[first], self._stops[last]), self._rows[first]

    def letter_runs(self, length: int) -> tuple[Hashes, Indexes]:
        self._cut()
        rows = np.repeat(self._rows, self._stops - self._starts)
        starts = np.flatnonzero(rows[length - 1 :] == rows[: max(0, len(rows) - length + 1)])
        return self._hashes(starts, starts + length), rows[starts]

    def codes(self, length: int) -> tuple[Hashes, Indexes]:
        """Finds phrases such as "PS-LX250" or "426001", but not "16GB", "12 Main", "Size 9" or "1979"."""
        first, last = self._phrases(length)
        digits = np.concatenate([[0], np.cumsum((self._letters >= ord('0')) & (self._letters <= ord('9')))])
        starts = self._starts[first]
        stops = self._stops[last]
        count = digits[stops] - digits[starts]
        starts_with_a_letter = digits[starts + 1] == digits[starts]
        is_code = (count >= np.where(starts_with_a_letter, 2, _NUMBER_DIGITS_MIN)) & (
            stops - starts >= _CODE_LENGTH_MIN
        )
        is_a_word = (digits[self._stops] == digits[self._starts]) & (self._stops - self._starts > _PREFIX_LETTERS_MAX)
        for step in range(length):
            is_code &= ~is_a_word[first + step]
        return self._hashes(starts[is_code], stops[is_code]), self._rows[first[is_code]]

    def _phrases(self, length: int) -> tuple[Indexes, Indexes]:
        """Gives the first and the last word of each phrase of this many words."""
        self._cut()
        first = np.flatnonzero(self._rows[length - 1 :] == self._rows[: max(0, len(self._rows) - length + 1)])
        return first, first + length - 1

    def _cut(self) -> None:
        if len(self._sums):
            return
        is_letter = self._characters != ord(' ')
        edges = np.flatnonzero(is_letter[1:] != is_letter[:-1])
        sizes = edges[1::2] - edges[::2]
        self._letters, self._rows, self._stops = (
            self._characters[is_letter],
            self._row_of_character[edges[::2]],
            np.cumsum(sizes),
        )
        self._starts = self._stops - sizes
        self._sums = np.zeros(len(self._letters) + 1, np.uint64)
        np.cumsum(self._letters * _powers(_BASE, len(self._letters)), out=self._sums[1:])
        self._inverses = _powers(_INVERSE, len(self._letters))

    def _hashes(self, starts: Indexes, stops: Indexes) -> Hashes:
        """Hashes stretches of letters with a polynomial, which the running sums give without a loop."""
        return mixed((self._sums[stops] - self._sums[starts]) * self._inverses[starts])


def _powers(base: int, count: int) -> Hashes:
    return np.cumprod(np.full(count, base, np.uint64)).view(np.uint64)
