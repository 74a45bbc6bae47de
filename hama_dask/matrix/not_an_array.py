"""What ``np.asarray`` finds in a sparse matrix: an object that refuses every use."""

from typing import Any, NoReturn

from ..errors import UnsupportedTypeError

_ADVICE = (
    "a sparse Matrix is not a NumPy array; use @ and its methods, .compute() for a SciPy array, "
    "or .to_dense()"
)


def refuse(*_: Any) -> NoReturn:
    raise UnsupportedTypeError(_ADVICE)


class NotAnArray:
    """Stands in for the matrix, which NumPy would treat as one scalar, with wrong results."""

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = refuse
    __truediv__ = __rtruediv__ = __neg__ = __abs__ = __bool__ = refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = refuse
    __float__ = __complex__ = __int__ = __reduce__ = refuse

    def __repr__(self) -> str:
        return f"<{_ADVICE}>"
