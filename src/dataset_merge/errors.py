"""The named ways in which a run can fail."""

from enum import StrEnum, auto


class Code(StrEnum):
    @staticmethod
    def _generate_next_value_(name: str, *_: object) -> str:
        return name

    INVALID_INPUT = auto()
    SOURCE_NOT_FOUND = auto()
    PERMISSION_DENIED = auto()
    SOURCE_GAP = auto()
    SOURCE_ERROR = auto()
    FIELD_NOT_FOUND = auto()
    DATA_ERROR = auto()
    RESOURCE_LIMIT = auto()
    TRANSFORM_ERROR = auto()
    TRANSFORM_UNKNOWN = auto()
    WRITE_REJECTED = auto()
    WRITE_UNKNOWN = auto()
    STATE_MISMATCH = auto()
    STATE_CORRUPT = auto()
    PRICING_ERROR = auto()
    FEE_LIMIT = auto()
    CHARGE_REJECTED = auto()
    CHARGE_UNKNOWN = auto()
    INTERNAL_ERROR = auto()


class RunError(Exception):
    """Ends the run. The message names the cause and the fix, and quotes no row value."""

    def __init__(self, code: Code, message: str, *, may_pass: bool = False) -> None:
        super().__init__(message)
        self.may_pass = may_pass
        """Whether trying again can help. `Door.advice_on` says how, as only the platform can resurrect a run."""
        self.code = code
        self.message = message


class BadValueError(Exception):
    """A value cannot be used. The message gives the reason, completes "the value ...", and never quotes the value."""
