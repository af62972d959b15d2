"""The inputs that stand for operations: computing, filtering, a pipeline, a join, summarising, sorting and columns."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dataset_merge.recipe.form import Model, Names, as_a_list, setting
from dataset_merge.rows.meanings import Notation, sure_meaning_of
from dataset_merge.rows.settings import Calculation, Cardinality, Comparison, JoinKind
from dataset_merge.rows.spelling import spell
from dataset_merge.rows.values import DateOrder, DecimalMark
from dataset_merge.sources.references import check_locations

FORMULAS_MAX = 100
RENAMES_MAX = 1000


def _check_expression(text: str) -> str:
    from dataset_merge.steps.formulas import parsed  # noqa: PLC0415 - most runs have none

    parsed(text)
    return text


def _check_query(text: str) -> str:
    from dataset_merge.recipe.query import query_steps  # noqa: PLC0415 - most runs have none

    list(query_steps(text, notes_what_it_drops=False))
    return text


def _check_order(names: list[str]) -> list[str]:
    if '-' in names:
        raise ValueError('should have a column after "-", such as "-price"')
    return names


def _as_a_filter_value(value: Any) -> Any:
    """It is text, as the form gives it, but for a number whose text could be read in two ways."""
    if isinstance(value, list | dict):
        return value
    is_sure = type(value) is not float or type(sure_meaning_of(spell(value), Notation())) is not str
    return spell(value) if is_sure else value


ExpressionText = Annotated[
    str,
    BeforeValidator(lambda value: spell(value) if isinstance(value, int | float) else value),
    AfterValidator(_check_expression),
]
Name = Annotated[str, Field(min_length=1)]
OneOrMoreNames = Annotated[Names, BeforeValidator(as_a_list)]


class CleaningInputs(Model):
    rename_columns: Annotated[dict[Name, Name], Field(max_length=RENAMES_MAX)] = setting(
        {}, 'Rename columns',
        'For sources that name a column differently, such as {"business_name": "title"}. It applies as the rows are '
        'read, so every other input uses the new names.',
    )  # fmt: skip
    compute: Annotated[dict[Name, ExpressionText], Field(max_length=FORMULAS_MAX)] = setting(
        {}, 'Computed columns', 'An SQL expression for each, such as {"rate": "likes / views"}.'
    )
    where: ExpressionText | None = setting(
        None, 'Keep rows where',
        "An SQL condition, such as price < 100 AND city IN ('Brno', 'Oslo'). It applies BEFORE duplicates are removed. "
        'For a condition on the copy that is kept, use the query.',
    )  # fmt: skip
    query: Annotated[str, AfterValidator(_check_query)] | None = setting(
        None, 'Query the result',
        'One SQL SELECT, such as SELECT city, count(*) AS places WHERE stars > 4 GROUP BY city. It applies AFTER '
        'duplicates are removed, and sees joined columns and changes.',
        editor='textarea',
    )  # fmt: skip
    sort_by: Annotated[OneOrMoreNames, AfterValidator(_check_order)] = setting(
        [], 'Sort by', 'Columns, such as "title". With a minus, such as "-price", the highest is first.'
    )
    top_rows: int | None = setting(
        None, 'Keep the first', 'How many rows to write, after sorting, such as 10.', minimum=1
    )
    top_rows_per: OneOrMoreNames = setting(
        [], 'Keep that many for each', 'Columns that set a group, such as "author.name".'
    )
    decimal_mark: DecimalMark | None = setting(
        None, 'Decimal mark', 'For numbers such as "1.200", if no other value of their column shows it.',
        enumTitles=['A point', 'A comma'],
    )  # fmt: skip
    date_order: DateOrder | None = setting(
        None, 'Order of dates', 'For dates such as "03/04/2026", if no other value of their column shows it.',
        enumTitles=['The day comes first', 'The month comes first'],
    )  # fmt: skip
    join_keys: Names = setting(
        [], 'Key columns',
        'Columns of both datasets, such as "id". Rows are joined where all of them are equal.',
    )  # fmt: skip
    join_other_keys: Names = setting(
        [], 'Their names in the other dataset', 'If they differ, such as "Domain" for "website".'
    )
    join_file: Annotated[OneOrMoreNames, AfterValidator(check_locations)] = setting(
        [], 'File to join', 'In place of a dataset: an upload, or a link such as "https://example.com/owners.csv".',
        editor='fileupload',
    )  # fmt: skip
    join_kind: JoinKind = setting(
        'left', 'Rows to keep',
        'A row with no match gets null in the added columns, such as "owner": null.',
        enumTitles=[
            'Only those that match', 'All of the first dataset', 'All of both',
            'Those that match, with no added columns', 'Those that do not match',
        ],
    )  # fmt: skip
    join_cardinality: Cardinality | None = setting(
        None, 'Can a key repeat?',
        'It is checked, so that a join cannot multiply rows unnoticed. If not given, it may repeat in the first only: '
        'for example, many orders have one customer.',
        enumTitles=['In neither dataset', 'In the first only', 'In the other only', 'In both'],
    )  # fmt: skip
    join_keys_as_text: bool = setting(False, 'Compare keys as text', 'For example, so that 7 matches "7".')
    join_suffix: str = setting(
        '_right',
        'Suffix for a column that both have',
        'For example, the other "url" becomes "url_right".',
    )
    filter_column: str | None = setting(None, 'Column to test', 'Such as "price". Null matches no comparison.')
    filter_comparison: Comparison = setting(
        'eq', 'Comparison', 'Numbers and dates compare by value, also in text such as "$1,299".',
        enumTitles=[
            'Is', 'Is not', 'Is above', 'Is at least', 'Is below', 'Is at most', 'Contains', 'Starts with', 'Ends with',
        ],
    )  # fmt: skip
    filter_value: Annotated[str | float, BeforeValidator(_as_a_filter_value)] | None = setting(
        None,
        'Value to compare with',
        'Text, a number, a date, or an age such as "7 days".',
        type=['string', 'number', 'boolean'],
    )
    columns_mode: Literal['keep', 'drop'] = setting(
        'keep', 'Keep or drop', 'For example, drop "html" to make rows smaller.',
        enumTitles=['Keep only these', 'Drop these'],
    )  # fmt: skip
    columns: Names = setting([], 'Columns', 'Such as "title", or "author.name" for a nested one.')
    group_by: Names = setting([], 'Columns that set the group', 'Such as "city". If empty, one row for all the rows.')
    calculation: Calculation = setting(
        'count', 'Calculation', 'Blanks are skipped: for example, the mean of 1, 2 and null is 1.5.',
        enumTitles=[
            'Count the rows', 'Count different values', 'Sum', 'Mean', 'Median', 'Lowest', 'Highest', 'The first value',
            'List the different values',
        ],
    )  # fmt: skip
    calculation_column: str | None = setting(
        None, 'Column to calculate on', 'Such as "price". Counting rows takes none.'
    )
    result_column: str | None = setting(
        None, 'Result column', 'Such as "total". If empty, a name like "price_sum", or "count".'
    )
    pipeline: Any = setting(
        None, 'Pipeline',
        'Steps to run before duplicates are removed, such as {"operations": [{"type": "trim", "column": "name"}]}.',
        type=['object', 'string'], editor='json',
    )  # fmt: skip
    pipeline_url: str | None = setting(
        None, 'Link to a pipeline', 'In place of the above, such as "https://example.com/clean.json".'
    )

    @property
    def notation(self) -> Notation:
        return Notation(self.decimal_mark, self.date_order)
