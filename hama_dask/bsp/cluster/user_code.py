"""Sending a user's function to the workers, and whatever it raises back."""

import concurrent.futures
import io
import marshal
import pickle
from types import CodeType
from typing import Any

import cloudpickle

from ...errors import UnsupportedTypeError

# Dask's event loop takes these for signals of its own, as it does all that is not an Exception.
_SIGNALS = StopIteration, StopAsyncIteration, concurrent.futures.CancelledError


class _Pickler(cloudpickle.Pickler):
    """cloudpickle drops a function's file name, without which a traceback shows no source."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)


def pickled(step: Any) -> bytes:
    """Dask would unpickle the step on its scheduler, and bury the cause of a failure."""
    try:
        _Pickler(file := io.BytesIO()).dump(step)
    except Exception as error:
        raise UnsupportedTypeError(
            f"the step, or a value that it uses, cannot be sent to the workers: {error}"
        ) from error
    return file.getvalue()


class Carrier(Exception):
    """Holds an error that would end a worker, or that Dask would turn into a plain Exception."""

    def unpacked(self) -> BaseException:
        kind, arguments, attributes = pickle.loads(self.args[0])
        error = kind.__new__(kind)  # Its constructor may need any arguments.
        error.args = arguments
        vars(error).update(attributes, __notes__=getattr(self, "__notes__", []))
        return error.with_traceback(self.__traceback__)

    def __str__(self) -> str:
        return self.args[1]


def needs_carrier(error: BaseException) -> bool:
    if not isinstance(error, Exception) or isinstance(error, _SIGNALS):
        return True
    try:
        # This fails for a class from a notebook or a script. Dask pickles the causes too.
        pickle.loads(pickle.dumps((error, error.__cause__, error.__context__)))
    except Exception:
        return True
    return False


def carrier_of(error: BaseException) -> Carrier:
    try:
        contents = cloudpickle.dumps((type(error), error.args, vars(error)))
    except Exception:
        contents = cloudpickle.dumps((type(error), (str(error),), {}))
    carrier = Carrier(contents, f"{error!r:.200}")
    carrier.__notes__ = getattr(error, "__notes__", [])
    return carrier.with_traceback(error.__traceback__)
