"""Finds every email address and phone number of a row, by the names of its columns or else by their values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from dataset_merge.rows.contacts import is_email
from dataset_merge.rows.spelling import spell
from dataset_merge.wording import letters_of

_PHONE_DIGITS = range(7, 21)
_PHONE_DIGITS_COMPARED = 8
_VALUE_LENGTH_MAX = 320
_is_someone_elses = re.compile(r'owner|assistant|manager|sender|assigned|createdby|modifiedby|refer|fax').search
_is_the_firms = re.compile(r'company|organi[sz]ation|corporate|account').search
_is_the_persons = re.compile(
    r'(?:e?mails?|address(?:es)?|person(?:al)?|contact|lead|customer|user|member|subscriber|candidate|work|business'
    r'|professional|home|private|direct|primary|secondary|tertiary|main|other|alt(?:ernat(?:e|ive))?|additional'
    r'|verified|public|value|[\W\d_])+'
).fullmatch
_names_a_phone = re.compile(r'phone|telef|mobile|whatsapp|^tel$|^cell$').search
_looks_like_a_phone = re.compile(
    r"'?(?:\+\d[\d ().-]{7,19}|\(?\d{3}\)?[ ./-]+\d{3}[ .-]\d{4}|0\d{1,4}(?: \d{2,6}){1,4})"
).fullmatch
_is_a_date = re.compile(r'\d{4}-\d\d-\d\d').match
_is_a_shared_mailbox = re.compile(
    r'(?:[^<]*<|\s*)(?:mailto:)?(?:info|contact|hello|sales|office|admin|support|team|mail|[ei]nquir(?:y|ies)|service'
    r'|help|marketing|billing|account(?:s|ing)|reception|hr|jobs|careers|press|(?:no|do-?not)-?reply|bookings?'
    r'|reservations?|orders?|shop|store|events|media|finance|invoices?|legal|privacy|(?:web|post)master|front-?desk'
    r'|customer-?(?:service|care)|kontakt|contacto|general|hi|manage(?:r|ment)|recruit(?:ing|ment)|partners)'
    r'(?:[\d._+-][^@]*)?@',
    re.IGNORECASE,
).match
_is_an_email = re.compile(
    r'(?i)(?!\s*(?:no-?email|none|test|unknown|n/?a|email_not_unlocked|example|(?:your)?(?:name|email)|user)@)'
    r'[^@*]+@[^@*]+\.'
).match


@dataclass
class Reachable:
    """How one row's person or place can be reached."""

    own_emails: list[str] = field(default_factory=list)
    unexplained_emails: list[str] = field(default_factory=list)
    """They are in a column whose name does not say that they are this person's."""
    shared_emails: list[str] = field(default_factory=list)
    words: set[str] = field(default_factory=set)
    """Each address and number as one word, the shared ones too."""


@lru_cache(1000)
def _kind_of(column: str) -> str:
    name = letters_of(column)
    if _is_someone_elses(name):
        return 'another'
    if 'mail' in name:
        if _is_the_firms(name):
            return 'shared email'
        return 'email' if _is_the_persons(name) else 'unexplained email'
    return 'phone' if _names_a_phone(name) else ''


def is_a_phone_column(column: str) -> bool:
    return _kind_of(column) == 'phone'


def note_contacts(column: str, values: list[Any], rows: dict[int, Reachable]) -> set[str]:
    """Adds what the column holds to each row's contacts. Gives the kinds that it found."""
    kind = _kind_of(column)
    found = set[str]()
    if kind == 'another':
        return found
    for at, value in enumerate(values):
        for text in [value] if type(value) is str else _texts_in(value, goes_deep=bool(kind)):
            if len(text) > _VALUE_LENGTH_MAX:
                continue
            if '@' in text:
                for email in filter(
                    _is_an_email, re.split(r'[;,]\s*(?=\S+@)', text) if text.count('@') > 1 else [text]
                ):
                    if kind or is_email(email.strip()):
                        _note_email(rows.setdefault(at, Reachable()), email, kind)
                        found.add('email')
            elif kind == 'phone' or _looks_like_a_phone(text):
                for digits in (re.sub(r'\D', '', each) for each in re.split(r'[;,]', text) if not _is_a_date(each)):
                    if len(digits) in _PHONE_DIGITS:  # the last digits are the same with any prefix
                        rows.setdefault(at, Reachable()).words.add(f'n{digits[-_PHONE_DIGITS_COMPARED:]}')
                        found.add('phone')
    return found


def _note_email(row: Reachable, email: str, kind: str) -> None:
    row.words.add(letters_of(email))
    if kind == 'shared email' or _is_a_shared_mailbox(email):
        row.shared_emails.append(email)
    elif kind == 'email':
        row.own_emails.append(email)
    else:
        row.unexplained_emails.append(email)


def _texts_in(value: Any, *, goes_deep: bool) -> Iterator[str]:
    if type(value) is list or (goes_deep and type(value) is dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(part, goes_deep=goes_deep)
    elif type(value) is str or (goes_deep and type(value) is int):
        yield spell(value)
