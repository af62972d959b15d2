"""Finds a table's header among its first lines, and names the columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from dataset_merge.formats.limits import BLOCK_BYTES, BadFileError
from dataset_merge.formats.options import ReadOptions
from dataset_merge.formats.tables.nesting import Branch
from dataset_merge.rows import codec

SAMPLE_LINES, _WIDE_NOTES_MAX = 30, 3
_ADDRESS = re.compile(r'https?://\S+|[^\s@]+@[^\s@]+\.\w+')
_NUMBER = re.compile(r'[+-]?\d[\d\s.,:/-]*')
_LONG_NUMBER = re.compile(r'\+?\d[\d ]{4,}')
_YEAR = re.compile(r'(19|20)\d\d')


class Line(NamedTuple):
    number: int
    cells: list[Any]
    """The line's cells, with '' for a blank one."""
    follows_a_gap: bool = False
    end: int = 0
    """In a text file, the offset of the next line."""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count('')

    @property
    def names(self) -> list[str]:
        return [str(cell).strip() for cell in self.cells]


@dataclass(frozen=True)
class Header:
    written: list[str]
    names: list[str]
    unnamed: frozenset[int]
    root: Branch
    example_root: Branch
    """The tree for example rows. It is `root`, except in a file to be rewritten, whose names keep their letter case."""

    @classmethod
    def of(cls, line: Line, unit: str, options: ReadOptions) -> 'Header':
        """`unit` is the word for messages: "line" in a text file, and "row" in a workbook."""
        written = line.names
        if any(map(_ADDRESS.fullmatch, written)) or all(map(_LONG_NUMBER.fullmatch, filter(None, written))):
            raise BadFileError(f'{unit} {line.number} holds values, not column names. Add a {unit} of names above it')
        named = [name or f'column{number}' for number, name in enumerate(written, 1)]
        names = _told_apart(_spelt_as_named(named, options), options)
        unnamed = frozenset(at for at, name in enumerate(written) if not name)
        root = example_root = Branch.of(names, options.named_columns)
        own = [was if was.casefold() == name.casefold() else name for was, name in zip(named, names, strict=True)]
        # Each is named so that it is flat or nested just as it is in `root`.
        as_in_root = {
            was if name in root.parts else was.replace('/', '.') for was, name in zip(own, names, strict=True)
        }
        if options.is_rewritten:
            example_root = Branch.of(own, as_in_root)
        elif respelt := [was for was, name in zip(own, names, strict=True) if was != name]:
            options.on_respelt(codec.dumps(Branch.of(respelt, as_in_root).example()))
        return cls(written, names, unnamed, root, example_root)


def first_lines(lines: Iterator[Line]) -> list[Line]:
    """A sample of the first lines that are not blank."""
    sample: list[Line] = []
    follows_a_gap = False
    for line in lines:
        sample += [line._replace(follows_a_gap=follows_a_gap)] if line.filled else []
        follows_a_gap = not line.filled
        if len(sample) == SAMPLE_LINES or (len(sample) > 2 and line.end > BLOCK_BYTES):
            break
    return sample


def header_index(sample: list[Line]) -> int:
    """Which line is the header.

    Lines above a line of names are notes if they are far narrower than it, or narrower and parted from it by a gap.
    """
    widest = max(line.filled for line in sample)
    at = next(at for at, line in enumerate(sample) if 2 * line.filled > widest)
    gap = next((gap for gap in range(at + 1, min(len(sample), _WIDE_NOTES_MAX + 1)) if sample[gap].follows_a_gap), None)
    if gap and sample[gap].filled == widest and _is_narrower_than(sample[gap], sample[:gap]):
        at = at if any(map(_is_a_value, sample[gap].cells)) else gap
    if at == 0 or any(map(_is_a_value, sample[at].cells)):
        return 0
    above, below = sample[:at], sample[at + 1 :]
    title_width = max(line.filled for line in above)
    if 2 * sum(line.filled > title_width for line in below) < len(below):
        return 0
    first = above[0].cells
    is_one_name = len(first) == 1 and not re.search('[ :]', str(first[0]))
    is_set_apart = any(line.follows_a_gap for line in islice(sample, 1, at + 1))
    return 0 if not is_set_apart and (is_one_name or not below) else at


def _is_narrower_than(header: Line, lines: Sequence[Line]) -> bool:
    """Whether all the lines end before the header's last column.

    This goes by position and not by count, as a true header with an unnamed column still reaches as far as its rows.
    """
    return all(cell == '' for line in lines for cell in line.cells[header.filled - 1 :])


def _is_a_value(cell: Any) -> bool:
    text = str(cell)
    return bool(_ADDRESS.fullmatch(text) or (_NUMBER.fullmatch(text) and not _YEAR.fullmatch(text)))


def _spelt_as_named(written: list[str], options: ReadOptions) -> list[str]:
    """Gives a column the input's spelling, if the two differ only in letter case.

    A CRM's "Email" must match a scraper's "email", or a list of rows to leave out would leave out nothing.
    """
    exact = {spelling for field in options.named_columns for spelling in (field, field.replace('.', '/'))}
    names, by_letters = written.copy(), defaultdict(list)
    for at, name in enumerate(names):
        for end in [found.start() for found in re.finditer('/|$', name)]:  # "Author/ID" is also a part of "author"
            by_letters[name[:end].casefold()].append((at, end))
    for field in options.named_columns:
        for spelling in dict.fromkeys([field, field.replace('.', '/')]):
            places = by_letters.get(spelling.casefold(), [])
            alike = {written[at][:end] for at, end in places}
            if len(alike) == 1 and not alike & exact:
                if not options.is_rewritten:
                    options.warn(f'the column "{alike.pop()}" was read as "{field}"')
                for at, end in places:
                    names[at] = spelling + written[at][end:]
    return names


def _told_apart(names: list[str], options: ReadOptions) -> list[str]:
    taken, copies, distinct = set(names), dict[str, int](), []
    for name in names:
        copies[name] = copies.get(name, 0) + 1
        if copies[name] > 1:
            while (renamed := f'{name}_{copies[name]}') in taken:
                copies[name] += 1
            taken.add(renamed)
            distinct.append(renamed)
        else:
            distinct.append(name)
    if distinct != names:
        options.warn('several columns have one name, so "_2" and so on was added to the later ones')
    return distinct
