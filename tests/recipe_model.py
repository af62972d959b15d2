"""What a recipe should give, worked out on whole lists in the plainest way. It shares no code with the product."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Item:
    row: dict
    origin: int
    keys: frozenset = frozenset()
    """What a memory learns when it is delivered."""


@dataclass
class Outcome:
    rows: list = field(default_factory=list)
    rejected: list = field(default_factory=list)
    remembered: set = field(default_factory=set)


def number(value):
    return None if value in (None, '', 'N/A') else float(str(value).lstrip('$'))


def edited(item, **values):
    return replace(item, row=item.row | values)


def tidied(row, kind):
    key = row.get('key')
    return row | {'key': {'trim': key.strip, 'lowercase': key.lower}[kind]()} if key else row


def deduplicated(items, column, keep):
    groups = {}
    for at, item in enumerate(items):
        groups.setdefault(item.row.get(column) or ('alone', at), []).append(at)
    choose = {
        'first': min,
        'last': max,
        'highest': lambda places: max(places, key=lambda at: (number(items[at].row['value']) or -1, -at)),
    }[keep]
    return [items[at] for at in sorted(map(choose, groups.values()))]


def in_order(items, column, descending):
    meaning = number if column == 'value' else lambda value: value
    filled = [item for item in items if meaning(item.row[column]) is not None]
    blank = [item for item in items if meaning(item.row[column]) is None]
    return sorted(filled, key=lambda item: meaning(item.row[column]), reverse=descending) + blank


def limited(items, count, per):
    kept, counts = [], {}
    for item in items:
        group = tuple(item.row[name] for name in per)
        counts[group] = counts.get(group, 0) + 1
        if counts[group] <= count:
            kept.append(item)
    return kept


def operate(items, operation, number_of_step, outcome):
    kind = operation['type']
    if kind in ('trim', 'lowercase'):
        return [replace(item, row=tidied(item.row, kind)) for item in items]
    if kind == 'explode':
        as_lists = [(item, tags if isinstance(tags := item.row['tags'], list) else [tags]) for item in items]
        return [edited(item, tags=tag) for item, tags in as_lists for tag in tags or [None]]
    if kind == 'filter':
        return [item for item in items if (number(item.row['value']) or 0) > operation['value']]
    if kind == 'validate_range':
        outcome.rejected += [
            (it.origin, number_of_step, it.row) for it in items if it.row['at'] % 1000 > operation['max']
        ]
        return [item for item in items if item.row['at'] % 1000 <= operation['max']]
    if kind == 'sort':
        return in_order(items, operation['column'], operation['descending'])
    if kind == 'deduplicate':
        return deduplicated(items, operation['column'], operation['keep'])
    return limited(items, operation['count'], operation.get('per', []))


def keyed_step(items, given, listed, memory, edits):
    spellings = {row['key'].strip() for row in listed}
    for row in listed:
        for kind in edits:
            row = tidied(row, kind)  # noqa: PLW2901
        spellings.add(row['key'].strip())
    items = [item for item in items if not item.row['key'] or item.row['key'].strip() not in spellings]
    items = deduplicated(items, 'key', given.get('keep', 'first'))
    items = [replace(item, keys=frozenset([item.row['key'] or repr(sorted(item.row.items()))])) for item in items]
    return [item for item in items if not item.keys & memory]


def summarised(items):
    groups = {}
    for item in items:
        groups.setdefault(item.row['group'], []).append(item)
    return [
        Item({'group': name, 'count': len(members)}, 0, frozenset().union(*(it.keys for it in members)))
        for name, members in groups.items()
    ]


def could_cut_a_remembered_row(given):
    """Whether a limit comes after an explode that itself comes after the key."""
    kinds = [each['type'] for each in given.get('pipeline', {}).get('operations', [])]
    after_the_key = kinds[kinds.index('limit') :] if 'limit' in kinds else []
    after_the_key += ['limit'] if 'topRows' in given else []
    return (
        'memoryName' in given
        and 'explode' in after_the_key
        and 'limit' in after_the_key[after_the_key.index('explode') :]
    )


def expected(rows, given, listed=(), memory=frozenset()):
    outcome, items = Outcome(), [Item(row, at) for at, row in enumerate(rows)]
    if 'compute' in given:
        items = [edited(item, twice=item.row['at'] * 2) for item in items]
    if 'where' in given:
        items = [it for it in items if it.row['group'] != 'b' or (number(it.row['value']) or 0) >= 5]
    operations = given.get('pipeline', {}).get('operations', [])
    place = next((at for at, each in enumerate(operations) if each['type'] == 'limit'), len(operations))
    for at, operation in enumerate([*operations, None]):
        if at == place and 'fields' in given:
            edits = [each['type'] for each in operations[:at] if each['type'] in ('trim', 'lowercase')]
            items = keyed_step(items, given, listed, memory if 'memoryName' in given else frozenset(), edits)
        items = operate(items, operation, at, outcome) if operation else items
    items = summarised(items) if 'groupBy' in given else items
    for name in reversed(given.get('sortBy', [])):
        items = in_order(items, name.lstrip('-'), name.startswith('-'))
    if 'topRows' in given:
        items = limited(items, given['topRows'], given.get('topRowsPer', []))
    if 'columns' in given:
        items = [replace(item, row={name: item.row[name] for name in given['columns']}) for item in items]
    if 'postDedupTransformFunction' in given:
        items = [edited(item, copy=copy) for item in items for copy in (1, 2)]
    outcome.rows = [item.row for item in items]
    outcome.rejected = [row for _, _, row in sorted(outcome.rejected, key=lambda each: each[:2])]
    outcome.remembered = set(memory) | {key for item in items for key in item.keys}
    return outcome
