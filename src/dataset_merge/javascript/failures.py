"""Checks a function's syntax, and turns an error from Node into a sentence that names the function and the line."""

import asyncio
import logging
import re
import shutil
from asyncio.subprocess import PIPE
from typing import Any

from dataset_merge.errors import Code, RunError
from dataset_merge.javascript.packages import NODE_FILES
from dataset_merge.rows import codec

function_log = logging.getLogger('dataset_merge.functions')
function_log.setLevel(logging.INFO)

Failure = dict[str, Any]

_MESSAGE_LENGTH_MAX = 250
_ABOUT_THE_CODE = re.compile(
    r"(?:Cannot (?:read|set) properties of \w+ \(\w+ '(.*)'\)|(.*) is not (?:defined|a function|iterable))"
)
_NODE_MAJOR_MIN = 20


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


async def syntax_problems(sources: dict[str, str]) -> list[str]:
    """`sources` maps an input's name to its code. Raises if there is no Node to run them on."""
    version = (await _ask_node('--version')).decode().strip() if shutil.which('node') else None
    major = (version or '').removeprefix('v').partition('.')[0]
    if not major.isdecimal() or int(major) < _NODE_MAJOR_MIN:
        found = 'there is no "node" on the PATH' if version is None else f'the one on the PATH is "{version}"'
        raise RunError(
            Code.TRANSFORM_ERROR,
            f'Functions need Node.js {_NODE_MAJOR_MIN} or later, and {found}. Install it and run again.',
        )
    return list(map(not_a_function, codec.loads(await _ask_node(str(NODE_FILES / 'syntax.js'), codec.dumps(sources)))))


async def _ask_node(argument: str, given: bytes = b'') -> bytes:
    process = await asyncio.create_subprocess_exec('node', argument, stdin=PIPE, stdout=PIPE)
    return (await process.communicate(given))[0]
