"""Users' regular expressions, on RE2, which takes linear time whatever the pattern."""

import re
import time
from collections.abc import Callable
from functools import cache
from itertools import islice, repeat
from typing import Annotated, Any

from pydantic import AfterValidator

from dataset_merge.errors import Code, RunError

_SHORT_BYTES = 5000
_CPU_SECS_FOR_A_VALUE = 10
_TOGETHER_FROM = 400
_GROUP_MAX = 9
_INSIDE_A_CHARACTER = range(0x80, 0xC0)
_GROUP_REFERENCE = re.compile(rb'\$\$|[$\\](\d)|\$\{(\w+)\}')


class Pattern:
    """A compiled pattern. It works on UTF-8 bytes, as the library would refuse text with a lone surrogate."""

    def __init__(self, source: str) -> None:
        import re2  # noqa: PLC0415

        options = re2.Options()
        options.log_errors = False
        try:
            self._compiled: Any = re2.compile(_encode(source), options)
        except re2.error as error:
            reason = error.args[0].decode(errors='replace') if isinstance(error.args[0], bytes) else error.args[0]
            raise ValueError(
                f'should be a regular expression in RE2 syntax, which has no lookaround or backreferences ({reason})'
            ) from None
        self.groups: int = self._compiled.groups
        self.main_group = min(1, self.groups)
        """The first group, or the whole match if the pattern has none."""
        self._matches_whole_characters = '\\B' not in source and '\\C' not in source
        """Only then does it find the same first match when it is put behind another pattern."""

    def is_in(self, text: str) -> bool:
        return self._compiled.search(_encode(text)) is not None

    def first_group(self, text: str) -> str | None:
        return self.group(self.main_group, text)

    def group(self, number: int, text: str) -> str | None:
        match = self._compiled.search(_encode(text))
        found = match and match[number]
        return None if found is None else _decode(found)

    def is_in_each(self, texts: list[str]) -> list[bool]:
        return _together('match_substring_regex', texts, self._compiled.pattern) or list(map(self.is_in, texts))

    def group_of_each(self, number: int, texts: list[str]) -> list[str | None]:
        """Arrow replaces each text that matches by a line break and the group."""
        to_the_end = rb'\A(?s:.*?)(%b)(?s:.*)' % self._compiled.pattern
        can_mark = self._matches_whole_characters and not any(map(str.startswith, texts, repeat('\n')))
        marked = _replaced_together(texts, to_the_end, [b'\n', number + 1]) if can_mark else None
        return [
            (found[1:] or self.group(number, text)) if found[:1] == '\n' else None  # an empty group may be no group
            for text, found in zip(texts, marked or repeat('\n'), strict=False)
        ]

    def replacer(self, replacement: str, *, is_for_all: bool = True) -> Callable[[list[str]], list[str]]:
        """`$1`, `\\1` and `${name}` stand for groups, and `$$` for a dollar sign."""
        most = None if is_for_all else 1
        template = _encode(replacement)
        parts = list[bytes | int]()
        done = 0
        for reference in _GROUP_REFERENCE.finditer(template):
            parts += [
                template[done : reference.start()],
                b'$' if reference[0] == b'$$' else self._group_number(reference),
            ]
            done = reference.end()
        parts.append(template[done:])

        def replace(texts: list[str]) -> list[str]:
            pattern = self._compiled.pattern
            together = None
            if is_for_all:
                together = _replaced_together(texts, pattern, parts)
            elif self._matches_whole_characters:  # the first group keeps what stands before the only match
                moved = [part + 2 if isinstance(part, int) else part for part in parts]
                together = _replaced_together(texts, rb'\A((?s:.*?))(%b)' % pattern, [1, *moved])
            return together or [self._replaced(text, parts, most) for text in texts]

        return replace

    def _replaced(self, text: str, parts: list[bytes | int], most: int | None) -> str:
        data = _encode(text)
        pieces = list[bytes]()
        done = 0
        deadline = time.process_time() + _CPU_SECS_FOR_A_VALUE if len(data) > _SHORT_BYTES else None
        for match in islice(self._compiled.finditer(data), most):
            start, end = match.span()
            is_inside_a_character = start < len(data) and data[start] in _INSIDE_A_CHARACTER
            if start == end and (is_inside_a_character or (pieces and start == done)):
                continue
            pieces += [data[done:start], *(match[part] or b'' if isinstance(part, int) else part for part in parts)]
            done = end
            if deadline and time.process_time() > deadline:  # each search is linear, but all together need not be
                raise RunError(Code.DATA_ERROR, 'A "replace" pattern is too slow on a long value. Simplify it.')
        return _decode(b''.join([*pieces, data[done:]]))

    def _group_number(self, reference: re.Match[bytes]) -> int:
        name = reference[1] or reference[2] or b'0'
        number = int(name) if name.isdigit() else self._compiled.groupindex.get(name, -1)
        if not 0 <= number <= self._compiled.groups:
            raise ValueError(f'"replacement" uses the group {name.decode()}, which the pattern does not have')
        return number


compiled = cache(Pattern)


def _replaced_together(texts: list[str], pattern: bytes, parts: list[bytes | int]) -> list[str] | None:
    if any(isinstance(part, int) and part > _GROUP_MAX for part in parts):
        return None
    rewrite = b''.join([b'\\%d' % part if isinstance(part, int) else part.replace(b'\\', b'\\\\') for part in parts])
    return _together('replace_substring_regex', texts, pattern, rewrite)


def _together(function: str, texts: list[str], *arguments: bytes) -> list[Any] | None:
    """Works on a whole column with Arrow's RE2, ten times as quickly. None if Arrow cannot, or would not pay."""
    if len(texts) < _TOGETHER_FROM or max(map(len, texts)) > _SHORT_BYTES:
        return None
    import pyarrow as pa  # noqa: PLC0415 - slow to import
    import pyarrow.compute as pc  # noqa: PLC0415

    try:
        return getattr(pc, function)(pa.array(texts, pa.large_string()), *arguments).to_pylist()  # type: ignore[no-any-return]
    except (UnicodeError, pa.ArrowInvalid):  # such as half an emoji
        return None


def _encode(text: str) -> bytes:
    return text.encode('utf-8', 'surrogatepass')


def _decode(data: bytes) -> str:
    try:
        return data.decode('utf-8', 'surrogatepass')
    except UnicodeDecodeError:  # the pattern cut into a character, as \C can
        return data.decode(errors='replace')


PatternText = Annotated[str, AfterValidator(lambda source: compiled(source) and source)]
