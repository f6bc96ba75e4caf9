"""Round numbers at which a legend can break."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import pairwise

_MOST_STEPS = 10
# Float32 holds 0.3 as a little more, which should not cost a ramp another step.
_SLACK = 1e-4


def step_from(least: float) -> float:
    """Return the smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    exponent = math.floor(math.log10(least))
    steps = (float(f"{digit}e{exponent}") for digit in (1, 2, 5, 10))
    return next(step for step in steps if step >= least * (1 - _SLACK))


def even(low: float, high: float) -> list[float]:
    """Return evenly spaced round limits that span the two values."""
    step = step_from((high - low) / _MOST_STEPS)
    first, last = math.floor(low / step + _SLACK), math.ceil(high / step - _SLACK)
    return [float(number * Decimal(str(step))) for number in range(first, last + 1)]


def rounded(limits: Sequence[float], are_whole: bool = False) -> list[float]:
    """Move each of these rising limits to the roundest number near it, and the ends outwards.

    A limit moves by less than half the way to either neighbour, so classes keep their order and
    about their counts. Repeats are dropped, but a first one stays as a class for that value alone,
    such as 0, if the value is round.
    """
    if are_whole:
        limits = [math.floor(limit) for limit in limits]
    # Values that differ only in their last digits, such as equal distances, count as one.
    least_gap = 0 if are_whole else 1e-9 * max(abs(limits[0]), abs(limits[-1]))
    distinct = [limits[0], *(b for a, b in pairwise(limits) if b - a > least_gap)]
    gaps = [b - a for a, b in pairwise(distinct)] or [abs(limits[0]) / 10]
    if len(distinct) == 1 and (are_whole or _is_round(limits[0])) and limits[0] == limits[-1]:
        return [limits[0], limits[0]]
    inner = [
        _roundest(limit, 0.4 * min(sides), round)
        for limit, sides in zip(distinct[1:-1], pairwise(gaps), strict=True)
    ]
    if limits[0] == limits[1] and gaps[0] > 0 and (are_whole or _is_round(limits[0])):
        first = [limits[0], limits[0]]
    else:
        first = [_roundest(limits[0], gaps[0] / 2, math.floor)]
    return [*first, *inner, _roundest(limits[-1], gaps[-1] / 2, math.ceil)]


def text(value: float) -> str:
    return f"{value:,.12g}"


def _is_round(value: float) -> bool:
    return float(f"{value:.3g}") == value


def _roundest(value: float, most_shift: float, direction: Callable[[Decimal], int]) -> float:
    for step in _falling_steps(max(abs(value), most_shift)):
        # Dividing floats could round a last digit away, and leave the value outside the classes.
        moved = float(direction(Decimal(str(value)) / step) * step)
        if abs(moved - value) <= most_shift:
            return moved
    return value


def _falling_steps(size: float) -> Iterator[Decimal]:
    """Yield 10, 5, 1, 0.5 and so on, from above the size down to its twelfth digit."""
    top = math.ceil(math.log10(size)) if size else 0
    for exponent in range(top, top - 12, -1):
        yield from (Decimal(f"1e{exponent}"), Decimal(f"5e{exponent - 1}"))
