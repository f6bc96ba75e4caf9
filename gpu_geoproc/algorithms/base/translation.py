"""The tools' names, parameters and help in QGIS's language, where a translation is installed."""

from __future__ import annotations

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QCoreApplication, QLocale, QTranslator

from ...runtime.version import HOME

CONTEXT = "gpu_geoproc"
FOLDER = HOME / "resources/i18n"
asked: dict[str, None] = {}
"""Every text that was looked up, in order. The template for translators is made from it."""


def tr(text: str) -> str:
    asked[text] = None
    return str(QCoreApplication.translate(CONTEXT, text))


def install() -> QTranslator:
    """Install the translator. Keep the result: Qt uninstalls it when it is garbage-collected."""
    translator = QTranslator()
    if translator.load(QLocale(QgsApplication.locale()), CONTEXT, "_", str(FOLDER)):
        QCoreApplication.installTranslator(translator)
    return translator
