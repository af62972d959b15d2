"""Turns the text of an SQL expression into a tree, within limits on its size, its nesting and the parser's work."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.parsers.postgres import PostgresParser

LENGTH_MAX = 100_000
DEPTH_MAX = 150
TOO_DEEP = f'should have at most {DEPTH_MAX} levels. For many alternatives, use IN'

_LEVELS_ON_A_THREAD = 12
_STEPS_FOR_A_TOKEN_MAX = 20


class _PastALimitError(Exception):
    pass


class _Parser(PostgresParser):
    """sqlglot takes some 25 frames of the stack for each level, so that Python's limit would allow only 40 levels.

    That limit belongs to the whole process, but each thread counts from 0, so deep levels are parsed on new threads.
    """

    depth = 0
    steps_left = 0
    """Some nested forms make the parser go back and try again at every level, which doubles the work each time."""

    def _advance(self, times: int = 1) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise _PastALimitError('should be a simpler SQL expression')
        super()._advance(times)

    def _parse_unary(self) -> Any:
        self.depth += 1
        try:
            if self.depth > DEPTH_MAX + 1:
                raise _PastALimitError(TOO_DEEP)
            if self.depth % _LEVELS_ON_A_THREAD:
                return super()._parse_unary()
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(super()._parse_unary).result()
        finally:
            self.depth -= 1


def parse_expression(text: str) -> Any:
    """Raises ValueError, with a message that completes "the expression ..."."""
    if len(text) > LENGTH_MAX:
        raise ValueError(f'should have at most {LENGTH_MAX:,} characters')
    try:
        dialect = Postgres()
        tokens, parser = dialect.tokenize(text), _Parser(dialect=dialect)
        parser.steps_left = _STEPS_FOR_A_TOKEN_MAX * (len(tokens) + 100)
        [tree] = parser.parse_into(exp.Condition, tokens, text)
    except _PastALimitError as error:
        raise ValueError(str(error)) from None
    except sqlglot.ParseError as error:
        fault = error.errors[0] if error.errors else {}
        line = f'line {fault["line"]}, ' if fault.get('line', 1) > 1 else ''
        place = f' at {line}character {fault["col"]}, near "{fault["highlight"]}"' if fault.get('col') else ''
        raise ValueError(
            f"should be an SQL expression, and cannot be read{place}. Put 'text' in single quotes, and a \"column "
            'name" with spaces or signs in double quotes'
        ) from None
    except sqlglot.TokenError:
        raise ValueError('should be an SQL expression, and has a quote or a comment that is never closed') from None
    except Exception:  # noqa: BLE001 - such as RecursionError, or an error from sqlglot's parser for some function
        raise ValueError('should be a simpler SQL expression') from None
    if tree is None:
        raise ValueError('should be an SQL expression, and is empty')
    return tree
