"""The measured rows, kept in results/ as one JSON file for each kind of machine and back end."""

import json
import os
import platform
import re
import subprocess
from dataclasses import asdict, dataclass, replace
from pathlib import Path

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks/results"
GEFORCE = RESULTS / "worked-out/geforce.json"
THREADS = 8  # A GeForce is compared with this many CPU threads.


@dataclass(frozen=True)
class Record:
    """One row of a table, with the commit and the machine that it was measured on."""

    case: str
    work: str
    seconds: float
    commit: str
    machine: str
    clustered_seconds: float | None = None
    split: str = ""
    megabytes: float | None = None
    peer: str = ""
    peer_seconds: float | None = None

    @property
    def speed_up(self):
        return self.peer_seconds and self.peer_seconds / self.seconds


@dataclass(frozen=True)
class CardRecord:
    """One job of geforce.py. All are seconds, but for the counts of a warp's instructions."""

    job: str
    commit: str
    machine: str
    on_card: float
    on_cpu: float
    estimate: float
    kernels: float
    geforce_kernels: float
    without_float64: float
    instructions: float
    float64: float

    @property
    def on_geforce(self):
        """The host's share of the time is taken to be the same with a GeForce."""
        return self.on_card + max(self.geforce_kernels - self.kernels, 0)

    @property
    def speed_up(self):
        return self.on_cpu / self.on_geforce


def table_name(backend, card):
    """Return a name such as "2-cores-cpu" or "nvidia-h100-80gb-hbm3-gpu"."""
    hardware = card if backend == "gpu" else f"{os.cpu_count()} cores"
    return "-".join(re.findall(r"[a-z0-9]+", f"{hardware} {backend}".lower()))


def processor():
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)", info.read_text(), re.M) if info.exists() else None
    return f"{os.cpu_count()} cores of {found[1] if found else platform.machine()}"


def commit():
    """Return the checkout's commit, with "+" if the plugin differs from it.

    A copy without git's folder takes the commit from GPU_GEOPROC_COMMIT.
    """
    if named := os.environ.get("GPU_GEOPROC_COMMIT"):
        return named

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    is_changed = git("status", "--porcelain", "gpu_geoproc")
    return git("rev-parse", "--short=7", "HEAD") + ("+" if is_changed else "")


def load(folder=RESULTS):
    """Return each table's records by its name."""
    return {
        path.stem: [Record(**row) for row in json.loads(path.read_text(encoding="utf-8"))]
        for path in sorted(folder.glob("*.json"))
    }


def store(name, records, folder=RESULTS):
    """Put the records in a table, in place of the earlier ones of the same cases."""
    by_case = {}
    for record in load(folder).get(name, ()):
        by_case.setdefault(record.case, []).append(record)
    for case in dict.fromkeys(record.case for record in records):
        by_case[case] = [record for record in records if record.case == case]
    _write(folder / f"{name}.json", (record for rows in by_case.values() for record in rows))


def load_card():
    """Return the GeForce's records by their job."""
    rows = json.loads(GEFORCE.read_text(encoding="utf-8"))
    return {row["job"]: CardRecord(**row) for row in rows}


def store_card(record):
    rounded = {k: float(f"{v:.4g}") for k, v in asdict(record).items() if isinstance(v, float)}
    _write(GEFORCE, (load_card() | {record.job: replace(record, **rounded)}).values(), keeps=True)


def _write(path, records, keeps=False):
    """Write a line for each record. Empty fields are left out, unless it `keeps` them."""
    lines = [
        json.dumps({k: v for k, v in asdict(record).items() if v or keeps}, ensure_ascii=False)
        for record in records
    ]
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")
