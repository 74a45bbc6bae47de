"""Arithmetic that serves both a recurrence's scalars and a pack's arrays of them."""

from typing import Any


def or_one(value: Any) -> Any:
    """1 in place of 0, for a divisor."""
    return value + (value == 0)
