"""Moving entries between vectors, or whole rows between contiguous arrays."""

import numpy as np

from ..jit import kernel
from ..team import launch, strip_count, strip_range
from ..views import frozen

Array = np.ndarray


def move(
    source: Array, origins: Array | None, out: Array, places: Array | None, add: bool = False
) -> Array:
    """``out[places] = source[origins]``, or with ``add``, ``+=``. None stands for every row."""
    given = origins if places is None else places
    assert given is not None
    if out.size and len(given):
        origins, places = (frozen(given[:0] if at is None else at) for at in (origins, places))
        width = out.size // len(out)
        count = 1 if add else strip_count(len(given) * width)  # Sums may meet in one place.
        flat = frozen(source.reshape(-1))
        launch(_move, count, count, flat, origins, out.reshape(-1), places, width, add)
    return out


def take(source: Array, origins: Array) -> Array:
    """``source[origins]``."""
    return move(source, origins, np.empty((len(origins), *source.shape[1:]), source.dtype), None)


@kernel
def _move(
    strip: int, count: int,
    source: Array, origins: Array, out: Array, places: Array, width: int, add: bool,
) -> None:  # fmt: skip
    first, last = strip_range(strip, count, max(len(origins), len(places)))
    for k in range(np.uint64(first), np.uint64(last)):
        i = np.uint64(origins[k]) if len(origins) else k
        j = np.uint64(places[k]) if len(places) else k
        if width == 1:
            out[j] = out[j] + source[i] if add else source[i]
        else:
            i, j = i * np.uint64(width), j * np.uint64(width)
            for c in range(np.uint64(width)):
                out[j + c] = out[j + c] + source[i + c] if add else source[i + c]
