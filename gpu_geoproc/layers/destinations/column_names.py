"""Names for the columns that a format adds to a layer's own."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, count


def free_name(name: str, taken: Iterable[str]) -> str:
    """Return the first of name, name_1, name_2 and so on that is not taken, ignoring case."""
    known = {other.lower() for other in taken}
    names = chain([name], (f"{name}_{number}" for number in count(1)))
    return next(name for name in names if name.lower() not in known)
