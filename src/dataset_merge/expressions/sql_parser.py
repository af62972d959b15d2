"""Has sqlglot parse SQL, within limits on its size, its nesting and the parser's work."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokenizer_core import Token, TokenType

LENGTH_MAX = 100_000
DEPTH_MAX = 150
TOO_DEEP = f'should have at most {DEPTH_MAX} levels. For many alternatives, use IN'
AS_WRITTEN = 'as written'
"""The key under which each selected expression has its text in sqlglot's `meta`."""

_LEVELS_ON_A_THREAD = 12
_STEPS_FOR_A_TOKEN_MAX = 20
_NODES_SHOWN_MAX = 40
_NAME = re.compile(r'\w+|"(?:[^"]|"")*"')
_PATH = re.compile(rf'(?!\d)(?:{_NAME.pattern})(?:\.(?:{_NAME.pattern}))+')
_WITH_WORDS_OF_THEIR_OWN = ('CAST', 'TRY_CAST', 'EXTRACT', 'TRIM', 'SUBSTRING')


class _RefusedError(Exception):
    pass


class _Parser(PostgresParser):
    """sqlglot takes some 25 frames of the stack for each level, so that Python's limit would allow only 40 levels.

    That limit belongs to the whole process, but each thread counts from 0, so deep levels are parsed on new threads.
    """

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    """With none, a call keeps its name and the order of its arguments."""
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: PostgresParser.FUNCTION_PARSERS[name] for name in _WITH_WORDS_OF_THEIR_OWN
    }

    depth = 0
    steps_left = 0
    """Some nested forms make the parser go back and try again at every level, which doubles the work each time."""

    def _advance(self, times: int = 1) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise _RefusedError('should be simpler SQL')
        super()._advance(times)

    def _parse_unary(self) -> Any:
        self.depth += 1
        try:
            if self.depth > DEPTH_MAX + 1:
                raise _RefusedError(TOO_DEEP)
            if self.depth % _LEVELS_ON_A_THREAD:
                return super()._parse_unary()
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(super()._parse_unary).result()
        finally:
            self.depth -= 1

    def _parse_expression(self) -> Any:
        first = self._curr
        if parsed := super()._parse_expression():
            parsed.meta[AS_WRITTEN] = self.sql[first.start : self._prev.end + 1]
        return parsed

    def _parse_ordered(self, parse_method: Any = None) -> Any:
        ordered = super()._parse_ordered(parse_method)
        if ordered and [token.text.upper() for token in self._tokens[self._index - 2 : self._index]] == [
            'NULLS',
            'FIRST',
        ]:
            raise _RefusedError('should not have NULLS FIRST, as blanks come last. Order by "x IS NOT NULL" first')
        return ordered


def parse_sql(text: str, *, is_a_query: bool) -> Any:
    """Gives sqlglot's tree. Raises ValueError, with a message that completes the name of the input."""
    what = 'one SQL SELECT' if is_a_query else 'an SQL expression'
    if len(text) > LENGTH_MAX:
        raise ValueError(f'should have at most {LENGTH_MAX:,} characters')
    try:
        dialect = Postgres()
        tokens = list(_with_whole_paths(dialect.tokenize(text), text))
        if is_a_query and tokens and tokens[0].token_type is not TokenType.SELECT:
            raise _RefusedError(f'should start with SELECT, and not with {tokens[0].text[:20]}')  # noqa: TRY301
        parser = _Parser(dialect=dialect)
        parser.steps_left = _STEPS_FOR_A_TOKEN_MAX * (len(tokens) + 100)
        trees = parser.parse(tokens, text) if is_a_query else parser.parse_into(exp.Condition, tokens, text)
    except _RefusedError as error:
        raise ValueError(str(error)) from None
    except sqlglot.ParseError as error:
        fault = error.errors[0] if error.errors else {}
        line = f'line {fault["line"]}, ' if fault.get('line', 1) > 1 else ''
        place = f' at {line}character {fault["col"]}, near "{fault["highlight"]}"' if fault.get('col') else ''
        raise ValueError(
            f"should be {what}, and cannot be read{place}. Put 'text' in single quotes, and a \"column "
            'name" with spaces or signs in double quotes'
        ) from None
    except sqlglot.TokenError:
        raise ValueError(f'should be {what}, and has a quote or a comment that is never closed') from None
    except Exception:  # noqa: BLE001 - such as RecursionError
        raise ValueError('should be simpler SQL') from None
    trees = [tree for tree in trees if tree is not None and type(tree) is not exp.Semicolon]
    if len(trees) != 1:
        raise ValueError(f'should be {what}, and ' + ('has several' if trees else 'is empty'))
    return trees[0]


def shown(sql: Any) -> str:
    """A name for messages. A large part goes by its kind, as writing it out at every level would take long."""
    if next(islice(sql.walk(), _NODES_SHOWN_MAX, None), None):
        return f'{sql.key.upper()}(...)'
    return str(sql.sql('postgres', normalize_functions=False, unsupported_level=sqlglot.ErrorLevel.IGNORE))[:60]


def _with_whole_paths(tokens: list[Token], text: str) -> Iterator[Token]:
    """Makes one name of a path such as `images.0.src`, whose parts may be numbers or words of SQL."""
    last_by_end = {token.end + 1: at for at, token in enumerate(tokens)}
    at = 0
    while at < len(tokens):
        token = tokens[at]
        path = _PATH.match(text, token.start)
        if path and path.end() in last_by_end:
            parts = [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in _NAME.findall(path[0])]
            at = last_by_end[path.end()]
            kind = TokenType.IDENTIFIER if '"' in path[0] else TokenType.VAR
            token = Token(kind, '.'.join(parts), token.line, tokens[at].col, token.start, tokens[at].end)
        yield token
        at += 1
