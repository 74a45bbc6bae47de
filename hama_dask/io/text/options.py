"""What a caller can say about a text file, so that nothing has to be guessed."""

import io
import re
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

import numpy as np

from ...errors import InputError
from ..file import File


@dataclass(frozen=True)
class TextOptions:
    """What the caller said about a text file. None leaves a matter to the file."""

    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    comment: str | None = None
    #: How many of the first lines to leave out, or which, from 0.
    skiprows: Any = None

    def __post_init__(self) -> None:
        allowed = {
            "sep": (r"whitespace|\\s\+|\\t|[\t !#-*,/:-@\[-`{-~]", "one mark, or 'whitespace'"),
            "decimal": (r"[.,]", "'.' or ','"),
            "comment": (
                r"[!#-*,/:-~]{0,2}",
                "up to two characters, each of which starts a comment",
            ),
        }
        for name, (pattern, meaning) in allowed.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and re.fullmatch(pattern, value)):
                raise InputError(f"{name} must be {meaning}, not {value!r}")
        if not isinstance(self.header, bool | np.bool_ | None):
            raise InputError(f"header must be True or False, not {self.header!r}")
        lines = 0 if self.skiprows is None else self.skiprows
        if not all(isinstance(k, int | np.integer) and k >= 0 for k in np.ravel(lines)):
            raise InputError(f"skiprows must be a count or line numbers, not {self.skiprows!r}")

    def skipped_offsets(self, file: File) -> set[int]:
        """Where the lines start that ``skiprows`` leaves out."""
        if self.skiprows is None:
            return set()
        listed = np.iterable(self.skiprows)
        count = max(self.skiprows, default=-1) + 1 if listed else self.skiprows
        with file.open() as stream:  # In Latin-1, each byte is one character.
            lengths = map(len, io.TextIOWrapper(stream, "latin-1", newline=""))
            starts = list(islice(accumulate(lengths, initial=0), count))
        return {starts[k] for k in self.skiprows if k < len(starts)} if listed else set(starts)
