"""Lines of decimal numbers to integers and floats, exactly.

Floats follow Lemire, "Number Parsing at a Gigabyte per Second" (2021). The kernel takes only what
it is sure of. It stops at any other line, which the caller reads with Python or refuses.
In the small kernels, ``at`` is an address in the text.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from ..jit import kernel
from .words import high_product, word_at

#: Slots of fields that are passed over: any text, or any that is not a number.
SKIPPED, WORDS = -1, -2
#: The flags of ``parse_lines``.
NAMED, RAGGED, MISSING, STRICT_IDS, DOUBTED_COMMENTS, WEIGHT_ATTRIBUTE = 1, 2, 4, 8, 16, 32

_U = np.uint64
_I: Any = np.int64
_TAB, _LF, _CR, _SPACE, _QUOTE, _APOSTROPHE, _BACKSLASH, _OPEN, _CLOSE = b"\t\n\r \"'\\{}"
_PLUS, _MINUS, _POINT, _COMMA, _ZERO, _E, _A, _Z, _HASH, _BANG, _QUERY, _SLASH = b"+-.,0eAZ#!?/"
# The first byte, in UTF-8, of the typographic minus.
_MINUS_SIGN_START = 0xE2
# Beyond these powers of ten, any 19 digits give zero or infinity.
_LEAST, _MOST = -342, 308
_TENS = 10 ** np.arange(9, dtype=np.uint64)
_INF, _NAN, _SIGN = _U(0x7FF << 52), _U(0xFFF << 51), _U(1 << 63)
# The bits of no float that the kernel makes.
_UNSURE = _U(2**64 - 1)
_NO_VALUE = _U(int.from_bytes(b"#N/A", "little"))
_BYTE_ORDER_MARK, _NO_BREAK_SPACE = _U(0xBFBBEF), _U(0xA0C2)
_NA, _ONE = _U(int.from_bytes(b"NA", "little")), _U(0x3FF << 52)
_WEIGHT_KEY = tuple(_U(int.from_bytes(word, "little")) for word in (b"{'weight", b"ight': "))
# Or-ing with this turns three letters to lower case.
_LOWER = _U(0x202020)
_NAN_TEXT, _INF_TEXT = (_U(int.from_bytes(word, "little")) for word in (b"nan", b"inf"))


def _power_of_five(q: int) -> tuple[int, int]:
    """The leading 128 bits of 5**q, rounded as the method needs."""
    power = 5 ** abs(q)
    if q < 0:
        bits = power.bit_length()
        power = (1 << (bits + 127 if q >= -27 else 2 * bits + 128)) // power + 1
    return divmod((power << 128) >> power.bit_length(), 1 << 64)


_FIVES = np.array([_power_of_five(q) for q in range(_LEAST, _MOST + 1)], np.uint64).ravel()


@kernel
def _byte(at: int) -> int:
    return _I(word_at(at) & _U(255))


@kernel
def _digits(at: int, value: np.uint64) -> tuple[int, np.uint64]:
    """Append a run of digits to ``value``, which wraps past 19 of them."""
    while True:
        word = word_at(at) ^ _U(0x3030303030303030)
        # Digits are now 0 to 9. This sets the top bit of each byte that is larger.
        others = ((word + _U(0x7676767676767676)) | word) & _U(0x8080808080808080)
        count = _I(trailing_zeros(others)) >> 3
        if count == 0:
            return at, value
        word <<= _U(64 - 8 * count)
        # Each product joins neighbours: digits into pairs, pairs into fours, and those into one.
        word = (word * _U(2561)) >> _U(8) & _U(0x00FF00FF00FF00FF)
        word = (word * _U(6553601)) >> _U(16) & _U(0x0000FFFF0000FFFF)
        value = value * _TENS[_U(count)] + ((word * _U(42949672960001)) >> _U(32))
        if count < 8:
            return at + count, value
        at += 8


@kernel
def _short_digits(at: int) -> tuple[int, np.uint64]:
    """The same where there is often one digit: a branch lets the processor run ahead."""
    digit = _U(_byte(at) - _ZERO)
    if digit < _U(10) and _U(_byte(at + 1) - _ZERO) >= _U(10):
        return at + 1, digit
    return _digits(at, _U(0))


@kernel
def _leading_digits(at: int, end: int) -> tuple[np.uint64, int, bool]:
    """The first 19 significant digits, how many follow them, and whether those are all zero."""
    value, dropped, exact = _U(0), 0, True
    for place in range(at, end):
        digit = _byte(place) - _ZERO
        if digit < 0:  # the point
            continue
        if value < _U(10**18):
            value = value * _U(10) + _U(digit)
        else:
            dropped += 1
            exact &= digit == 0
    return value, dropped, exact


@kernel
def _nearest(w: np.uint64, q: int) -> np.uint64:
    """The bits of the float nearest to w·10^q, unless it is subnormal or overflows.

    The symbols and the constants are Lemire's. 217706 / 2¹⁶ is log₂ 10.
    """
    if w == 0:
        return _U(0)
    if q < _LEAST or q > _MOST:
        return _UNSURE
    zeros = leading_zeros(w)
    w <<= zeros
    row = _U(2 * (q - _LEAST))
    high, low = high_product(w, _FIVES[row]), w * _FIVES[row]
    if high & _U(511) == _U(511):
        more = high_product(w, _FIVES[row + _U(1)])
        low += more
        high += _U(low < more)
    top = high >> _U(63)
    mantissa = high >> (top + _U(9))
    power = ((217706 * q) >> 16) + 1086 + _I(top) - _I(zeros)
    if power <= 0 or power >= 2046:
        return _UNSURE
    tie = low <= _U(1) and -4 <= q <= 23 and mantissa << (top + _U(9)) == high
    if tie and mantissa & _U(3) == _U(1):
        mantissa -= _U(1)
    # The leading bit, and any carry from rounding, add themselves to the exponent.
    return (_U(power - 1) << _U(52)) + ((mantissa + _U(1)) >> _U(1))


@kernel
def _number(at: int, integer: bool, point: int) -> tuple[int, np.uint64]:
    """Where a number ends (0 if unsure), and its bits as an int64 or a float64."""
    first = _byte(at)
    negative = first == _MINUS
    at += negative | (first == _PLUS)
    sign = _U(negative) << _U(63)
    end, w = _short_digits(at)
    count, q = end - at, 0
    if _byte(end) == point:
        fraction = end + 1
        end, w = _digits(fraction, w)
        q = fraction - end
        count -= q
    if count == 0:
        name = (word_at(at) | _LOWER) & _U(0xFFFFFF)
        if integer or end != at or (name != _NAN_TEXT and name != _INF_TEXT):
            return 0, w
        return at + 3, sign | (_NAN if name == _NAN_TEXT else _INF)
    exact = True
    if count > 19:
        w, dropped, exact = _leading_digits(at, end)
        q += dropped
    if _byte(end) | 33 == _E:  # e, E, d or D
        mark = _byte(end + 1)
        start = end + 1 + ((mark == _MINUS) | (mark == _PLUS))
        end, exponent = _short_digits(start)
        if end == start or end - start > 8:
            return 0, w
        q += -_I(exponent) if mark == _MINUS else _I(exponent)
    if integer:  # It may be written as 1.0 or 1e5.
        while q < 0 and w != 0 and w % _U(10) == 0:
            w, q = w // _U(10), q + 1
        while q > 0 and _U(0) < w < _U(10**17):
            w, q = w * _U(10), q - 1
        if not exact or w >= _SIGN or (q != 0 and w != 0):
            return 0, w
        return end, _U(0) - w if negative else w
    bits = _nearest(w, q)
    # Dropped digits do not matter if the numbers on both sides of them round alike.
    if bits == _UNSURE or (not exact and bits != _nearest(w + _U(1), q)):
        return 0, w
    return end, bits | sign


@kernel
def _skip_blanks(at: int, separator: int) -> int:
    while (_byte(at) == _SPACE or _byte(at) == _TAB) and _byte(at) != separator:
        at += 1
    return at


@kernel
def _ends_line(at: int) -> bool:
    return _byte(at) == _LF or _byte(at) == _CR


@kernel
def _next_line(at: int) -> int:
    while not _ends_line(at):
        # Leap over eight bytes if none is a control character up to 13.
        word = word_at(at)
        low = (word - _U(0x0E0E0E0E0E0E0E0E)) & ~word & _U(0x8080808080808080)
        at += max(1, _I(trailing_zeros(low)) >> 3)
    return at + 1


@kernel
def _is_cell_error(at: int) -> bool:
    """Whether this is no comment, but a spreadsheet's #N/A, #DIV/0!, #NAME? or the like."""
    if word_at(at) & _U(0xFFFFFFFF) == _NO_VALUE:
        return True
    end = at + 1
    while _A <= _byte(end) <= _Z or _byte(end) in (_SLASH, _ZERO):
        end += 1
    return _byte(at) == _HASH and end > at + 1 and (_byte(end) == _BANG or _byte(end) == _QUERY)


