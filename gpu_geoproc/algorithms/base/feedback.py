"""QGIS's log, progress bar and Cancel button, as a job's monitor."""

from __future__ import annotations

import threading

from qgis.core import QgsApplication, QgsProcessingFeedback

from ...runtime.progress import Monitor


class Feedback(Monitor):
    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self._feedback = feedback
        self._is_on_console = QgsApplication.platform() == "qgis_process"
        self._warnings: set[str] = set()

    def info(self, message: str) -> None:
        self._feedback.pushInfo(message)

    def warn(self, message: str) -> None:
        if message not in self._warnings:  # One layer may be read as two inputs.
            self._warnings.add(message)
            self._feedback.pushWarning(message)

    def progress(self, fraction: float) -> None:
        self._feedback.setProgress(100 * fraction)

    def cancelled(self) -> bool:
        # qgis_process gets Ctrl-C as an event, and itself looks for one only when progress moves.
        if self._is_on_console and threading.current_thread() is threading.main_thread():
            QgsApplication.processEvents()
        return bool(self._feedback.isCanceled())
