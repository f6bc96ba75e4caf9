"""Refusals of a DEM whose heights may not be metres.

`setting` is the name by which the caller knows the Z factor.
"""

from __future__ import annotations

import math

from ....runtime.errors import InputError

_DEEPEST_SEA, _HIGHEST_PEAK = -11_100, 9000


def check_z_factor(given: float | None) -> None:
    if given is not None and not 0 < abs(given) < math.inf:
        raise InputError("The Z factor must not be 0. Leave it unset to use the DEM's own unit.")


def unknown_unit(noun: str, setting: str) -> InputError:
    return InputError(
        f"The {noun}'s CRS is not in metres, and it declares no known unit for its heights. "
        f"Set {setting} to 0.3048 if they are feet, or to 1 if they are metres."
    )


def require_earthly(lowest: float, highest: float, noun: str, setting: str) -> None:
    if lowest < _DEEPEST_SEA or highest > _HIGHEST_PEAK:
        raise InputError(
            f"The {noun} holds {highest if highest > _HIGHEST_PEAK else lowest:g}, which is no "
            f"height on Earth in metres. Set {setting} to the metres in its unit, such as 0.3048 "
            "for feet or 0.01 for centimetres. If the value means no data, declare it as that."
        )
