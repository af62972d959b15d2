"""Inputs that hold JavaScript."""

import re
from typing import Annotated

from pydantic import AfterValidator

UNCHANGED = 'async (items, { Apify }) => {\n    return items;\n}'

_COMMENT = re.compile(r'/\*.*?\*/|//[^\n]*', re.DOTALL)
_ROWS = r'(?P<rows>[\w$]+)'
_OTHER_PARAMETER = r'(?:(?:\.\.\.)?[\w$]+|\{[\w$\s,:.]*\})'  # with no default value, as that could run code
_PARAMETERS = rf'\(\s*{_ROWS}\s*(?:,\s*{_OTHER_PARAMETER}\s*)*,?\s*\)'
_SAME_ROWS = r'(?:(?P=rows)|\(\s*(?P=rows)\s*\))'
_BODY = rf'\{{\s*return\b[ \t]*{_SAME_ROWS}\s*;?\s*\}}'  # after a line break, "return" gives nothing
_ONLY_RETURN_THEIR_ROWS = [
    rf'(?P<bracket>\(\s*)?(?:async\b\s*)?{function}\s*(?(bracket)\))\s*;?'
    for function in (
        rf'{_PARAMETERS}\s*=>\s*(?:{_SAME_ROWS}|{_BODY})',
        rf'{_ROWS}\s*=>\s*(?:{_SAME_ROWS}|{_BODY})',
        rf'function\b\s*[\w$]*\s*{_PARAMETERS}\s*{_BODY}',
    )
]


def _unless_it_does_nothing(source: str | None) -> str | None:
    """Every input saved from the original's form holds two such functions, and they must not cost a Node process."""
    code = _COMMENT.sub(lambda comment: '\n' if '\n' in comment[0] else ' ', source or '').strip()
    does_nothing = not code or any(re.fullmatch(pattern, code) for pattern in _ONLY_RETURN_THEIR_ROWS)
    return None if does_nothing else source


FunctionSource = Annotated[str | None, AfterValidator(_unless_it_does_nothing)]
