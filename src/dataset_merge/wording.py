"""Parts of messages: counts, lists, and the name that a user probably meant."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

_SIMILAR_ENOUGH = 0.8
_LONG_NAME = 8


def counted(count: int, noun: str) -> str:
    return f'{count:,} {noun}{"" if count == 1 else "s"}'


def listed(names: Sequence[str], at_most: int = 5) -> str:
    more = len(names) - at_most
    return ', '.join(f'"{name}"' for name in names[:at_most]) + (f' and {more:,} more' if more > 0 else '')


def nearly_spelt(name: str, known: Iterable[str]) -> str | None:
    """The known name that differs from this one by little more than a slip of the finger."""
    by_letters = {letters_of(candidate): candidate for candidate in known if not _in_one_series(name, candidate)}
    wanted = letters_of(name)
    swapped = [wanted[:at] + wanted[at + 1] + wanted[at] + wanted[at + 2 :] for at in range(len(wanted) - 1)]
    for spelling in [wanted, *swapped]:
        if spelling in by_letters:
            return by_letters[spelling]
    # Long names that share a stem, such as "companyName" and "companySize", are alike without being slips.
    cutoff = _SIMILAR_ENOUGH if len(wanted) < _LONG_NAME else 1 - 1.6 / len(wanted)
    close = difflib.get_close_matches(wanted, by_letters, n=1, cutoff=cutoff)
    return by_letters[close[0]] if close else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to add to a message, with its leading space, or nothing."""
    suggestion = nearly_spelt(name, known)
    return f' Did you mean "{suggestion}"?' if suggestion else ''


@lru_cache(maxsize=4096)
def letters_of(name: str) -> str:
    """A name without its letter case, spaces and signs, so that "First Name" is the same as "first_name"."""
    return re.sub(r'[\W_]', '', name).casefold() or name


def _in_one_series(one: str, other: str) -> bool:
    """Whether the names differ only in digits. "phone" and "phone2" are two columns, and not a typing error."""
    return re.sub(r'\d', '', one) == re.sub(r'\d', '', other)
