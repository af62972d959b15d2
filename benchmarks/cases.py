"""What is timed: every job, every family of operations, and the shapes of data that could be slow."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks import shapes

BY_URL = {'fields': ['url']}
LOWER = '(items) => items.map((row) => ({ ...row, url: row.url.toLowerCase() }))'
JOIN = {'job': 'join', 'joinKeys': ['url'], 'joinCardinality': 'many-to-one'}
UPSERT = BY_URL | {'outputWrite': 'upsert', 'outputDatasetId': 'list'}
LISTS = 'datasetIdsOfFilterItems'
AS_LOADING = {'mode': 'dedup-as-loading'}


@dataclass(frozen=True)
class Case:
    input: dict[str, Any] = field(default_factory=lambda: BY_URL)
    shape: Callable[..., shapes.Row] = shapes.posts
    size: float = 1
    """Times the usual number of rows."""
    duplicates: float = 0.3
    datasets: int = 4
    other_size: float = 0
    """Of the dataset to join or to leave out, against the main one."""
    other_input: str = 'additionalDatasetIds'
    earlier_run: slice | None = field(default=None)
    """Which of the datasets a run before this one has read."""
    memory_mb: int = 1024


def steps(*operations: dict[str, Any]) -> dict[str, Any]:
    listed = [{'id': str(number)} | operation for number, operation in enumerate(operations)]
    return {'pipeline': {'operations': listed, 'quarantine': {'dataset_name': 'rejects'}}}


def step(kind: str, column: str, **settings: Any) -> dict[str, Any]:
    return {'type': kind, 'column': column, **settings}


def rules(*conditions: dict[str, Any]) -> dict[str, Any]:
    return {'matchRules': [{'conditions': [condition]} for condition in conditions]}


CASES = {
    'merge': Case(),
    'few-top': Case({'sortBy': ['-likes'], 'topRows': 100}, shapes.pages, size=0.5, duplicates=0),
    'few-rare': Case({'where': 'likes < 40'}, shapes.pages, size=0.5, duplicates=0),
    'few-new': Case(
        BY_URL | {'memoryName': 'seen'}, shapes.pages, size=0.5, duplicates=0, datasets=20, earlier_run=slice(19)
    ),
    'merge-no-key': Case({}),
    'merge-count': Case(BY_URL | {'output': 'nothing'}),
    'merge-duplicates': Case(BY_URL | {'output': 'duplicate-items'}),
    'merge-tagged': Case(BY_URL | {'appendDatasetIds': True}),
    'all-duplicates': Case(duplicates=0.999),
    'no-duplicates': Case(duplicates=0),
    'composite-key': Case({'fields': ['url', 'id', 'city']}),
    'nested-key': Case({'fields': ['author.id', 'url']}),
    'object-key': Case({'fields': ['tree']}, shapes.deep),
    'whole-row': Case({'fields': ['*'], 'ignoreFields': ['likes']}),
    'tiny-rows': Case(shape=shapes.tiny, size=2.5),
    'wide-rows': Case(shape=shapes.wide, size=0.15),
    'deep-rows': Case(shape=shapes.deep),
    'long-text': Case(shape=shapes.long_text, size=0.035),
    'non-latin': Case(shape=shapes.non_latin),
    'thousand-datasets': Case(datasets=1000),
    'function': Case(BY_URL | {'preDedupTransformFunction': LOWER}, memory_mb=4096),
    'function-pages': Case(BY_URL | {'preDedupTransformFunction': LOWER} | AS_LOADING),
    'keep-last': Case(BY_URL | {'keep': 'last'}),
    'keep-highest': Case(BY_URL | {'keep': 'highest', 'keepBy': 'likes'}),
    'keep-most-complete': Case(BY_URL | {'keep': 'most-complete'}),
    'keep-merged': Case(BY_URL | {'keep': 'merged'}),
    'normalize-text': Case(
        {'fields': ['url'], 'normalize': ['trim', 'case', 'accents', 'punctuation']}, shapes.non_latin
    ),
    'normalize-url': Case({'fields': ['link'], 'normalize': ['url']}),
    'normalize-phone': Case({'fields': ['phone'], 'normalize': ['phone'], 'phoneRegion': 'US'}),
    'two-rules': Case(rules({'field': 'url'}, {'field': 'phone'})),
    'similarity': Case(rules({'fields': ['name', 'address'], 'similarity': 'auto'}), shapes.places, size=0.25),
    'rename-columns': Case(BY_URL | {'renameColumns': {'likes': 'score'}}),
    'leave-out': Case({'fields': ['email']}, other_size=0.5, other_input=LISTS),
    'memory': Case(BY_URL | {'memoryName': 'seen'}, earlier_run=slice(None, 1, -1)),
    'changes': Case(
        BY_URL | {'job': 'changes', 'memoryName': 'seen', 'reportRemoved': True}, earlier_run=slice(None, 1, -1)
    ),
    'check-duplicates': Case(BY_URL | {'job': 'check-duplicates'}),
    'provenance': Case({'job': 'provenance', 'fieldMappings': {'entityKey': '/url'}, 'maxRows': 10**8}),
    'inspect': Case({'job': 'inspect'}),
    'where': Case({'where': "likes > 6000 AND city <> 'none' AND email LIKE '%@%'"}),
    'compute': Case({'compute': {'rate': 'round(likes / (author.id + 1), 3)'}}),
    'top-rows': Case({'sortBy': ['-likes'], 'topRows': 3, 'topRowsPer': ['author.id']}),
    'query-top': Case({'query': 'SELECT url, title, likes WHERE likes > 6000 ORDER BY likes DESC LIMIT 100'}),
    'steps-top': Case(
        steps(
            {'type': 'where', 'expression': 'likes > 6000'},
            step('sort', 'likes', descending=True),
            {'type': 'limit', 'count': 100},
            {'type': 'select', 'columns': ['url', 'title', 'likes']},
        )
    ),
    'query-select': Case({'query': 'SELECT url, title, likes'}),
    'steps-select': Case(steps({'type': 'select', 'columns': ['url', 'title', 'likes']})),
    'query-compute': Case({'query': 'SELECT url, price * 2 AS twice WHERE twice > 3000'}),
    'steps-compute': Case(
        steps(
            {'type': 'compute', 'into': 'twice', 'expression': 'price * 2'},
            {'type': 'where', 'expression': 'twice > 3000'},
            {'type': 'select', 'columns': ['url', 'twice']},
        )
    ),
    'query-group': Case({'query': 'SELECT upper(city) AS town, avg(likes) AS likes_mean GROUP BY town'}),
    'steps-group': Case(
        steps(
            {'type': 'compute', 'into': 'town', 'expression': 'upper(city)'},
            step('group_by', 'town', aggregations=[{'function': 'mean', 'column': 'likes'}]),
        )
    ),
    'compare-with': Case(BY_URL | {'reportRemoved': True}, other_size=1, other_input='compareWith'),
    'upsert': Case(UPSERT, earlier_run=slice(None, 1, -1)),
    'upsert-changed': Case(UPSERT | {'compute': {'seen': 'now()'}}, earlier_run=slice(None, 1, -1)),
    'filter': Case({'job': 'filter', 'filterColumn': 'likes', 'filterComparison': 'gt', 'filterValue': '6000'}),
    'columns': Case({'job': 'columns', 'columnsMode': 'drop', 'columns': ['body', 'tags']}),
    'summarise': Case({'job': 'summarise', 'groupBy': ['city'], 'calculation': 'mean', 'calculationColumn': 'likes'}),
    'summarise-many': Case(
        {'job': 'summarise', 'groupBy': ['url'], 'calculation': 'median', 'calculationColumn': 'likes'}
    ),
    'join': Case(JOIN, other_size=1),
    'join-small': Case(JOIN, duplicates=0.99, other_size=0.01),
    'sort': Case(steps(step('sort', 'likes'))),
    'five-steps': Case(
        steps(
            step('trim', 'title'),
            step('lowercase', 'email'),
            step('validate_email', 'email'),
            step('rename', 'likes', to='score'),
            step('filter', 'score', comparison='gt', value=2000),
        )
    ),
    'ops-text': Case(
        steps(step('replace', 'title', pattern=r'\s+', replacement='-', regex=True), step('split', 'title'))
    ),
    'ops-html': Case(steps(step('strip_html', 'body'))),
    'ops-blanks': Case(steps(step('null_if', 'email', values=['none given']), step('fill_null', 'email', value=''))),
    'ops-parse': Case(steps(step('parse_number', 'price'), step('parse_date', 'day', format='%d/%m/%Y'))),
    'ops-url': Case(steps(step('normalize_url', 'link'))),
    'ops-check': Case(
        steps(step('require', 'id'), step('validate_regex', 'email', pattern='@'), step('validate_url', 'url'))
    ),
    'ops-shape': Case(steps({'type': 'flatten'}, step('drop', 'body'))),
    'ops-explode': Case(steps({'type': 'select', 'columns': ['url', 'tags']}, step('explode', 'tags'))),
}
