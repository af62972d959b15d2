"""Reads a column in one notation, which its own values settle. Where they do not, the run stops and names the input."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple

from dataset_merge.errors import Code, RunError
from dataset_merge.rows.column_meanings import read_column
from dataset_merge.rows.forms import Columnar, Form
from dataset_merge.rows.meanings import (
    A_COMMA,
    A_POINT,
    A_ZONE,
    AN_ORDER,
    Clue,
    Meaning,
    Notation,
    Placeholder,
    Sought,
    is_led_by_an_amount,
    read_value,
    style_of,
)
from dataset_merge.rows.values import NUMBERS
from dataset_merge.wording import listed

if TYPE_CHECKING:
    from dataset_merge.rows.amounts import Amounts

AT_ONCE_FROM_ROWS = 300
"""A shorter column is not worth making into an array."""


class _Question(NamedTuple):
    """Something about a column that one input states."""

    input_name: str
    answers: tuple[str, str]
    doubts: dict[str, str | None]
    """Each kind of text that needs the answer, with the answer that it takes if nothing shows one."""
    subject: str
    other_way: str = ''

    @property
    def fix(self) -> str:
        return f'Set "{self.input_name}" to "{self.answers[0]}" or "{self.answers[1]}".{self.other_way}'

    def shown_by(self, clues: set[Clue], *, only_firmly: bool = False) -> set[str]:
        shown = {clue.shows for clue in clues if not (only_firmly and clue.is_within_text)}
        return shown.intersection(self.answers)

    def doubts_among(self, clues: set[Clue]) -> list[str]:
        return sorted({clue.needs for clue in clues}.intersection(self.doubts), reverse=True)


_MARK = _Question('decimalMark', ('.', ','), {A_POINT: None, A_COMMA: '.'}, 'numbers')
_ORDER = _Question(
    'dateOrder', ('day-first', 'month-first'), {AN_ORDER: None}, 'dates', ' If the year is first, use "parse_date".'
)
_QUESTIONS = (_MARK, _ORDER)
"""They are in the order of the fields of `Notation`."""


class UnsettledError(RunError):
    """The rows so far leave a doubt. Whoever can look at the whole column catches this, and calls `settle`."""

    def __init__(self, reader: 'ColumnReader', question: _Question) -> None:
        message = f'"{reader.name}" holds {question.subject} that can be read in two ways. {question.fix}'
        super().__init__(Code.DATA_ERROR, message)
        self.reader = reader


class ColumnReader:
    def __init__(self, name: str, stated: Notation, sought: Sought, *, is_strict: bool = True) -> None:
        """One that is not strict raises nothing, and may guess. It is for gathering clues, and for outlines."""
        self.name = name
        self.sought = sought
        self.stated = stated
        self._is_strict = is_strict
        self._settled: Notation | None = None
        self._style = style_of(stated, stated, sought)
        self._doubts_of_constants: set[str] = set()
        self._clues_of_all: set[Clue] = set()
        self._computed_currencies: set[str] = set()
        self._has_fractions = False
        """Whether the whole column has a number with a fraction, in any notation."""
        self._lead_of_quantities = 0
        """How many more of the filled values are texts such as "$950/mo" than are not."""
        self.clues: set[Clue] = set()
        self.kinds: set[type] = set()
        """The types of the meanings that have been read so far."""
        self.advice: list[str] = []

    @property
    def currencies(self) -> set[str]:
        """Those of the numbers that have been read so far."""
        return {clue.currency for clue in self.clues if clue.currency} | self._computed_currencies

    def note_currencies(self, computed: Iterable[str]) -> None:
        self._computed_currencies.update(filter(None, computed))

    def read(self, values: list[Any]) -> list[Meaning]:
        kinds = set(map(type, values))
        if not kinds <= {int, float, bool, type(None)}:
            values = read_column(values, kinds, self._style, self.clues.add)
            kinds = set(map(type, values))
        self.kinds |= kinds
        if self._is_strict:
            self._check()
        return values

    def read_plainly(self, form: Form) -> 'Amounts | None':
        """The column as one array, if it is a table's and holds only numbers that mean what they plainly say."""
        numbers = (
            form.plain_numbers(self.name) if isinstance(form, Columnar) and len(form) >= AT_ONCE_FROM_ROWS else None
        )
        if numbers is None:
            return None
        plain = [None if isnan(amount) else amount for amount in numbers.amounts_of_examples]
        return numbers.amounts if self.read(numbers.examples) == plain else None

    def gather(self, values: list[Any]) -> None:
        for value, meaning in zip(values, self.read(values), strict=True):
            if meaning is not None and type(meaning) is not Placeholder:
                self._lead_of_quantities += 1 if type(meaning) is str and is_led_by_an_amount(value) else -1

    def read_constant(self, value: Any) -> Meaning:
        """The meaning of a value that the user compares the column with. Their "N/A" is text, not a placeholder."""
        clues: set[Clue] = set()
        meaning = read_value(value, style_of(self.stated, self.stated, self.sought), clues.add)
        if self._is_strict and _ORDER.doubts_among(clues) and not self.stated.date_order:
            raise self._error(
                'is compared with a date that can be read in two ways. Write it as "2026-03-04", or set "dateOrder".'
            )
        if not self.stated.decimal_mark:
            self._doubts_of_constants.update(_MARK.doubts_among(clues))
        return str(meaning) if type(meaning) is Placeholder else meaning

    def settle(self, by_source: Mapping[str, 'ColumnReader']) -> None:
        """Takes the readers that have gathered all of the column, and raises unless that gives it one notation.

        An amount inside a text counts only in a column of such texts. Among names or numbers it is a stray.
        """
        self._lead_of_quantities = sum(reader._lead_of_quantities for reader in by_source.values())
        self._has_fractions = any(float in reader.kinds for reader in by_source.values())
        clues_by_source = {label: self._without_strays(reader.clues) for label, reader in by_source.items()}
        answers: list[Any] = []
        for question, stated in zip(_QUESTIONS, self.stated, strict=True):
            if stated:
                self._refuse_to_contradict(question, stated, clues_by_source)
            answers.append(stated or self._answer(question, clues_by_source))
        self._settled = Notation(*answers)
        self._clues_of_all = set().union(*clues_by_source.values())
        self._style = style_of(self.stated, self._settled, self.sought)

    def _without_strays(self, clues: set[Clue]) -> set[Clue]:
        return {clue for clue in clues if self._lead_of_quantities > 0 or not clue.is_within_text}

    def _check(self) -> None:
        if self._settled:
            self.clues = self._without_strays(self.clues)
        if any(clue.needs == A_ZONE for clue in self.clues):
            raise self._error(
                'holds dates whose time zone has letters that can stand for several, such as IST. Put an offset '
                'such as +0530 in their place, with replace in "compute".'
            )
        if Sought.ONE_KIND in self.sought and datetime in self.kinds and self.kinds & NUMBERS:
            raise self._error(
                'holds both dates and numbers. Make them one kind, with "parse_date" or "null_if" in a pipeline.'
            )
        for number, question in enumerate(_QUESTIONS):
            stated = self.stated[number]
            doubts = question.doubts_among(self.clues)
            if self._settled:
                is_unanswered = doubts and not self._settled[number]  # the look at the column did not meet this value
                if is_unanswered and not self._is_read_as_usual(question, doubts[0]):
                    raise self._unsettled_by_its_values(question, doubts[0])
            elif stated:
                if doubts and question.shown_by(self.clues) - {stated}:
                    raise UnsettledError(self, question)
            elif doubts or len(question.shown_by(self.clues, only_firmly=True)) > 1:
                raise UnsettledError(self, question)
        if self._doubts_of_constants:
            self._check_the_constants()

    def _check_the_constants(self) -> None:
        """They were read with a point as the decimal mark, which the column must bear out."""
        if not self._settled:
            raise UnsettledError(self, _MARK)
        shown = _MARK.shown_by(self._clues_of_all)
        if ',' in shown or (A_POINT in self._doubts_of_constants and not (shown or self._has_fractions)):
            raise self._error(
                'is compared with a number that can be read in two ways. Write that without a mark between the '
                f'thousands, or say which mark is the decimal one. {_MARK.fix}'
            )

    def _is_read_as_usual(self, question: _Question, doubt: str) -> bool:
        usual = question.doubts[doubt]
        return bool(usual) and question.shown_by(self.clues | self._clues_of_all) <= {usual}

    def _refuse_to_contradict(self, question: _Question, stated: str, by_source: Mapping[str, set[Clue]]) -> None:
        for label, clues in by_source.items():
            shown = question.shown_by(clues)
            if question.doubts_among(clues) and shown and stated not in shown:
                raise self._error(
                    f'has {question.subject} in {label} that can be read only with "{shown.pop()}", but '
                    f'"{question.input_name}" is "{stated}". Change that, or convert this source in a run of its own.'
                )

    def _answer(self, question: _Question, by_source: Mapping[str, set[Clue]]) -> str | None:
        """Gives None if no value needs one or shows one."""
        label_by_what_it_shows = {
            frozenset(shown): label
            for label, clues in by_source.items()
            if (shown := question.shown_by(clues, only_firmly=True))
        }
        if len(label_by_what_it_shows) > 1:
            one, other, *_ = label_by_what_it_shows.values()
            raise self._error(
                f'has its {question.subject} written in one way in {one}, and in another in {other}. {question.fix} '
                'It then holds for those that can be read in two ways.'
            )
        shown_anywhere = question.shown_by(set().union(*by_source.values()))
        answer = None
        for label, clues in by_source.items():
            if not (doubts := question.doubts_among(clues)):
                continue
            usual = question.doubts[doubts[0]]
            own = question.shown_by(clues) or set(filter(None, [usual]))
            if len(own) != 1 or shown_anywhere - own:
                raise self._unsettled_by_its_values(question, doubts[0], f' of {label}')
            [answer] = own
            if answer != usual:
                self.advice.append(
                    f'"{self.name}" was read with "{answer}", as some of its {question.subject} show. Set '
                    f'"{question.input_name}" to "{answer}", so that this also holds on a day when none does.'
                )
        return answer or (next(iter(shown_anywhere)) if label_by_what_it_shows and len(shown_anywhere) == 1 else None)

    def _unsettled_by_its_values(self, question: _Question, example: str, source: str = '') -> RunError:
        return self._error(
            f'holds {question.subject} such as {example}, which can be read in two ways, and the other values{source} '
            f'do not show which. {question.fix}'
        )

    def _error(self, problem: str) -> RunError:
        return RunError(Code.DATA_ERROR, f'"{self.name}" {problem}')


def two_currencies(where: str, currencies: set[str], fix: str) -> RunError:
    return RunError(
        Code.DATA_ERROR, f'{where} has the currencies {listed(sorted(currencies))}, which are not converted. {fix}'
    )
