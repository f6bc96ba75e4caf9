"""Writes a layer again with more fields."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsField

from ...compute._arrays import Array
from .batch import Batch
from .columns import unique_fields
from .destination import Destination
from .source import VectorInput


def write_extended(
    destination: Destination,
    source: VectorInput,
    batch: Batch,
    added: Sequence[tuple[QgsField, Array]],
) -> list[str]:
    """Write a layer's features with added columns, and return the names that those took.

    `batch` must carry the source's fields.
    """
    fields = unique_fields(*source.fields, *(field for field, _ in added))
    with destination.open(source.schema_with(fields), len(batch)) as write:
        write(batch.as_stored, [*batch.carried, *(column for _, column in added)])
    return list(fields.names()[len(source.fields) :])
