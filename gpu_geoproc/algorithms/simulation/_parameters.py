"""The parameter that the simulations share."""

from __future__ import annotations

from qgis.core import QgsProcessingParameterDateTime
from qgis.PyQt.QtCore import QDateTime, Qt

from ..base import parameters as p
from ..base.run import Run


def start() -> p.Parameter:
    parameter = QgsProcessingParameterDateTime("START", "Date and time of the start", optional=True)
    help_text = "It only dates the animation, which by default starts on 1 January 2000."
    return p.advanced(p.described(parameter, help_text))


def start_of(run: Run) -> QDateTime:
    """Return the start time, as UTC.

    The temporal controller shows UTC, so the clock's reading is kept and its time zone is not.
    """
    given = run.moment("START") if run.is_set("START") else None
    text = given.toString("yyyy-MM-ddTHH:mm:ss") if given else "2000-01-01T00:00:00"
    return QDateTime.fromString(f"{text}Z", Qt.DateFormat.ISODate)