@kernel
def _is_blank_or_comment(at: int, comments: tuple[int, int]) -> bool:
    marked = _byte(at) == comments[0] or _byte(at) == comments[1]
    return _ends_line(at) or (marked and not _is_cell_error(at))


@kernel
def _text_field(at: int, separator: int) -> tuple[int, int, int]:
    """Where a field's text starts and stops, and where the field ends (0 if unsure)."""
    quoted = _byte(at) == _QUOTE
    first = last = at + quoted
    mark = _QUOTE if quoted else separator
    while not _ends_line(last) and _byte(last) != mark:
        if mark < 0 and (_byte(last) == _SPACE or _byte(last) == _TAB):
            break
        last += 1
    # A dictionary may have separators inside.
    if _byte(at) == _OPEN and _byte(at + 1) == _APOSTROPHE:
        return first, last, 0
    if quoted:
        escaped = _byte(last - 1) == _BACKSLASH  # R puts a backslash before a quote inside quotes.
        return first, last, 0 if _ends_line(last) or escaped else last + 1
    while last > first and (_byte(last - 1) == _SPACE or _byte(last - 1) == _TAB):
        last -= 1
    return first, last, last


@kernel
def _is_bare(first: int, last: int) -> bool:
    """Whether there is text, with nothing around it that the caller would trim."""
    if last == first or _byte(first) <= _SPACE or _byte(last - 1) <= _SPACE:
        return False
    start, end = word_at(first), word_at(max(first, last - 2))
    spaced = start & _U(0xFFFF) == _NO_BREAK_SPACE or end & _U(0xFFFF) == _NO_BREAK_SPACE
    return not spaced and start & _U(0xFFFFFF) != _BYTE_ORDER_MARK


