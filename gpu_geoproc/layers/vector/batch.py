"""Consecutive features of a layer, as columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from .carried import Carried, join_carried
from .columns import join_columns


@dataclass(frozen=True)
class Batch:
    """Consecutive features of a layer, as arrays with one row for each."""

    ids: Array
    geometries: Wkb
    """The features' WKB. A `VectorInput` gives it normalised, and ready to compute on."""
    columns: list[Array]
    """The values of the fields that the tool uses."""
    settings: dict[str, Array] = field(default_factory=dict)
    """The values of data-defined parameters."""
    carried: list[Carried] = field(default_factory=list)
    """The fields that the tool only passes on to an output."""
    originals: Wkb | None = None
    """The geometries as the layer has them, if normalising changed any."""
    is_invalid: Array | None = None
    """A mask of the invalid geometries. Joining batches or replacing geometries drops it."""

    @property
    def as_stored(self) -> Wkb:
        """The geometries as the layer has them, arcs and all, for an output that repeats them."""
        return self.geometries if self.originals is None else self.originals

    def with_geometries(self, geometries: Wkb) -> Batch:
        return Batch(self.ids, geometries, self.columns, self.settings, self.carried)

    def without_geometries(self) -> Batch:
        return self.with_geometries(Wkb.absent(len(self)))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array | slice) -> Batch:
        return Batch(
            self.ids[rows],
            self.geometries[rows],
            [column[rows] for column in self.columns],
            {name: values[rows] for name, values in self.settings.items()},
            [part[rows] for part in self.carried],
            None if self.originals is None else self.originals[rows],
            None if self.is_invalid is None else self.is_invalid[rows],
        )

    @classmethod
    def join(cls, parts: Sequence[Batch]) -> Batch:
        has_changed = any(part.originals is not None for part in parts)
        return cls(
            join_columns([part.ids for part in parts]),
            Wkb.join([part.geometries for part in parts]),
            [
                join_columns(column)
                for column in zip(*(part.columns for part in parts), strict=True)
            ],
            {
                name: join_columns([part.settings[name] for part in parts])
                for name in parts[0].settings
            },
            join_carried([part.carried for part in parts]),
            Wkb.join([part.as_stored for part in parts]) if has_changed else None,
        )
