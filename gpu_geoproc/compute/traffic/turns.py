"""The links that a vehicle may take after each link."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, offsets_of, owners_of, ranges

_MOST_LISTED = 16


@dataclass(frozen=True)
class Turns:
    """Link i leads to the counts[i] entries of `links` from starts[i]."""

    links: Array
    starts: Array
    counts: Array
    are_back: Array
    """Where a link leads only back the way that it came."""

    @classmethod
    def of(cls, tails: Array, seconds: Array, heads: Array, second_lasts: Array) -> Turns:
        """Take each link's first two and last two vertices.

        A hub of n roads has n squared turns. So its exits are listed twice over, by their second
        vertex, and each link takes the run that starts after its own ways back.
        """
        size = np.int64(max(tails.max(), seconds.max(), heads.max(), second_lasts.max())) + 1
        exits = np.argsort(tails * size + seconds, kind="stable")
        keys, back = (tails * size + seconds)[exits], heads * size + second_lasts
        degrees = np.bincount(tails, minlength=size)
        firsts = offsets_of(degrees)[:-1]
        after_back = np.searchsorted(keys, back, "right")
        onward = degrees[heads] - (after_back - np.searchsorted(keys, back))
        counts = np.where(onward > 0, onward, degrees[heads])
        twice = exits[ranges(firsts.repeat(2), degrees.repeat(2))]
        starts = firsts[heads] + after_back
        # At a usual junction a seed picks among the exits in the order of their numbers.
        few = np.flatnonzero(counts <= _MOST_LISTED)
        listed = twice[ranges(starts[few], counts[few])]
        listed = np.sort(owners_of(counts[few]) * len(tails) + listed) % len(tails)
        starts += len(listed)
        starts[few] = offsets_of(counts[few])[:-1]
        links = listed if len(few) == len(counts) else np.append(listed, twice)
        return cls(links, starts, counts, (onward == 0) & (counts > 0))

    def totals(self, values: Array) -> Array:
        """For each link, sum the values of the links that lead to it."""
        size = len(self.links) + 1
        changes = np.bincount(self.starts, values, size)
        changes -= np.bincount(self.starts + self.counts, values, size)
        return np.bincount(self.links, np.cumsum(changes)[:-1], len(values))
