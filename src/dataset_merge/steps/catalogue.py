"""Every operation, by family."""

from typing import get_args

from dataset_merge.steps import checks, formulas, grouping, joining, parsing, rows, shapes, text
from dataset_merge.steps.operation import Operation

FAMILIES: dict[str, list[type[Operation]]] = {
    'Text': [
        text.Trim, text.Lowercase, text.Uppercase, text.CollapseWhitespace, text.StripHtml, text.Replace, text.Extract,
        text.Split,
    ],
    'Blanks': [text.NullIf, text.FillNull],
    'Parse': [
        parsing.Cast, parsing.ParseNumber, parsing.ParseDate, parsing.JsonParse, parsing.NormalizeUrl,
        parsing.NormalizePhone,
    ],
    'Check': [
        checks.Require, checks.ValidateEmail, checks.ValidateUrl, checks.ValidateRegex, checks.ValidateRange,
        checks.ValidateEnum,
    ],
    'Shape': [shapes.Rename, shapes.Select, shapes.Drop, shapes.Flatten, formulas.Compute],
    'Rows': [
        rows.DeduplicateRows, formulas.Filter, formulas.Where, rows.Limit, rows.DropNulls, rows.Explode, rows.Sort,
        rows.Union, joining.Join, grouping.GroupBy,
    ],
}  # fmt: skip


def type_name(model: type[Operation]) -> str:
    return str(get_args(model.__annotations__['type'])[0])


OPERATIONS = {type_name(model): model for family in FAMILIES.values() for model in family}
