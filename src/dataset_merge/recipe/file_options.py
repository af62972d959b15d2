"""The input `fileOptions`, which says how to read a file by its name."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from dataset_merge.formats.options import EVERY_FILE, FileOptions, FileSettings
from dataset_merge.recipe.form import Model, Names
from dataset_merge.sources.references import without_query

_LINES_MAX = 10_000


def _check_encoding(name: str) -> str:
    try:
        ''.encode(name)
    except (LookupError, ValueError):
        raise ValueError('should be the name of a text encoding, such as "cp1252" or "utf-16"') from None
    return name


def _check_separator(text: str) -> str:
    if text != '\t' and not (len(text) == 1 and '!' <= text <= '~' and text != '"'):
        raise ValueError('should be a tab, written "\\t", or one ASCII character such as ";", but no space or quote')
    return text


Encoding = Annotated[str, AfterValidator(_check_encoding)]
_Lines = Annotated[int, Field(ge=0, le=_LINES_MAX, strict=True)]


class OptionsOfAFile(Model):
    model_config = ConfigDict(extra='forbid')

    encoding: Encoding | None = None
    separator: Annotated[str, AfterValidator(_check_separator)] | None = None
    header_line: _Lines | None = None
    footer_lines: _Lines | None = None
    sheets: Names = []  # noqa: RUF012 - pydantic copies it
    rows_at: str | None = None
    short_rows: StrictBool | None = None

    @model_validator(mode='before')
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {option: value for option, value in given.items() if value not in (None, '')}

    def for_a_reader(self) -> FileOptions:
        return replace(FileOptions(**dict(self)), sheets=tuple(self.sheets) or None)


def _without_secrets_in_problems(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """A problem names its place, and here that can be a link with a secret in its query."""
    try:
        return validate(given)
    except ValidationError as error:
        problems: list[Any] = error.errors()
        for problem in problems:
            problem['loc'] = tuple(without_query(str(step)) for step in problem['loc'])
        raise ValidationError.from_exception_data(error.title, problems) from None


OptionsByFile = Annotated[dict[str, OptionsOfAFile], WrapValidator(_without_secrets_in_problems)]


def file_settings(by_file: dict[str, OptionsOfAFile], encoding: str | None, sheets: list[str]) -> FileSettings:
    """`encoding` and `sheets` are the inputs for all files, which "*" overrides."""
    by_name = {name: options.for_a_reader() for name, options in by_file.items()}
    general = FileOptions(encoding=encoding, sheets=tuple(sheets) or None)
    return FileSettings(by_name.pop(EVERY_FILE, FileOptions()).over(general), by_name)
