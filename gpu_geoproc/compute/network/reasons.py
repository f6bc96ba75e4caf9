"""Says why an input or a pair has no route, in words for its row."""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from .parts import NetworkParts
from .places import NO_LOCATION, TOO_FAR, Places

_WORDS = (
    "input has no location",
    "input is too far from a road",
    "target has no location",
    "target is too far from a road",
    "no road joins them",
    "one-way roads allow no route",
    "no route within the maximum cost",
)
_LOST_INPUT, _FAR_INPUT, _LOST_TARGET, _FAR_TARGET, _APART, _ONE_WAY, _BEYOND = 1 << np.arange(7)
_TEXTS = np.array(
    [
        "; ".join(words for bit, words in enumerate(_WORDS) if mask >> bit & 1) or None
        for mask in range(1 << len(_WORDS))
    ],
    object,
)


class Reasons:
    """Explains missing routes. `own`, `nearest` and `limit` are those of the `RouteQuery`."""

    def __init__(
        self,
        parts: NetworkParts,
        inputs: Places,
        targets: Places,
        own: Array,
        nearest: int,
        limit: float | None,
    ) -> None:
        self._inputs, self._targets = (
            np.where(each.pieces < 0, each.pieces, parts.numbers[each.pieces.clip(0)])
            for each in (inputs, targets)
        )
        self._has_own = own >= 0
        self._nearest = nearest or len(targets)
        self._unreached = _ONE_WAY if limit is None else _BEYOND
        self._in_part = np.bincount(self._targets[self._targets >= 0], minlength=len(parts.lengths))
        self._of_targets = np.bitwise_or.reduce(_unjoined(self._targets, _LOST_TARGET, _FAR_TARGET))

    def of_inputs(self, rows: slice, reached: Array) -> Array:
        """Return why these inputs, which have so many routes to others, have no more, or None."""
        parts, has_own = self._inputs[rows], self._has_own[rows]
        together = self._in_part[parts.clip(0)]
        masks = np.where(together < self._in_part.sum(), _APART, 0) | self._of_targets
        masks |= np.where(reached < together - has_own, self._unreached, 0)
        masks[reached >= np.minimum(self._nearest, len(self._targets) - has_own)] = 0
        return _TEXTS[np.where(parts < 0, _unjoined(parts, _LOST_INPUT, _FAR_INPUT), masks)]

    def of_pairs(self, inputs: Array, targets: Array) -> Array:
        """Return why each of these pairs has no route."""
        starts, ends = self._inputs[inputs], self._targets[targets]
        masks = _unjoined(starts, _LOST_INPUT, _FAR_INPUT) | _unjoined(
            ends, _LOST_TARGET, _FAR_TARGET
        )
        return _TEXTS[np.where(masks > 0, masks, np.where(starts == ends, self._unreached, _APART))]


def _unjoined(parts: Array, lost: int, far: int) -> Array:
    return np.select([parts == NO_LOCATION, parts == TOO_FAR], [lost, far], 0)
