"""Turns an error from Node into a sentence that names the function and the line, and can avoid quoting a row."""

import logging
import re
from typing import Any

function_log = logging.getLogger('dataset_merge.functions')
function_log.setLevel(logging.INFO)

Failure = dict[str, Any]

_MESSAGE_LENGTH_MAX = 250
_ABOUT_THE_CODE = re.compile(
    r"(?:Cannot (?:read|set) properties of \w+ \(\w+ '(.*)'\)|(.*) is not (?:defined|a function|iterable))"
)


def not_a_function(error: Failure) -> str:
    return _sentence(error, 'is not a valid JavaScript function', error['message'])


def failed_call(error: Failure, code: str, *, redact: bool) -> str:
    reason = error['message']
    if redact and _may_quote_a_row(error, code):
        function_log.error('%s', reason)
        reason = f'{error["thrown"]}, whose text is in the log'
    return f'{_sentence(error, "failed", reason)} Mend it, and start a new run.'


def _sentence(error: Failure, verdict: str, reason: str) -> str:
    name = f'"{error["function"]}"' if error.get('function') else 'A function'
    where = f' at line {error["line"]}' if 'line' in error else ''
    return f'{name} {verdict}{where}: {" ".join(reason.split())[:_MESSAGE_LENGTH_MAX].rstrip(".")}.'


def _may_quote_a_row(error: Failure, code: str) -> bool:
    """Whether the error's text may quote a row. It does not if what it quotes stands in the function's own code."""
    if 'thrown' not in error:
        return False
    text = error['message'].removeprefix(f'{error["thrown"]}: ')
    about_the_code = _ABOUT_THE_CODE.fullmatch(text)
    return ((about_the_code[1] or about_the_code[2] or '') if about_the_code else text) not in code
