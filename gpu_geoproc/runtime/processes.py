"""Runs another program, such as a compiler or pip, so that it can be followed and cancelled."""

from __future__ import annotations

import os
import signal
import subprocess  # nosec B404
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

_POLL_SECONDS = 0.05
_LINES_OF_AN_ERROR = 6


def run(
    command: Sequence[str],
    check: Callable[[], None],
    on_line: Callable[[str], None] = lambda line: None,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    """Run a program to its end, and pass each line that it prints to `on_line`.

    `check` is called often, and may raise to kill the program. If the program fails, OSError is
    raised with the end of what it printed.
    """
    printed: list[str] = []
    lines: SimpleQueue[str] = SimpleQueue()
    process = subprocess.Popen(  # nosec B603
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=cwd,
        env=env,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )

    def read() -> None:
        for line in process.stdout or ():
            lines.put(line)

    with process, ThreadPoolExecutor(1, "gpu_geoproc-output") as pool:
        reading = pool.submit(read)
        try:
            while not reading.done() or not lines.empty():
                check()
                with suppress(Empty):
                    printed.append(lines.get(timeout=_POLL_SECONDS).rstrip())
                    on_line(printed[-1])
        except BaseException:
            _kill_with_children(process)
            raise
    if process.returncode:
        last = " ".join(" ".join(printed[-_LINES_OF_AN_ERROR:]).split()) or "no message"
        raise OSError(f"{Path(command[0]).name} ended with status {process.returncode}: {last}")


def _kill_with_children(process: subprocess.Popen[str]) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            program = str(Path(os.environ["SYSTEMROOT"], "System32/taskkill.exe"))
            subprocess.run(  # nosec B603
                [program, "/F", "/T", "/PID", str(process.pid)],
                capture_output=True,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
