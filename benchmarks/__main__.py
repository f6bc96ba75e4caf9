"""Times the tools beside their peers: python -m benchmarks [CASE ...]."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from osgeo import gdal
from qgis.core import Qgis, QgsApplication


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="such as B1, I for all IDW cases, or x10")
    parser.add_argument(
        "--backend", choices=["cpu", "numpy", "gpu"], help="default: the GPU if one works"
    )
    parser.add_argument("--no-peers", action="store_true", help="time only this plugin")
    parser.add_argument("--data", type=Path, default=Path("bench-data"), help="keeps the inputs")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as profile:
        application = QgsApplication([], False, profile)
        application.initQgis()
        run_cases(arguments)
        application.exitQgis()


def run_cases(arguments):
    from processing.core.Processing import Processing

    from gpu_geoproc.plugin import Plugin
    from gpu_geoproc.runtime.gpu.probe import probe_gpu

    from .cases import CASES, TARGETS, USUAL
    from .harness import HEADER, Bench

    Processing.initialize()
    plugin = Plugin()
    plugin.initProcessing()
    backend = arguments.backend or ("gpu" if probe_gpu().usable else "cpu")
    card = probe_gpu().description if backend == "gpu" else "no GPU used"
    print(
        f"QGIS {Qgis.version()}, GDAL {gdal.__version__}, {os.cpu_count()} {platform.machine()} "
        f"cores, {card}\n"
    )
    print(HEADER, flush=True)
    bench = Bench(arguments.data.resolve(), backend)
    for name, case in CASES.items():
        groups = {name[0], "usual"} if name in USUAL else {"x10"}
        if {name, *groups} & set(arguments.cases or ["usual"]):
            bench.with_peers = name in USUAL and not arguments.no_peers
            targets = iter(TARGETS[backend].get(name, ()))
            for row in case(bench):
                print(row.line(name, next(targets, "")), flush=True)
    plugin.unload()


main()
