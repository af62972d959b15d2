"""A pipeline document: its models, and every error in it at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, ValidationError

from dataset_merge.recipe.common import CommonInputs, DatasetToWrite, OneReference
from dataset_merge.recipe.problems import AnyModel, describe, validated
from dataset_merge.rows import codec
from dataset_merge.rows.settings import Settings
from dataset_merge.sources.references import parse_reference
from dataset_merge.steps.catalogue import OPERATIONS
from dataset_merge.steps.operation import Operation, can_reject
from dataset_merge.wording import did_you_mean

OPERATIONS_MAX = 100


class DatasetToRead(Settings):
    format: Literal['apify_dataset'] = 'apify_dataset'
    dataset_id: OneReference


class Sink(Settings):
    format: Literal['apify_dataset'] = 'apify_dataset'
    dataset_name: DatasetToWrite | None = None


class Head(Settings):
    """A Dataset Merge pipeline: operations, run in order."""

    schema_link: str | None = Field(default=None, alias='$schema')
    version: Literal['1', 1] = '1'
    source: DatasetToRead | None = Field(default=None, description="If given, it must be the run's source.")
    inputs: dict[str, DatasetToRead] = Field(
        default={}, description='Other datasets. Each must be in `additionalDatasetIds`.'
    )
    operations: list[Any] = Field(max_length=OPERATIONS_MAX)
    sink: Sink | None = Field(default=None, description="If it has no name, the run's output.")
    quarantine: Sink | None = Field(
        default=None, description='Where rejected rows go. It is created with the first of them.'
    )


@dataclass(frozen=True)
class Document:
    head: Head
    operations: list[Operation]

    @property
    def sink(self) -> str | None:
        return self.head.sink.dataset_name if self.head.sink else None

    @property
    def quarantine(self) -> str | None:
        return self.head.quarantine.dataset_name if self.head.quarantine else None


def read_document(given: Any, inputs: CommonInputs) -> tuple[Document, list[str]]:
    """As much of it as is valid, and what is wrong with the rest."""
    problems: list[str] = []
    if isinstance(given, str):
        try:
            given = codec.loads(given.encode(errors='backslashreplace'))
        except ValueError as error:
            return Document(Head(operations=[]), []), [f'is not valid JSON: {error}']
    if not isinstance(given, dict):
        return Document(Head(operations=[]), []), ['should be an object with "operations"']
    head = _validated(Head, given, 'at its top level', problems)
    entries = given['operations'][:OPERATIONS_MAX] if isinstance(given.get('operations'), list) else []
    read = [_operation(number, entry, problems) for number, entry in enumerate(entries, 1)]
    document = Document(head or Head(operations=[]), [operation for operation in read if operation])
    ids = [operation.id for operation in document.operations]
    problems += [
        f'has two operations with the id "{operation_id}". Rename one'
        for operation_id in dict.fromkeys(ids)
        if ids.count(operation_id) > 1
    ]
    return document, problems + ([*_reference_problems(document), *_conflicts(document, inputs)] if head else [])


def _operation(number: int, entry: Any, problems: list[str]) -> Operation | None:
    if not isinstance(entry, dict):
        problems.append(f'operation {number} should be an object with a "type"')
        return None
    where = f'operation "{entry["id"]}"' if entry.get('id') else f'operation {number}'
    kind = entry.get('type')
    if isinstance(kind, str) and kind in OPERATIONS:
        return _validated(OPERATIONS[kind], entry | {'id': entry.get('id') or f'{kind}-{number}'}, where, problems)
    hint = did_you_mean(str(kind), OPERATIONS) or f' The types are {", ".join(OPERATIONS)}.'
    problems.append(f'{where} has {f"the unknown type {codec.dumps(kind).decode()}" if kind else "no type"}.{hint}')
    return None


def _validated(model: type[AnyModel], given: Any, where: str, problems: list[str]) -> AnyModel | None:
    try:
        return validated(model, given)
    except ValidationError as error:
        problems += dict.fromkeys(f'{where}: {describe(detail, model)}' for detail in error.errors())
        return None


def _conflicts(document: Document, inputs: CommonInputs) -> Iterator[str]:
    if inputs.uses_sample and (document.head.source or document.sink or document.quarantine):
        yield 'names datasets, so "datasetIds" must give the source'
    outputs = map(parse_reference, filter(None, [document.sink, inputs.output_dataset_id]))
    if document.quarantine and any(map(parse_reference(document.quarantine).same_name_as, outputs)):
        yield 'would put rejected rows among the clean ones. Give "quarantine" a dataset of its own'
    if document.sink and (inputs.output_dataset_id not in (None, document.sink) or inputs.output_to != 'dataset'):
        yield 'has a "sink", and "outputDatasetId" or "outputTo" says otherwise. Keep one of them'


def _reference_problems(document: Document) -> list[str]:
    known = document.head.inputs
    problems = [
        f'operation "{operation.id}" reads "{name}", which is not in "inputs".{did_you_mean(name, known)}'
        for operation in document.operations
        if operation.other_datasets
        for name in operation.other_datasets.names
        if name not in known
    ]
    if not document.quarantine and (rejecting := next(filter(can_reject, document.operations), None)):
        problems.append(
            f'operation "{rejecting.id}" can reject rows, so add "quarantine": {{"dataset_name": "rejected-rows"}}, or '
            'give it another "on_error"'
        )
    return problems


def document_schema() -> dict[str, Any]:
    schema = Head.model_json_schema()
    for model in OPERATIONS.values():
        described = model.model_json_schema()
        schema['$defs'] |= described.pop('$defs', {}) | {model.__name__: described}
    schema['properties']['operations']['items'] = {
        'oneOf': [{'$ref': f'#/$defs/{model.__name__}'} for model in OPERATIONS.values()]
    }
    return {'$schema': 'https://json-schema.org/draft/2020-12/schema', **schema, 'title': 'Pipeline'}
