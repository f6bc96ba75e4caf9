"""The tools' names, parameters and help in QGIS's language, where a translation is installed."""

from __future__ import annotations

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QCoreApplication, QLocale, QTranslator

from ...runtime.version import HOME

CONTEXT = "gpu_geoproc"
FOLDER = HOME / "resources/i18n"
asked: dict[str, None] = {}
"""Every text that was looked up, in order: the list for translators."""


def tr(text: str) -> str:
    asked[text] = None
    return str(QCoreApplication.translate(CONTEXT, text))


def install() -> QTranslator:
    """It is removed when it is deleted."""
    translator = QTranslator()
    if translator.load(QLocale(QgsApplication.locale()), CONTEXT, "_", str(FOLDER)):
        QCoreApplication.installTranslator(translator)
    return translator
