"""The measured rows, kept in results/ as one JSON file for each kind of machine and back end."""

import json
import os
import platform
import re
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks/results"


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
    lines = [
        json.dumps({k: v for k, v in asdict(record).items() if v}, ensure_ascii=False)
        for rows in by_case.values()
        for record in rows
    ]
    (folder / f"{name}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")
