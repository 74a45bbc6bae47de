"""Labels as text: for formats that hold only strings and integers, and for spreadsheets."""

import re

import numpy as np

# A spreadsheet runs a field that starts like this, but for the apostrophes.
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def as_text(labels: np.ndarray) -> np.ndarray:
    """Each label as a string. Dates are spelled as pandas does, with no more digits than needed."""
    if labels.dtype.kind == "M":
        exact = (unit for unit in ("D", "s") if (labels.astype(f"M8[{unit}]") == labels).all())
        spelled = np.datetime_as_string(labels, next(exact, None))  # type: ignore[arg-type]
        return np.array([date.replace("T", " ") for date in spelled.tolist()], object)
    return np.array(
        list(map(str, labels if labels.dtype.kind in "fm" else labels.tolist())), object
    )


def storable(labels: np.ndarray) -> np.ndarray:
    """Integers as they are, and any other labels as strings."""
    return labels if labels.dtype.kind in "iu" else as_text(labels)


def inert(name: str) -> str:
    """The name, after an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def restored(name: str) -> str:
    """The name that ``inert`` was given."""
    return name[1:] if name.startswith("'") and _FORMULA.match(name) else name
