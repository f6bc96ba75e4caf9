"""Lets a task run a call on the main thread, the only one that may look at layers."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from qgis.PyQt.QtCore import QCoreApplication, QObject, pyqtSignal, pyqtSlot

Answer = TypeVar("Answer")


class _Dispatcher(QObject):
    """An object on the main thread, to which Qt queues the signals that other threads emit."""

    asked = pyqtSignal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self.moveToThread(QCoreApplication.instance().thread())
        self.asked.connect(self._answer)

    @pyqtSlot(object, object)
    def _answer(self, call: Callable[[], Any], future: Future[Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)


_dispatcher = cache(_Dispatcher)


def ask(call: Callable[[], Answer]) -> Future[Answer]:
    """Have the main thread make a call when it next handles events.

    The call is made at once if this is the main thread.
    """
    future: Future[Answer] = Future()
    _dispatcher().asked.emit(call, future)
    return future