@kernel
def _is_integer_id(at: int, end: int) -> bool:
    """Whether an integer is spelled as no name would be. 007, +1 and 2E3 are not."""
    at += _byte(at) == _MINUS
    digits, _ = _digits(at, _U(0))
    if digits == at or (_byte(at) == _ZERO and digits > at + 1):
        return False
    stop = _digits(digits + 1, _U(0))[0] if _byte(digits) == _POINT else digits
    if stop == end:
        return True
    return (
        digits == at + 1
        and stop != digits + 1
        and _byte(stop) | 32 == _E
        and _byte(stop + 1) == _PLUS
    )


@kernel
def _is_nan_or_inf(at: int) -> bool:
    name = (word_at(at) | _LOWER) & _U(0xFFFFFF)
    return name in (_NAN_TEXT, _INF_TEXT)


@kernel
def _other_integer(at: int, flags: int) -> tuple[int, np.uint64]:
    """As ``_number``, for an integer that is more than a few digits, or stands in quotes."""
    quoted = _byte(at) == _QUOTE
    end, bits = _number(at + quoted, True, _POINT)
    if end == 0 or (quoted and _byte(end) != _QUOTE):
        return 0, bits
    if flags & STRICT_IDS and not _is_integer_id(at + quoted, end):
        return 0, bits
    return end + quoted, bits


@kernel
def _other_value(at: int, separator: int, point: int, flags: int) -> tuple[int, np.uint64]:
    """As ``_number``, for one in quotes, a missing one, or NetworkX's ``{'weight': 2.5}``."""
    if _byte(at) == _QUOTE:
        end, bits = _number(at + 1, False, point)
        return end + 1 if end != 0 and _byte(end) == _QUOTE else 0, bits
    if flags & MISSING:
        if _byte(at) == separator or _ends_line(at):
            return at, _NAN
        if word_at(at) & _U(0xFFFF) == _NA:
            return at + 2, _NAN
    if flags & WEIGHT_ATTRIBUTE and _byte(at) == _OPEN:
        if _byte(at + 1) == _CLOSE:
            return at + 2, _ONE
        if word_at(at) == _WEIGHT_KEY[0] and word_at(at + 4) << _U(8) == _WEIGHT_KEY[1] << _U(8):
            end, bits = _number(at + 11, False, _POINT)
            if end != 0 and _byte(end) == _CLOSE:
                return end + 1, bits
    return 0, _U(0)


