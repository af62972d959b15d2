"""Follows kept rows through a post function, so that a memory learns only of those that come out of it."""

from dataset_merge.memory.store import STORED_IDENTITY_BYTES


class Following:
    """For one unit of calls. A row's identities are packed end to end, as the memory stores them."""

    def __init__(self) -> None:
        self._kept: dict[bytes, bytes] = {}
        self._rows_in = self._rows_out = self._recognised = 0

    def went_in(self, identities: list[bytes]) -> None:
        self._rows_in += len(identities)
        self._kept |= {packed[:STORED_IDENTITY_BYTES]: packed for packed in identities}
        self._kept |= {packed[-STORED_IDENTITY_BYTES:]: packed for packed in identities}

    def came_out(self, identities: list[bytes]) -> list[bytes]:
        """What to remember when each of these rows is delivered, or nothing if the function made its key up."""
        kept = self._kept
        known = [
            kept.get(packed[:STORED_IDENTITY_BYTES]) or kept.get(packed[-STORED_IDENTITY_BYTES:], b'')
            for packed in identities
        ]
        self._rows_out += len(known)
        self._recognised += sum(map(bool, known))
        return known

    @property
    def lost_track(self) -> bool:
        return self._rows_in > 0 and self._rows_out > 0 and not self._recognised

    def all_unless_some_were_left_out(self) -> bytes:
        """When the function hides the keys, only the number of rows can say that each came through."""
        return b''.join(dict.fromkeys(self._kept.values())) if self._rows_out >= self._rows_in else b''
