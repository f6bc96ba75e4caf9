"""Turns GDAL's failures into our errors, without changing how other plugins see them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from osgeo import gdal, ogr, osr

from ..runtime.errors import GeoprocError, InputError
from .destinations.write_errors import explained

# QGIS also asks a Shapefile for selected features that are not saved yet, whose ids are negative.
_UNSAVED = "read shape with feature id (-"


@contextmanager
def _with_exceptions() -> Iterator[None]:
    if not hasattr(gdal, "config_options"):
        raise GeoprocError(f"This needs GDAL 3.8 or later, not {gdal.__version__}. Update QGIS.")
    with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
        yield


@contextmanager
def raising(kind: type[GeoprocError], message: str) -> Iterator[None]:
    """Turn a failure of GDAL or the system into `kind`. `message` may hold {cause}."""
    with _with_exceptions():
        try:
            yield
        except (RuntimeError, OSError) as error:
            raise kind(message.replace("{cause}", str(error).strip().rstrip("."))) from error


@contextmanager
def gdal_warnings() -> Iterator[list[str]]:
    """Collect GDAL's warnings on this thread, and raise a failure that was only reported."""
    messages: dict[int, list[str]] = {gdal.CE_Warning: [], gdal.CE_Failure: []}
    gdal.PushErrorHandler(lambda kind, _, text: messages.get(kind, []).append(text))
    try:
        yield messages[gdal.CE_Warning]
    finally:
        gdal.PopErrorHandler()
    if failures := [text for text in messages[gdal.CE_Failure] if _UNSAVED not in text]:
        raise RuntimeError(failures[0])


def reading(path: str, check: str = "the file is whole") -> AbstractContextManager[None]:
    """Turn a failed read into an `InputError`. `check` completes the advice "Check that ..."."""
    return raising(InputError, f"Cannot read {path}: {{cause}}. Check that {check}.")


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Turn a failed write, by GDAL too, into an `OutputError` with advice."""
    with explained(path), _with_exceptions():
        yield


def close_written(dataset: gdal.Dataset) -> None:
    """Close a written dataset, without a double free if that fails.

    If closing fails, as on a full disk, GDAL 3.10 has freed the dataset and would free it again
    when Python does.
    """
    try:
        dataset.Close()
    except RuntimeError:
        if dataset.this is not None:
            dataset.thisown = False
            dataset.this = None
        raise
