"""The text that a piece of HTML shows."""

import re
from secrets import token_hex

_BLOCK_TAG = re.compile(
    r'</?(?:p|div|[bh]r|h[1-6]|li|[ou]l|d[ltd]|t[rdh]|table|(?:fig)?caption|figure|section|article|aside|header|footer'
    r'|nav|main|blockquote|pre|address|form|option|button|label|summary|details|title|textarea)(?![^\s/>])',
    re.IGNORECASE | re.ASCII,
)
_UNSEEN = ['script', 'style', 'template']
_SEEN_TAG = re.compile(rf'</?(?!(?:{"|".join(_UNSEEN)}|wbr)[\s/>])[a-z][^\s/>]*', re.IGNORECASE | re.ASCII)
_BEFORE_A_PARAMETER = re.compile(r'&(?=\w+=)')  # "?a=1&copy=2" holds no copyright sign
_BETWEEN_TEXTS = f' {token_hex(8)} '
_TEXTS_AT_ONCE = 16
_SHORT_LENGTH_MAX = 10_000


def without_html(texts: list[str]) -> list[str]:
    """The visible text of each piece of HTML, on one line. A text with no "<" or "&" stays as it is."""
    results = texts.copy()
    marked_up = [at for at, text in enumerate(texts) if '<' in text or '&' in text]
    for start in range(0, len(marked_up), _TEXTS_AT_ONCE):
        indexes = marked_up[start : start + _TEXTS_AT_ONCE]
        for at, shown in zip(indexes, _parsed_together([texts[at] for at in indexes]), strict=True):
            results[at] = ' '.join(shown.split())
    return results


def _parsed_together(texts: list[str]) -> list[str]:
    """Parses short texts as one page, because starting the parser costs more than parsing one of them.

    A tag that is left open swallows a separator, and the texts are then parsed one by one.
    """
    if sum(map(len, texts)) <= _SHORT_LENGTH_MAX:
        *parts, _ = _shown(_BETWEEN_TEXTS.join([*texts, ''])).split(_BETWEEN_TEXTS)
        if len(parts) == len(texts):
            return parts
    return list(map(_shown, texts))


def _shown(html: str) -> str:
    from selectolax.lexbor import LexborHTMLParser  # noqa: PLC0415

    # Tags are replaced by the empty <wbr>, as the parser takes quadratic time over deep nesting.
    flat = _SEEN_TAG.sub('<wbr', _BLOCK_TAG.sub(' <wbr', html))
    page = LexborHTMLParser(_BEFORE_A_PARAMETER.sub('&amp;', flat).encode(errors='replace'))
    page.strip_tags(_UNSEEN)
    return page.text()
