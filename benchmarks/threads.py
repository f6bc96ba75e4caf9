"""What all the CPU's cores gain over one thread."""

import os
from functools import partial
from unittest.mock import patch

from . import idw, viewshed
from .harness import Row


def scaling(bench):
    if bench.backend == "gpu":
        return
    for name, timed in (
        ("V2", lambda: viewshed.cumulative(bench, 1000)[0]),
        ("V4", lambda: next(viewshed.visibility_index(bench)).ours),
        ("I4-all", partial(idw.surface, bench, 2_000_000, 4096)),
    ):
        with patch.dict(os.environ, GPU_GEOPROC_THREADS="1"):
            alone = timed().seconds
        yield Row(f"{name} on {os.cpu_count()} cores", timed(), "one thread", alone)
