"""Harwell-Boeing files, as far as SciPy reads them: real or integer, unsymmetric, assembled."""

import io

import scipy.io

from ...blocks.budget import allowance, require
from ..eager import checked_whole
from ..file import File, Location
from ..stored import Stored


def read(where: Location) -> Stored:
    file = File(where)
    need = file.size * (12 if where.compression else 3)
    require(need, allowance(), f"{where.name}, which is read whole,")
    with file.open() as stream:
        try:
            matrix = scipy.io.hb_read(io.TextIOWrapper(stream, "latin-1"), spmatrix=False)
        except (ValueError, SyntaxError, NotImplementedError) as error:
            raise where.error(
                "of Harwell-Boeing and Rutherford-Boeing files, only real, unsymmetric ones with "
                f"no right-hand side are read; use Matrix Market instead. SciPy says: {error}"
            ) from error
    return Stored(checked_whole(where, matrix))
