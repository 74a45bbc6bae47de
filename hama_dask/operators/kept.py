"""What a program leaves for its next run."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Kept:
    """It may be lost between runs, so a program must be able to make all of it again."""

    #: For each of our parts, arrays that depend on the matrix's pattern more than on its values.
    #: A matrix with new values inherits them. Each part may lose its own, whatever the others do.
    hints: list[dict[str, Any]] = field(default_factory=list)
    #: Operators and other objects, by any key. Either all peers still have theirs, or none has.
    built: dict[Any, Any] = field(default_factory=dict)
