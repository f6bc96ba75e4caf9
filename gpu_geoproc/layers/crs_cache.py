"""Keeps CRSs usable after the threads that ran our tools have ended.

QGIS caches every CRS for all threads, but destroys its definition when the thread that made it
ends. If another thread has used it meanwhile, the empty shell stays in the cache and still calls
itself valid, and transforms with it return their input. A task's thread ends after 30 idle seconds.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue
from threading import Thread

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
)
from qgis.PyQt.QtCore import QCoreApplication, QThread

from ..runtime.errors import InputError

_Requests = SimpleQueue[Callable[[], None]]


def lasting_crs(definition: str) -> QgsCoordinateReferenceSystem:
    """Make a CRS from a code or "WKT:...", on a thread that lives as long as QGIS does."""
    crs = _made_on_lasting_thread(definition)
    if _has_expired(crs):
        _clear_caches()
        crs = _made_on_lasting_thread(definition)
    return crs


def revived(crs: QgsCoordinateReferenceSystem, owner: str) -> QgsCoordinateReferenceSystem:
    """Return the CRS, or a new one like it if another tool's thread took its definition away."""
    if not _has_expired(crs):
        return crs
    # QGIS keeps the code, and this form of WKT once it has been asked for.
    renewed = lasting_crs(crs.authid() or f"WKT:{crs.toWkt(Qgis.CrsWktVariant.Preferred)}")
    if not renewed.isValid():
        raise InputError(f"{owner} has a CRS that QGIS has forgotten. Set it again.")
    renewed.setCoordinateEpoch(crs.coordinateEpoch())
    return renewed


def working_transform(
    source: QgsCoordinateReferenceSystem,
    target: QgsCoordinateReferenceSystem,
    context: QgsCoordinateTransformContext,
) -> QgsCoordinateTransform | None:
    """Return a transform that moves points, or None if there can be none."""
    for _ in range(2):
        transform = QgsCoordinateTransform(source, target, context)
        # A cached transform brings its own CRSs, which may be older than the ones asked for.
        if not any(map(_has_expired, (transform.sourceCrs(), transform.destinationCrs()))):
            return transform if transform.isValid() else None
        _clear_caches()
    return None


def _has_expired(crs: QgsCoordinateReferenceSystem) -> bool:
    # QGIS works both of these out anew for each call. The first is quick, but a local CRS has none.
    if not crs.isValid() or crs.celestialBodyName():
        return False
    return not crs.toWkt(Qgis.CrsWktVariant.Wkt2_2019Simplified)


def _clear_caches() -> None:
    QgsCoordinateTransform.invalidateCache()
    QgsCoordinateReferenceSystem.invalidateCache()


def _made_on_lasting_thread(definition: str) -> QgsCoordinateReferenceSystem:
    if QThread.currentThread() == QCoreApplication.instance().thread():
        return QgsCoordinateReferenceSystem(definition)
    # The main thread cannot be asked, since it may be waiting for this one.
    made: Future[QgsCoordinateReferenceSystem] = Future()
    _keeper().put(lambda: made.set_result(QgsCoordinateReferenceSystem(definition)))
    return made.result()


@cache
def _keeper() -> _Requests:
    requests = _Requests()

    def serve() -> None:
        while True:
            requests.get()()

    Thread(target=serve, name="gpu_geoproc-crs", daemon=True).start()
    return requests
