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
    QgsMapLayer,
)
from qgis.PyQt.QtCore import QCoreApplication, QThread

from ...runtime.errors import InputError

_Requests = SimpleQueue[Callable[[], None]]


def lasting_crs(definition: str) -> QgsCoordinateReferenceSystem:
    """Make a CRS from a code or "WKT:...", on a thread that lives as long as QGIS does."""
    return unexpired_crs(lambda: _made_on_lasting_thread(definition))


def unexpired_crs(make: Callable[[], QgsCoordinateReferenceSystem]) -> QgsCoordinateReferenceSystem:
    """Make a CRS, and make it again if the cache gave one that has expired."""
    if _has_expired(crs := make()):
        _clear_caches()
        crs = make()
    return crs


def keep_cached(crs: QgsCoordinateReferenceSystem) -> None:
    """Put a CRS in QGIS's cache from a thread that lasts.

    Call this before QGIS makes the CRS again from its name, as it does for a temporary layer.
    """
    if crs.isValid():
        lasting_crs(crs.authid() or f"WKT:{crs.toWkt(Qgis.CrsWktVariant.Preferred)}")


def repair(layer: QgsMapLayer) -> None:
    """Give a layer its CRS back if that expired with the thread of a model or another tool."""
    if not _has_expired(crs := layer.crs()):
        return
    _clear_caches()
    if crs.authid():
        renewed = lasting_crs(crs.authid())
        renewed.setCoordinateEpoch(crs.coordinateEpoch())
        layer.setCrs(renewed)
    elif _has_expired(layer.dataProvider().crs()):
        reopen: Callable[[str, str, str], QgsMapLayer] = type(layer)
        layer.setCrs(reopen(layer.source(), "", layer.providerType()).crs())


def private_copy(crs: QgsCoordinateReferenceSystem, owner: str) -> QgsCoordinateReferenceSystem:
    """Return the CRS with a definition of its own, which is in no cache and so cannot expire."""
    copy = QgsCoordinateReferenceSystem(crs)
    epoch = crs.coordinateEpoch()
    if _has_expired(crs):
        copy = lasting_crs(crs.authid())
    if crs.isValid():
        copy.setCoordinateEpoch(-1)  # A change of epoch is the one thing that makes QGIS copy it.
        copy.setCoordinateEpoch(epoch)
    if _has_expired(copy) or copy.isValid() != crs.isValid():
        raise InputError(f"{owner} has a CRS that QGIS has forgotten. Set it again.")
    return copy


def discard_if_expired(transform: QgsCoordinateTransform) -> bool:
    """Clear QGIS's caches if a transform's CRS has expired, and return whether one had.

    The transform may then have returned its input, and must be made again. A cached transform
    brings its own CRSs, which may have expired although ours cannot.
    """
    if any(map(_has_expired, (transform.sourceCrs(), transform.destinationCrs()))):
        _clear_caches()
        return True
    return False


def _has_expired(crs: QgsCoordinateReferenceSystem) -> bool:
    # QGIS derives the celestial body's name and the WKT from the definition at each call, so an
    # expired CRS has neither. The name is quicker to get, but a local CRS never has one.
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
    _crs_thread_queue().put(lambda: made.set_result(QgsCoordinateReferenceSystem(definition)))
    return made.result()


@cache
def _crs_thread_queue() -> _Requests:
    """Start a thread that never ends, and return the queue of calls that it makes."""
    orders = _Requests()

    def serve() -> None:
        while True:
            orders.get()()

    Thread(target=serve, name="gpu_geoproc-crs", daemon=True).start()
    return orders
