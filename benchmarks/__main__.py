"""Times the tools beside their peers: python -m benchmarks [CASE ...]."""

import argparse
import tempfile
from pathlib import Path

from osgeo import gdal
from qgis.core import Qgis, QgsApplication

from . import records, report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="such as B1, I for all IDW cases, or x10")
    parser.add_argument(
        "--backend", choices=["cpu", "numpy", "gpu"], help="default: the GPU if one works"
    )
    parser.add_argument(
        "--no-peers", action="store_true", help="time only this plugin, and record nothing"
    )
    parser.add_argument("--no-record", action="store_true", help="only print the rows")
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

    from .cases import CASES, USUAL
    from .harness import Bench

    Processing.initialize()
    plugin = Plugin()
    plugin.initProcessing()
    backend = arguments.backend or ("gpu" if probe_gpu().usable else "cpu")
    machine = f"{records.processor()}, QGIS {Qgis.version()}, GDAL {gdal.__version__}"
    card = ""
    if backend == "gpu":
        import cupy

        card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        machine = f"{probe_gpu().description}; {machine}"
    table, commit = records.table_name(backend, card), records.commit()

    bench, measured = Bench(arguments.data.resolve(), backend), []
    for name, case in CASES.items():
        groups = {name[0], "usual"} if name in USUAL else {"x10"}
        if {name, *groups} & set(arguments.cases or ["usual"]):
            print(name, end=" ", flush=True)
            bench.with_peers = name in USUAL and not arguments.no_peers
            measured += [row.record(name, commit, machine) for row in case(bench)]
            # A long run that is cut short keeps what it has measured.
            if not (arguments.no_peers or arguments.no_record):
                records.store(table, measured)
    print("\n\n" + report.full_table(table, measured))
    if not (arguments.no_peers or arguments.no_record):
        report.write()
    plugin.unload()


main()
