"""Operations on text and blanks. A value that is not text passes through the text operations as it is."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from itertools import repeat
from secrets import token_hex
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dataset_merge.contract.footprint import Footprint, Trait
from dataset_merge.contract.work import Work
from dataset_merge.expressions.comparing import BOTH_BLANK, Among, any_is_more_than_text
from dataset_merge.expressions.functions import FUNCTIONS
from dataset_merge.rows.batch import Batch
from dataset_merge.rows.paths import MISSING
from dataset_merge.rows.patterns import PatternText, compiled
from dataset_merge.rows.spelling import spell_all
from dataset_merge.steps.operation import Edit, Editing, Example, cell_example, put_if_changed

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


class TextEdit(Edit):
    @abstractmethod
    def edit_texts(self, texts: list[str]) -> Iterable[Any]: ...

    def edit(self, values: list[Any]) -> list[Any]:
        if set(map(type, values)) <= {str}:
            return list(self.edit_texts(values))
        edited = iter(self.edit_texts([value for value in values if type(value) is str]))
        return [next(edited) if type(value) is str else value for value in values]


class Trim(TextEdit):
    """Removes white space at both ends."""

    type: Literal['trim']
    EXAMPLE = cell_example([' Ann ', 7], ['Ann', 7])

    def edit_texts(self, texts: list[str]) -> Iterable[str]:
        return FUNCTIONS['trim'].call(texts)


class Lowercase(TextEdit):
    """Puts text in lower case."""

    type: Literal['lowercase']
    EXAMPLE = cell_example(['École'], ['école'])

    def edit_texts(self, texts: list[str]) -> Iterable[str]:
        return FUNCTIONS['lower'].call(texts)


class Uppercase(TextEdit):
    """Puts text in upper case."""

    type: Literal['uppercase']
    EXAMPLE = cell_example(['gb'], ['GB'])

    def edit_texts(self, texts: list[str]) -> Iterable[str]:
        return FUNCTIONS['upper'].call(texts)


class CollapseWhitespace(TextEdit):
    """Turns each run of white space into one space, and trims the ends."""

    type: Literal['collapse_whitespace']
    EXAMPLE = cell_example([' a \n\t b '], ['a b'])

    def edit_texts(self, texts: list[str]) -> Iterable[str]:
        return map(' '.join, map(str.split, texts))


class StripHtml(TextEdit):
    """Leaves the text of HTML on one line: no tags, scripts or styles, and entities decoded. Plain text stays."""

    type: Literal['strip_html']
    EXAMPLE = cell_example(['<p>Fish &amp; <b>ch</b>ips</p><p>2 < 3</p><script>x()</script>'], ['Fish & chips 2 < 3'])

    def edit_texts(self, texts: list[str]) -> Iterable[str]:
        return without_html(texts)


class Replace(TextEdit):
    """Replaces every occurrence of a text or a regular expression."""

    type: Literal['replace']
    pattern: str = Field(min_length=1, description='What to look for.')
    replacement: str = Field('', description='With `regex`, `$1` and `${name}` stand for groups, and `$$` for `$`.')
    regex: bool = Field(False, description='Whether the pattern is a regular expression.')
    EXAMPLE = cell_example(['Lee, Ann'], ['Ann Lee'], pattern=r'(\w+), (\w+)', replacement='$2 $1', regex=True)

    @cached_property
    def replace(self) -> Callable[[list[str]], list[str]]:
        if self.regex:
            return compiled(self.pattern).replacer(self.replacement)
        return lambda texts: list(map(str.replace, texts, repeat(self.pattern), repeat(self.replacement)))

    @model_validator(mode='after')
    def _compiles(self) -> Self:
        self.replace([])
        return self

    def edit_texts(self, texts: list[str]) -> Iterable[str]:
        return self.replace(texts)


class Extract(Editing):
    """Takes the first group of a regular expression, or its whole match. No match gives null."""

    type: Literal['extract']
    pattern: PatternText = Field(description='A regular expression.')
    into: str | None = Field(None, description='The column for the result. If not given, the value is replaced.')
    EXAMPLE = Example(
        {'column': 'url', 'pattern': r'/p/(\d+)', 'into': 'id'},
        [{'url': '/p/42'}, {'url': '/about'}],
        [{'url': '/p/42', 'id': '42'}, {'url': '/about', 'id': None}],
    )

    @model_validator(mode='after')
    def _has_one_result(self) -> Self:
        if self.into and len(self.chosen) > 1:
            raise ValueError('should have one column when it has "into"')
        return self

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, edits=(), makes=[self.into]) if self.into else super().footprint

    def apply(self, batch: Batch, work: Work) -> None:
        pattern = compiled(self.pattern)
        for name, values in zip(self.chosen, batch.columns(self.chosen), strict=True):
            texts = spell_all([value for value in values if value is not None and value is not MISSING])
            groups = iter(pattern.group_of_each(pattern.main_group, texts))
            found = [value if value is None or value is MISSING else next(groups) for value in values]
            if self.into:  # a row without the column keeps whatever it has under the other name
                found = [
                    held if new is MISSING else new
                    for new, held in zip(found, *batch.columns([self.into]), strict=True)
                ]
            batch.put(self.into or name, found)


class Split(TextEdit):
    """Turns text into a list."""

    type: Literal['split']
    separator: str = Field(',', min_length=1, description='What stands between the parts.')
    EXAMPLE = cell_example(['red, blue', ''], [['red', 'blue'], []], separator=', ')

    def edit_texts(self, texts: list[str]) -> Iterable[list[str]]:
        return [parts if parts != [''] else [] for parts in map(str.split, texts, repeat(self.separator))]


class NullIf(Editing):
    """Puts null in place of the given values."""

    type: Literal['null_if']
    values: list[Any] = Field(min_length=1, description='They match as with `IN`: `0` is also `"0.0"`.')
    EXAMPLE = cell_example(['N/A', '', 0], [None, None, 0], values=['N/A', ''])

    @property
    def traits(self) -> Trait:
        return Trait.MAY_FAIL if any_is_more_than_text(self.values) else Trait.NONE

    @property
    def footprint(self) -> Footprint:
        return replace(super().footprint, reads_meanings=any_is_more_than_text(self.values))

    def apply(self, batch: Batch, work: Work) -> None:
        columns = dict(zip(self.chosen, batch.columns(self.chosen), strict=True))
        verdicts = [Among(self.values, partial(work.readers.of, name)).verdicts(columns[name]) for name in columns]
        for (name, values), its_verdicts in zip(columns.items(), verdicts, strict=True):
            edited = [
                None if (verdict is True or verdict is BOTH_BLANK) and value is not MISSING else value
                for value, verdict in zip(values, its_verdicts, strict=True)
            ]
            put_if_changed(batch, name, values, edited)


class FillNull(Edit):
    """Puts a value where the column is blank."""

    type: Literal['fill_null']
    value: Any = Field(description='Any JSON value.')
    EXAMPLE = Example({'column': 'x', 'value': 0}, [{'x': None}, {}, {'x': 3}], [{'x': 0}, {'x': 0}, {'x': 3}])

    def apply(self, batch: Batch, work: Work) -> None:
        if not work.readers.is_gathering:
            super().apply(batch, work)

    def edit(self, values: list[Any]) -> list[Any]:
        return FUNCTIONS['coalesce'].call(values, [self.value] * len(values))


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
