"""Names a table's columns."""

import re
from collections import defaultdict
from dataclasses import dataclass

from dataset_merge.formats.limits import BadFileError
from dataset_merge.formats.options import ReadOptions
from dataset_merge.formats.tables.nesting import Branch
from dataset_merge.formats.tables.table import Layout
from dataset_merge.rows import codec


@dataclass(frozen=True)
class Header:
    written: list[str]
    names: list[str]
    layout: Layout

    @classmethod
    def of(cls, written: list[str], options: ReadOptions) -> 'Header':
        named = [name or f'column{number}' for number, name in enumerate(written, 1)]
        names = _told_apart(_spelt_as_named(named, options), options)
        unnamed = frozenset(at for at, name in enumerate(written) if not name)
        root = Branch.of(names, options.named_columns)
        example_root = None
        own = [was if was.casefold() == name.casefold() else name for was, name in zip(named, names, strict=True)]
        # Each is named so that it is flat or nested just as it is in `root`.
        as_in_root = {
            was if name in root.parts else was.replace('/', '.') for was, name in zip(own, names, strict=True)
        }
        if options.is_upserted:  # its names keep their letter case
            example_root = Branch.of(own, as_in_root)
        elif respelt := [was for was, name in zip(own, names, strict=True) if was != name]:
            options.on_respelt(codec.dumps(Branch.of(respelt, as_in_root).example()))
        return cls(written, names, Layout(root, unnamed, example_root))


def _spelt_as_named(written: list[str], options: ReadOptions) -> list[str]:
    """Gives a column the input's spelling, if the two differ only in letter case.

    A CRM's "Email" must match a scraper's "email", or a list of rows to leave out would leave out nothing.
    """
    exact = {spelling for field in options.named_columns for spelling in (field, field.replace('.', '/'))}
    names = written.copy()
    by_letters = defaultdict(list)
    for at, name in enumerate(names):
        for end in [found.start() for found in re.finditer('/|$', name)]:  # "Author/ID" is also a part of "author"
            by_letters[name[:end].casefold()].append((at, end))
    for field in options.named_columns:
        for spelling in dict.fromkeys([field, field.replace('.', '/')]):
            places = by_letters.get(spelling.casefold(), [])
            alike = {written[at][:end] for at, end in places}
            if len(alike) == 1 and not alike & exact:
                if not options.is_upserted:
                    options.warn(f'the column "{alike.pop()}" was read as "{field}"')
                for at, end in places:
                    names[at] = spelling + written[at][end:]
    return names


def _told_apart(names: list[str], options: ReadOptions) -> list[str]:
    taken = set(names)
    copies = dict[str, int]()
    distinct = []
    matched = options.named_columns if options.key_fields is None else options.key_fields
    for name in names:
        copies[name] = copies.get(name, 0) + 1
        if copies[name] > 1:
            while (renamed := f'{name}_{copies[name]}') in taken:
                copies[name] += 1
            if options.is_a_list and name in matched and renamed not in options.named_columns:
                raise BadFileError(
                    f'it has two columns named "{name}", and would leave out only the rows in the first. Put both in '
                    f'one column, or say what the second is in "renameColumns", such as {{"{renamed}": "other"}}'
                )
            taken.add(renamed)
            distinct.append(renamed)
        else:
            distinct.append(name)
    if distinct != names:
        options.warn('several columns have one name, so "_2" and so on was added to the later ones')
    return distinct
