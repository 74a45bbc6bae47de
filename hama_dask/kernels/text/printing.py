"""Integers and floats to lines of decimal numbers that read back exactly.

A float gets the fewest digits, by Giulietti, "The Schubfach way to render doubles" (2020).
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..jit import inlined_kernel, kernel
from ..views import frozen
from .words import SLACK, high_product, put_word

Array = np.ndarray

_U = np.uint64
_I: Any = np.int64
# The longest number is -1.2345678901234567e-308, and a separator follows it.
_WIDEST = 25
_MINUS, _PLUS, _POINT, _ZERO, _E, _LF = b"-+.0e\n"
# The powers of ten that bring any float to about 17 digits.
_LEAST, _MOST = -292, 324
_TENS = 10 ** np.arange(20, dtype=np.uint64)
_ZEROS, _HIDDEN = _U(0x3030303030303030), _U(1 << 52)
_NAN, _INF, _LEADING_ZEROS, _WHOLE = (
    _U(int.from_bytes(text, "little")) for text in (b"nan", b"inf", b"0.000000", b".0")
)


def _power_of_ten(k: int) -> tuple[int, int]:
    """The leading 128 bits of 10**k, rounded up."""
    above, below = 10 ** max(k, 0) << 1200, 10 ** max(-k, 0)
    below <<= (above // below).bit_length() - 128
    return divmod(-(-above // below), 1 << 64)


_POWERS = np.array([_power_of_ten(k) for k in range(_LEAST, _MOST + 1)], np.uint64).ravel()


def printed(
    words: Array,
    width: int,
    first: int,
    integers: int,
    unsigned: bool,
    separator: str,
    marked: bool,
) -> memoryview:
    """Lines of ``width`` numbers, from field ``first`` of a line on.

    A line has ``integers`` 64-bit integers, and then float64s. If ``marked``, whole floats end in
    ".0", from which readers guess their type.
    """
    bits = frozen(words).reshape(-1).view(np.uint64)
    text = np.empty(len(bits) * _WIDEST + SLACK, np.uint8)
    return text[: _print(bits, width, first, integers, unsigned, ord(separator), marked, text)].data


@kernel
def _eight_digits(value: np.uint64) -> np.uint64:
    """A digit in each byte, the first one lowest."""
    upper = value // _U(10000)
    word = upper | (value - upper * _U(10000)) << _U(32)
    # The product and the shift divide each half by 100, and next each quarter by 10.
    upper = (word * _U(10486)) >> _U(20) & _U(0x0000007F0000007F)
    word = upper | (word - upper * _U(100)) << _U(16)
    upper = (word * _U(103)) >> _U(10) & _U(0x000F000F000F000F)
    return upper | (word - upper * _U(10)) << _U(8)


@kernel
def _put_integer(address: int, value: np.uint64) -> int:
    """Gives how many digits it wrote."""
    upper = value // _U(10**8)
    top = upper // _U(10**8)
    word = _eight_digits(top if top else upper if upper else value)
    zeros = min(_I(trailing_zeros(word)) >> 3, 7)
    put_word(address, (word | _ZEROS) >> _U(8 * zeros))
    count = 8 - zeros
    if top:
        put_word(address + count, _eight_digits(upper - top * _U(10**8)) | _ZEROS)
        count += 8
    if upper:
        put_word(address + count, _eight_digits(value - upper * _U(10**8)) | _ZEROS)
        count += 8
    return count


@kernel
def _scaled(value: np.uint64, k: int) -> np.uint64:
    """The top word of a product with the bits of 10**k, made odd if it is not exact."""
    row = _U(2 * (k - _LEAST))
    carried = high_product(value, _POWERS[row + _U(1)])
    middle = value * _POWERS[row] + carried
    return (high_product(value, _POWERS[row]) + _U(middle < carried)) | _U(middle > _U(1))


@kernel
def _shortest(c: np.uint64, q: int) -> tuple[np.uint64, int]:
    """The s and k for which s·10^k is the shortest decimal that rounds to c·2^q."""
    uneven = c == _HIDDEN and q > -1074  # The float below is nearer than the one above.
    # In fixed point, the three constants are log₁₀ 2, log₁₀ 4/3 and log₂ 10.
    k = (q * 1262611 - 524031 * uneven) >> 22
    shift, odd = _U(q + ((-k * 1741647) >> 19) + 1), c & _U(1)
    c <<= _U(2)
    lower = _scaled((c - _U(2) + _U(uneven)) << shift, -k) + odd
    exact = _scaled(c << shift, -k)
    upper = _scaled((c + _U(2)) << shift, -k) - odd
    s = exact >> _U(2)
    tens = s // _U(10)
    down, up = lower <= tens * _U(40), (tens + _U(1)) * _U(40) <= upper
    if tens and down != up:
        return tens + _U(up), k + 1
    down, up = lower <= s << _U(2), (s + _U(1)) << _U(2) <= upper
    if down == up:
        up = (exact & _U(3)) + (s & _U(1)) > _U(2)
    return s + _U(up), k


@inlined_kernel
def _put_float(text: Array, at: int, bits: np.uint64, marked: bool) -> int:
    """Gives where the number ends."""
    base = _I(text.ctypes.data)
    power, c = _I(bits >> _U(52)) & 2047, bits & (_HIDDEN - _U(1))
    text[_U(at)] = _MINUS
    at += _I(bits >> _U(63)) if power < 2047 or c == 0 else 0
    if power == 2047:
        put_word(base + at, _NAN if c else _INF)
        return at + 3
    c, q = c | _HIDDEN if power else c, max(power, 1) - 1075
    if c == 0 or (q <= 0 and _I(trailing_zeros(c)) >= -q):  # a whole number
        at += _put_integer(base + at, c >> _U(-q) if c else c)
        put_word(base + at, _WHOLE)
        return at + 2 * marked
    s, k = _shortest(c, q)
    count = 16 + (s >= _TENS[16])
    while s < _TENS[_U(count - 1)]:
        count -= 1
    point = count + k  # how many digits stand before it
    if -4 < point <= 0:  # Smaller and very large numbers get an exponent, much as in Python.
        put_word(base + at, _LEADING_ZEROS)
        end = at + 2 - point + _put_integer(base + at + 2 - point, s)
    else:
        end, leading = at + 1 + _put_integer(base + at + 1, s), point if 0 < point < 16 else 1
        for place in range(at, at + leading):
            text[_U(place)] = text[_U(place + 1)]
        text[_U(at + leading)] = _POINT
    while text[_U(end - 1)] == _ZERO:
        end -= 1
    end -= text[_U(end - 1)] == _POINT
    if -4 < point < 16:
        return end
    text[_U(end)], text[_U(end + 1)] = _E, _MINUS if point < 1 else _PLUS
    return end + 2 + _put_integer(base + end + 2, _U(abs(point - 1)))


@kernel
def _print(
    words: Array, width: int, field: int, integers: int, unsigned: bool, separator: int,
    marked: bool, text: Array,
) -> int:  # fmt: skip
    base, at = _I(text.ctypes.data), 0
    for bits in words:
        if field < integers:
            negative = not unsigned and _I(bits) < 0
            text[_U(at)] = _MINUS
            at += negative
            at += _put_integer(base + at, _U(0) - bits if negative else bits)
        else:
            at = _put_float(text, at, bits, marked)
        field = field + 1 if field + 1 < width else 0
        text[_U(at)] = separator if field else _LF
        at += 1
    return at