@kernel
def _has_only_separators(at: int, separator: int) -> bool:
    while _byte(at) == separator or _byte(at) == _SPACE or _byte(at) == _TAB:
        at += 1
    return _ends_line(at)


@kernel
def count_lines(
    text: np.ndarray, separator: int, comments: tuple[int, int], skip_empty: bool
) -> int:
    """How many lines are neither blank nor comments. The text ends with a line break.

    With ``skip_empty``, a line of nothing but separators is blank.
    """
    at, count = _I(text.ctypes.data), 0
    end = at + len(text)
    while at < end:
        at += 3 * (word_at(at) & _U(0xFFFFFF) == _BYTE_ORDER_MARK)  # Joined files have more.
        empty = skip_empty and _has_only_separators(at, separator)
        count += not (empty or _is_blank_or_comment(_skip_blanks(at, separator), comments))
        at = _next_line(at)
    return count


@kernel
def parse_lines(
    text: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
    filled: int,
    slots: np.ndarray,
    bounds: np.ndarray,
    separator: int,
    comments: tuple[int, int],
    point: int,
    flags: int,
) -> tuple[int, int]:
    """Read the lines of ``text[start:stop]`` into the rows of ``out``, from row ``filled`` on.

    The text ends with a line break. A line's field f goes to column k = ``slots[f]``, or is passed
    over if that is negative; so are any further fields, if ``RAGGED``. Column k is an integer from
    ``bounds[k, 0]`` to ``bounds[k, 1]``, stored less ``bounds[k, 2]``; or if ``NAMED`` a name,
    stored as its offset · 2³² + its length. Columns past ``bounds`` are floats, stored as their
    bits. Fields are parted by the byte ``separator``, or by blanks if that is -1. With
    ``DOUBTED_COMMENTS`` it stops at a comment. ``io.text.table.Table`` explains the other flags.

    Gives the offset of the first line not read, and the rows now filled.
    """
    base = _I(text.ctypes.data)
    at, end = base + start, base + stop
    fields, integers = len(slots), len(bounds)
    names = integers if flags & NAMED else 0
    bare_point = -1 if point == separator else point  # Such numbers stand in quotes.
    while at < end and filled < len(out):
        line = at
        at = _skip_blanks(at, separator)
        if _is_blank_or_comment(at, comments):
            if flags & DOUBTED_COMMENTS and not _ends_line(at):
                return line - base, filled
            at = _next_line(at)
            continue
        if _byte(at) == separator and _has_only_separators(at, separator):
            return line - base, filled
        for field in range(fields):
            slot = slots[field]
            if slot >= integers:
                after, bits = _number(at, False, bare_point)
                if after == 0:
                    after, bits = _other_value(at, separator, point, flags)
                value = _I(bits)
            elif slot >= names:
                after, bits = _digits(at, _U(0))
                # Most are a few plain digits. In ASCII, blanks and line breaks precede the comma.
                short = 0 < after - at < 19 and (_byte(at) != _ZERO or after - at == 1)
                if not (short and (_byte(after) <= _COMMA or _byte(after) == separator)):
                    after, bits = _other_integer(at, flags)
                value = _I(bits)
                if value < bounds[_U(slot), 0] or value > bounds[_U(slot), 1]:
                    return line - base, filled
                value -= bounds[_U(slot), 2]
            else:
                first, last, after = _text_field(at, separator)
                if slot >= 0 and not _is_bare(first, last):
                    return line - base, filled
                # What may be a number, even with U+2212 for a minus, is left to the caller.
                if slot == WORDS and (
                    _byte(first) < _A or _byte(first) == _MINUS_SIGN_START or _is_nan_or_inf(first)
                ):
                    return line - base, filled
                value = (first - base) << 32 | (last - first)
            if after == 0:
                return line - base, filled
            if slot >= 0:
                out[_U(filled), _U(slot)] = value
            at = _skip_blanks(after, separator)
            if _ends_line(at):
                if field < fields - 1:
                    return line - base, filled
                continue
            if _byte(at) == separator:
                at = _skip_blanks(at + 1, separator)
            elif separator >= 0 or at == after:
                return line - base, filled
            if field == fields - 1 and not flags & RAGGED and not _ends_line(at):
                return line - base, filled
        at = _next_line(at)
        filled += 1
    return at - base, filled
