"""The kinds of input, and how an input describes itself to the Console form and to the input reference."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

READ_DATASET: dict[str, Any] = {'resourceType': 'dataset', 'resourcePermissions': ['READ']}
WRITE_DATASET: dict[str, Any] = {**READ_DATASET, 'resourcePermissions': ['READ', 'WRITE'], 'editor': 'textfield'}
UNCHANGED = 'async (items, { Apify }) => {\n    return items;\n}'

_COMMENT = re.compile(r'/\*.*?\*/|//[^\n]*', re.DOTALL)
_ROWS = r'(?P<rows>[\w$]+)'
_OTHER_PARAMETER = r'(?:(?:\.\.\.)?[\w$]+|\{[\w$\s,:.]*\})'  # with no default value, as that could run code
_PARAMETERS = rf'\(\s*{_ROWS}\s*(?:,\s*{_OTHER_PARAMETER}\s*)*,?\s*\)'
_SAME_ROWS = r'(?:(?P=rows)|\(\s*(?P=rows)\s*\))'
_BODY = rf'\{{\s*return\b[ \t]*{_SAME_ROWS}\s*;?\s*\}}'  # after a line break, "return" gives nothing
_ONLY_RETURN_THEIR_ROWS = [
    rf'(?P<bracket>\(\s*)?(?:async\b\s*)?{function}\s*(?(bracket)\))\s*;?'
    for function in (
        rf'{_PARAMETERS}\s*=>\s*(?:{_SAME_ROWS}|{_BODY})',
        rf'{_ROWS}\s*=>\s*(?:{_SAME_ROWS}|{_BODY})',
        rf'function\b\s*[\w$]*\s*{_PARAMETERS}\s*{_BODY}',
    )
]


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, defer_build=True)

    def problems(self) -> Iterator[tuple[str, str]]:
        """What is wrong between inputs that are each valid, as (input, sentence)."""
        yield from ()

    def warnings(self) -> Iterator[str]:
        """About inputs that were given, and will do nothing."""
        yield from ()


def setting(
    default: Any,
    title: str,
    description: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    **form: Any,
) -> Any:
    """`form` goes into the input schema as it is. A `prefill` there stands in for the schema's `default`, which the
    platform would add to every API call."""
    return Field(default, title=title, description=description, ge=minimum, le=maximum, json_schema_extra=form)


def _without_blanks(value: Any) -> Any:
    """The form's list editor leaves empty entries behind."""
    return [entry for entry in value if entry not in (None, '')] if isinstance(value, list) else value


Names = Annotated[list[str], BeforeValidator(_without_blanks)]


def _unless_it_does_nothing(source: str | None) -> str | None:
    """Every input saved from the original's form holds two such functions, and they must not cost a Node process."""
    code = _COMMENT.sub(lambda comment: '\n' if '\n' in comment[0] else ' ', source or '').strip()
    does_nothing = not code or any(re.fullmatch(pattern, code) for pattern in _ONLY_RETURN_THEIR_ROWS)
    return None if does_nothing else source


FunctionSource = Annotated[str | None, AfterValidator(_unless_it_does_nothing)]


def as_a_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value
