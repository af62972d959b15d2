"""Checks functions with the rest of the input, before anything is read, and without running any of their code."""

import asyncio
import shutil
from asyncio.subprocess import PIPE

from dataset_merge.errors import Code, RunError
from dataset_merge.javascript.failures import not_a_function
from dataset_merge.javascript.packages import NODE_FILES
from dataset_merge.rows import codec

_NODE_MAJOR_MIN = 20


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
