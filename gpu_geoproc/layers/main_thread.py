"""Lets a task ask something of the main thread, the only one that may look at layers."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from qgis.PyQt.QtCore import QCoreApplication, QObject, pyqtSignal, pyqtSlot

Answer = TypeVar("Answer")


class _Dispatcher(QObject):
    asked = pyqtSignal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self.moveToThread(QCoreApplication.instance().thread())
        self.asked.connect(self._answer)

    @pyqtSlot(object, object)  # type: ignore[untyped-decorator]
    def _answer(self, call: Callable[[], Any], future: Future[Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)


_dispatcher = cache(_Dispatcher)


def ask(call: Callable[[], Answer]) -> Future[Answer]:
    """The main thread makes the call when it next handles events, or at once if it is asking."""
    future: Future[Answer] = Future()
    _dispatcher().asked.emit(call, future)
    return future
