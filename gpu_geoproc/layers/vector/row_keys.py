"""What tells an input's rows apart, and whether its field `fid` can be an output's key."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from qgis.core import Qgis, QgsFeatureRequest, QgsProcessingFeatureSource

from ...compute._arrays import Array
from ...runtime.job import Job
from ..origin import VectorOrigin
from .batch import Batch
from .carried import as_values
from .columns import INTEGER, LONG, join_columns, nulls

_NO_ID = np.iinfo(np.int64).min

ReadFids = Callable[[], Iterator[Batch]]
"""A function that yields every row of the input, with only the column `fid`."""


class RowKeys:
    """The keys of one vector input. It reads them only when they are needed."""

    def __init__(self, source: QgsProcessingFeatureSource, origin: VectorOrigin, job: Job) -> None:
        self._source = source
        self._origin = origin
        self._job = job
        self._fields = source.fields()
        self._has_own_fid = origin.key is not None and origin.key.lower() == "fid"
        self._known_fids: tuple[Array, bool] | None = None

    def ids_in(self, other: RowKeys) -> Callable[[Array], Array] | None:
        """Return a function from this input's feature ids to the other's, if both are one layer."""
        if not self._origin.identity.matches(other._origin.identity):
            return None
        if not (names := self._origin.identity.key_fields):
            return lambda ids: ids
        # A database's provider numbers the rows as each layer happens to meet them.
        theirs = {key: number for number, key in other._keys(names)}
        known = {number: theirs.get(key, _NO_ID) for number, key in self._keys(names)}
        return lambda ids: np.array([known.get(own, _NO_ID) for own in ids.tolist()], np.int64)

    def _keys(self, names: Sequence[str]) -> Iterator[tuple[int, object]]:
        """Yield each feature's id and the values of its key. An unsaved feature has only an id."""
        request = QgsFeatureRequest().setFlags(Qgis.FeatureRequestFlag.NoGeometry)
        request.setSubsetOfAttributes(names, self._fields)
        unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        for feature in self._source.getFeatures(request, unchecked):
            self._job.check_cancelled()
            number = feature.id()
            yield number, number if number < 0 else repr([feature[name] for name in names])

    def may_be_kept(self, repeats_rows: bool) -> bool | None:
        """Return the `Schema.keeps_keys` of an output that holds these rows, if they `are_fit`."""
        if self._fields.lookupField("fid") < 0 or not repeats_rows:
            return True
        return None if self._has_own_fid else False

    def are_fit(self, read: ReadFids) -> bool:
        """Return whether the values of the field `fid`, if there is one, can be keys."""
        index = self._fields.lookupField("fid")
        if index < 0 or (self._has_own_fid and self._origin.has_sound_keys):
            return True
        if self._fields[index].type() not in (INTEGER, LONG):
            return False
        keys, has_nulls = self._fids(read)
        is_complete = self._has_own_fid or not has_nulls
        return is_complete and keys.min(initial=0) >= 0 and len(np.unique(keys)) == len(keys)

    def completed(
        self, batches: Iterator[Batch], names: Sequence[str], read: ReadFids
    ) -> Iterator[Batch]:
        """Yield the batches with a `fid` for unsaved features, numbered after all the others.

        `names` are those of the batches' columns, and then of what they carry.
        """
        key = str(self._origin.key)
        if not (self._has_own_fid and key in self._origin.placeholders and key in names):
            yield from batches
            return
        last = int(self._fids(read)[0].max(initial=0))
        for batch in batches:
            columns = zip(names, as_values([*batch.columns, *batch.carried]), strict=True)
            for keys in (column for name, column in columns if name == key):
                unset = np.flatnonzero(nulls(keys))
                keys[unset] = list(range(last + 1, last + 1 + len(unset)))
            last += len(unset)
            yield batch

    def _fids(self, read: ReadFids) -> tuple[Array, bool]:
        """Return the values of the whole-number field `fid`, and whether any is NULL."""
        if self._known_fids is None:
            column = join_columns([np.zeros(0, np.int64), *(batch.columns[0] for batch in read())])
            is_null = nulls(column)
            self._known_fids = np.asarray(column[~is_null], np.int64), bool(is_null.any())
        return self._known_fids
