"""Works out what jobs would take on a GeForce: python -m benchmarks.geforce [JOB ...].

It needs any NVIDIA card, CuPy and Nsight Compute's `ncu`, but no QGIS. README.md has the method.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import timeit
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from unittest import mock

from gpu_geoproc.compute import Job
from gpu_geoproc.runtime.kernels.checks import Rates

from . import records, report
from .geforce_jobs import JOBS
from .records import THREADS, CardRecord

# An RTX 4060 Laptop has 24 multiprocessors at 2.2 GHz. Each starts four instructions of a warp in
# a cycle, but one in float64 only every 16 cycles.
INSTRUCTIONS_PER_SECOND = 24 * 2.2e9 * 4
FLOAT64_PER_SECOND = 24 * 2.2e9 / 16
BYTES_PER_SECOND = 256e9
INSTRUCTIONS, FLOAT64 = "smsp__inst_executed.sum", "smsp__inst_executed_pipe_fp64.sum"
BYTES, NANOSECONDS = "dram__bytes.sum", "gpu__time_duration.sum"
RATES = Rates(32 * INSTRUCTIONS_PER_SECOND, 32 * FLOAT64_PER_SECOND)


@dataclass
class KernelTimes:
    """The sums over a job's launches, in seconds and in instructions of a warp."""

    kernels: float = 0
    geforce_kernels: float = 0
    without_float64: float = 0
    instructions: float = 0
    float64: float = 0


def kernel_times(log):
    """Add up the launches in ncu's CSV log. Each takes as long as its scarcest resource allows."""
    launches = defaultdict(dict)
    for row in csv.DictReader(line for line in log.splitlines() if line.startswith('"')):
        launches[row["ID"]][row["Metric Name"]] = float(row["Metric Value"].replace(",", ""))
    if not launches:
        raise RuntimeError(f"ncu counted no kernel:\n{log}")
    times = KernelTimes()
    for counts in launches.values():
        rest = max(counts[INSTRUCTIONS] / INSTRUCTIONS_PER_SECOND, counts[BYTES] / BYTES_PER_SECOND)
        times.kernels += counts[NANOSECONDS] / 1e9
        times.geforce_kernels += max(rest, counts[FLOAT64] / FLOAT64_PER_SECOND)
        times.without_float64 += rest
        times.instructions += counts[INSTRUCTIONS]
        times.float64 += counts[FLOAT64]
    return times


def estimated_seconds(call):
    """Return what Automatic expects a job's kernels to take on the GeForce."""
    with mock.patch.object(
        Job, "choose_backend", autospec=True, side_effect=Job.choose_backend
    ) as spy:
        call(job=Job("gpu"))
    costs = [each.kwargs.get("cost") for each in spy.call_args_list]
    return sum(cost.on_card(RATES) for cost in costs if cost)


def counted(name):
    """Run a job under ncu, in a process of its own, and return its kernels' times."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "counts.csv")
        options = "--csv --print-units base --clock-control none --profile-from-start off"
        metrics = ",".join((INSTRUCTIONS, FLOAT64, BYTES, NANOSECONDS))
        program = sys.executable, "-m", __spec__.name, "--profiled", name
        subprocess.run(
            ["ncu", *options.split(), "--metrics", metrics, "--log-file", log, *program], check=True
        )
        return kernel_times(log.read_text())


def run_profiled(call):
    from cupy.cuda import profiler

    call(job=Job("gpu"))  # This first call compiles and loads the kernels.
    profiler.start()
    call(job=Job("gpu"))
    profiler.stop()


def best_seconds(call, *backend, **settings):
    return min(timeit.repeat(lambda: call(job=Job(*backend, **settings)), number=1, repeat=3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"default: all of {', '.join(JOBS)}")
    parser.add_argument("--profiled", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.profiled:
        run_profiled(JOBS[arguments.jobs[0]]())
        return

    from gpu_geoproc.runtime.gpu.probe import probe_gpu

    machine = f"{probe_gpu().description}; {records.processor()}"
    rows = []
    for name in arguments.jobs or JOBS:
        print(name, end="; ", flush=True)
        call = JOBS[name]()
        rows.append(
            CardRecord(
                name,
                records.commit(),
                machine,
                on_card=best_seconds(call, "gpu"),
                on_cpu=best_seconds(call, "cpu", threads=THREADS),
                estimate=estimated_seconds(call),
                **asdict(counted(name)),
            )
        )
        records.store_card(rows[-1])
    print("\n\n" + report.geforce_table(rows))
    report.write()


if __name__ == "__main__":
    main()
