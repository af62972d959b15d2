"""The Console form, in the order in which people think. Other inputs are hidden, and still accepted."""

from typing import NamedTuple


class FormSection(NamedTuple):
    caption: str
    description: str
    inputs: str


INTRODUCTION = (
    'Pick your datasets or files, and the fields that identify a row. Everything else is optional. If you do not know '
    'which fields those are, choose the job "Inspect".'
)
FIRST = 'datasetIds files fields job'
SECTIONS = (
    FormSection(
        'More about the sources',
        "Read a scraper's past runs or rows that you type in, say how to read a file, or read only a part.",
        'actorOrTaskId onlyRunsNewerThan onlyRunsOlderThan rawData fileOptions renameColumns fieldsToLoad offset limit',
    ),
    FormSection(
        'What a duplicate is',
        'Match rows that are written differently or are only similar, and choose which copy stays.',
        'normalize phoneRegion matchPreset sourcesAreUnique matchRules ignoreFields keep keepBy rowsWithoutKey',
    ),
    FormSection(
        'What to leave out',
        'Leave out rows that fail a condition, or that are in a list that you already have.',
        'where datasetIdsOfFilterItems filterFiles filterFieldNames',
    ),
    FormSection(
        'Only new or changed rows',
        'Name a memory, and each run writes only what earlier runs did not. Watch fields to get changed rows too.',
        'memoryName forgetAfterDays watchFields minChangePercent reportRemoved',
    ),
    FormSection(
        'Add columns from another dataset',
        'Give each row the columns of the row that has the same key in another dataset or file.',
        'additionalDatasetIds joinFile joinKeys joinOtherKeys joinKind joinCardinality',
    ),
    FormSection(
        'Summarise',
        'Write one row for each group, with a count, a sum or another calculation.',
        'groupBy calculation calculationColumn resultColumn',
    ),
    FormSection(
        'Compute, sort and choose columns',
        'Add computed columns, put the rows in order, keep the first few, and choose the columns to write.',
        'compute sortBy topRows topRowsPer columnsMode columns decimalMark',
    ),
    FormSection(
        'Clean with a pipeline or JavaScript',
        'For changes that the sections above cannot make. A function that returns its rows as they are is skipped.',
        'pipeline preDedupTransformFunction postDedupTransformFunction customInputData mode',
    ),
    FormSection(
        'Where to write',
        "Rows go to the run's own dataset. Name another to add to it, or to keep one list up to date.",
        'outputDatasetId outputWrite maxRemovedPercent outputTo output appendDatasetIds',
    ),
    FormSection(
        'Try it first',
        'See what a run would do, without writing or paying for any row.',
        'dryRun previewRows redactValues',
    ),
    FormSection(
        'Attach provenance',
        'For the job "Attach provenance", which wraps each row in a record of where it came from.',
        'maxRows fieldMappings',
    ),
)
SHOWN = [name for names in (FIRST, *(section.inputs for section in SECTIONS)) for name in names.split()]
