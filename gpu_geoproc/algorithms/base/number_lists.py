"""A parser for typed lists of numbers, which refuses those that could be read in two ways."""

from __future__ import annotations

import math
import re

from ...runtime.errors import InputError

_ONE_NUMBER = re.compile(r"[+-]?(\d+,\d+|\d{1,3}(,\d{3})+(\.\d+)?)")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
# Nobody pads a decimal to 1.500, but those who separate with semicolons write thousands that way.
_POINTED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d\d0")
# Nobody lists 000 or 05, so these digits belong to the number before them.
_LEADING_ZERO = re.compile(r"\d[,\s]0\d")


def _may_be_one_number(typed: str) -> bool:
    """Return whether a lone pair, such as 1,5 or 1,500, reads as one number. 100,200 does not."""
    if not (pair := re.fullmatch(r"[+-]?(\d+),(\d+)", typed.strip())):
        return False
    first, second = pair.groups()
    return not second.endswith("0") or (len(first) == 1 and len(second) == 3)


def parse_numbers(
    typed: str, title: str, advice: str = "", *, is_no_decimal: bool = False
) -> list[float]:
    """Parse numbers that are separated by commas, semicolons or spaces.

    Beside semicolons, a comma is a decimal mark. `is_no_decimal` says that a lone 1,5 can only be
    two numbers. An error names the parameter by its `title`, and `advice` ends the one for text
    that is no number.
    """
    words = [word.strip(",") for word in re.split(r"[\s;]+", typed) if word.strip(",")]
    with_commas = [word for word in words if "," in word]
    if ";" in typed:
        is_ambiguous = bool(with_commas) and all(map(_THOUSANDS.fullmatch, with_commas))
        is_ambiguous |= any(re.search(r"\d\s0\d", item) for item in typed.split(";"))
        is_ambiguous |= any(map(_POINTED_THOUSANDS.fullmatch, words))
        words = [word.replace(",", ".") for word in words]
    else:
        may_be_numbers = bool(with_commas) and all(map(_ONE_NUMBER.fullmatch, with_commas))
        is_ambiguous = (may_be_numbers and len(words) > 1) or bool(_LEADING_ZERO.search(typed))
        is_ambiguous |= not is_no_decimal and _may_be_one_number(typed)
        words = [piece for word in words for piece in word.split(",") if piece]
    if is_ambiguous:
        raise InputError(
            f"'{title}' is '{typed}', which is ambiguous: a comma, point or space may separate "
            "numbers, or mark decimals or thousands. Write numbers such as 1.5, 500, 1000."
        )
    try:
        numbers = [float(word.replace("\u2212", "-")) for word in words]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise InputError(
            f"'{title}' is '{typed}'. Give numbers such as 1, 2.5, 10. {advice}".strip()
        )
    return numbers
