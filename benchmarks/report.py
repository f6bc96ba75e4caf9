"""Writes the full tables, and those of the README and the manual, from the stored records.

`make bench` ends with this. To run it alone: python -m benchmarks.report
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import starmap

from . import records
from .targets import TARGETS, verdict

CPU, GPU = "2-cores-cpu", "nvidia-h100-80gb-hbm3-gpu"
# The H100's machine has eight times the cores, which alone could explain a gain up to that.
_SOME_GAIN, _GAIN_OF_CORES = 2, 8
_LEAST_GAIN = 1.25  # Less is within the noise of the machine.


@dataclass(frozen=True)
class Line:
    """A row of a summary: one row of a case, in a user's words."""

    job: str
    case: str
    peer: str = ""
    row: int = 0
    gpu_scale: float = 1
    """How many times as large the case's work is on a GPU."""

    def record(self, table):
        rows = [record for record in table if record.case == self.case]
        return rows[self.row] if rows else None


TOOLS = {
    "buffer": Line("123,000 roads", "R1", "QGIS"),
    "multiringbuffer": Line("3 rings round 10,000 roads", "R6", "QGIS"),
    "zones": Line("2,500 roads", "N5"),
    "joinbynearest": Line("200,000 points to 123,000 roads", "N1", "QGIS"),
    "nearbysummary": Line("A million points round 100,000", "N6"),
    "distanceraster": Line("Roads, 14 million cells", "N3", "GDAL, approximate"),
    "distancematrix": Line("The 5 nearest of 200,000, for 20,000", "D2", "QGIS's join"),
    "idw": Line("200,000 samples, a million cells", "I3", "GDAL"),
    "idwpoints": Line("100,000 samples at 500,000 points", "I7"),
    "idwcrossvalidation": Line("100,000 samples", "I8"),
    "kriging": Line("100,000 samples, 4 million cells", "G1", "PyKrige"),
    "krigingpoints": Line("100,000 samples at 500,000 points", "G3"),
    "heatmap": Line("A million points", "G2", "QGIS"),
    "viewshed": Line("1,000 observers, 5 km", "V2", "GDAL, approximate"),
    "intervisibility": Line("250,000 sight lines", "V5"),
    "visibilityindex": Line("4 million cells, 3 km", "V4"),
    "ztv": Line("12 turbines, 20 km, with woods", "W1"),
    "skyline": Line("1,000 observers, 10 km", "W4"),
    "siting": Line("224 sites on 4 million cells", "W3", gpu_scale=(16_385 / 2000) ** 2),
    "radiocoverage": Line("One transmitter, 30 km", "P1", "SPLAT!, another model"),
    "networkmatrix": Line("2,000 x 2,000 on 106,000 roads", "A1", "SciPy, in memory"),
    "networknearest": Line("100,000 points to 200", "A3"),
    "serviceareas": Line("20 areas of 3 km", "A4", "QGIS, lines only"),
    "costdistance": Line("6 million cells, 50 sources", "A5", "scikit-fmm, in memory"),
    "kmeans": Line("1.6 million points, 100 clusters", "K1", "QGIS"),
    "diffusion": Line("4 million cells, 1,000 steps", "H1", gpu_scale=16),
    "traffic": Line("2.5 million vehicles, 10 minutes", "T1", gpu_scale=6),
}
HEADLINES = (
    Line("Buffer 123,000 roads, between GeoPackages", "R1", "QGIS"),
    Line("Buffer 90,000 roads that have 30 fields", "E1", "QGIS", 3),
    Line("Join 200,000 points to the nearest road", "N1", "QGIS"),
    Line("IDW of 2,000 samples", "I1", "QGIS"),
    Line("1,000 exact viewsheds", "V2", "GDAL, approximate"),
    Line("One exact viewshed", "V1", "GDAL, approximate"),
    Line("Exact distance raster", "N3", "GDAL, approximate"),
    Line("Buffer 90,000 roads to a temporary layer", "E5", "QGIS"),
    Line("The same between temporary layers, as in a model", "E5", "QGIS", 1),
    Line("From a temporary layer of 30 fields to a GeoPackage", "E5", "QGIS", 5),
    Line("Buffer 2,500 roads with `qgis_process`, for the first time", "S6", "QGIS"),
)
# The jobs of geforce.py that stand for each tool.
ON_GEFORCE = {
    ("buffer", "multiringbuffer"): ("buffer roads", "geodesic circles"),
    ("zones",): ("zones",),
    ("joinbynearest",): ("nearest road",),
    ("nearbysummary",): ("totals in a radius",),
    ("distanceraster",): ("distance raster",),
    ("distancematrix",): ("planar summary", "geodesic summary", "geodesic nearest"),
    ("idw",): ("IDW of all samples", "IDW of all samples, in degrees", "IDW of the 12 nearest"),
    ("idwpoints", "idwcrossvalidation"): ("IDW at points",),
    ("kriging",): ("kriging",),
    ("krigingpoints",): ("kriging at points",),
    ("heatmap",): ("heat map",),
    ("viewshed",): ("one viewshed", "500 viewsheds"),
    ("intervisibility",): ("sight lines",),
    ("visibilityindex",): ("visibility index",),
    ("ztv",): ("ZTV",),
    ("skyline",): ("skylines",),
    ("siting",): ("siting",),
    ("radiocoverage",): ("radio",),
    ("networkmatrix",): ("summary along roads",),
    ("networknearest", "serviceareas"): (),
    ("costdistance",): ("cost distance",),
    ("kmeans",): ("k-means",),
    ("diffusion",): ("diffusion",),
    ("traffic",): ("traffic",),
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def figure(number, digits=3):
    return f"{float(f'{number:.{digits}g}'):,.10g}" if number else ""


def full_table(name, rows):
    """Return a section with every record of one machine and back end."""
    machines = list(dict.fromkeys(record.machine for record in rows))
    targets, seen = TARGETS[name.rpartition("-")[2]], Counter()

    def cells(record):
        seconds = figure(record.seconds)
        if record.clustered_seconds:
            seconds += f" (clustered: {figure(record.clustered_seconds)})"
        target = dict(enumerate(targets.get(record.case, ()))).get(seen[record.case], "")
        seen[record.case] += 1
        return [
            record.case,
            record.work,
            seconds,
            record.split,
            figure(record.megabytes, 4),
            record.peer,
            figure(record.peer_seconds),
            f"{figure(record.speed_up)}x" if record.speed_up else "",
            verdict(record, target),
            record.commit,
            str(machines.index(record.machine) + 1),
        ]

    header = ["Case", "Work", "Seconds", "Read / compute / write", "Peak MB", "Peer"]
    header += ["Peer's seconds", "Speed-up", "Target", "Commit", "Machine"]
    listed = "".join(f"{number}. {machine}\n" for number, machine in enumerate(machines, 1))
    in_order = sorted(rows, key=lambda record: (record.case.endswith("x10"), record.case))
    return f"## {name}\n\n{listed}\n{table(header, map(cells, in_order))}"


def geforce_table(rows):
    """Return a section with what geforce.py has counted and worked out."""

    def cells(row):
        seconds = (
            *(row.on_card, row.kernels, row.geforce_kernels, row.without_float64),
            *(row.estimate, row.on_geforce, row.on_cpu),
        )
        counts = f"{32 * row.instructions:.2g}", f"{row.float64 / row.instructions:.1%}"
        return [
            row.job,
            *(f"{s:.3f}" for s in seconds),
            f"{row.speed_up:.1f}x",
            *counts,
            row.commit,
        ]

    header = ["Job", "Measured card", "Its kernels", "GeForce's kernels", "Without float64"]
    header += ["Automatic's estimate", "GeForce", f"{records.THREADS} threads", "GeForce's gain"]
    header += ["Thread instructions", "Float64 share", "Commit"]
    machines = "; ".join(dict.fromkeys(row.machine for row in rows))
    return (
        f"## Worked out for an RTX 4060 Laptop\n\n{machines}\n\n{table(header, map(cells, rows))}"
    )


def _geforce_gains(tools, by_job):
    def gain(job):
        speed_up = by_job[job].speed_up
        return f"{figure(speed_up, 2)}x" if speed_up >= _LEAST_GAIN else "none"

    jobs = [job for job in ON_GEFORCE[tools] if job in by_job]
    gains = (gain(job) + (f" ({job})" if len(jobs) > 1 else "") for job in jobs)
    return [", ".join(f"`{tool}`" for tool in tools), "; ".join(gains) or "none"]


def _speed_up(record):
    if not record.speed_up:
        return ""
    if record.speed_up < 1:
        return f"**{figure(record.speed_up, 2)}x: slower**"
    return f"{figure(record.speed_up, 2)}x"


def _gpu_helps(line, tables):
    if not (on_gpu := line.record(tables[GPU])):
        return "Not measured"
    gain = line.record(tables[CPU]).seconds * line.gpu_scale / on_gpu.seconds
    if gain < _SOME_GAIN:
        return "No"
    return "Somewhat" if gain <= _GAIN_OF_CORES else "Yes"


def _cells(line, tables):
    record = line.record(tables[CPU])
    return [line.job, figure(record.seconds, 2), line.peer, _speed_up(record)]


def pages(tables):
    """Return the text that each page should have, by its path."""
    by_job = records.load_card()
    sections = [*starmap(full_table, tables.items()), geforce_table(by_job.values())]
    opening = "# Results\n\n`make bench` writes this page. [README.md](README.md) has the method.\n"
    found = {records.ROOT / "benchmarks/RESULTS.md": "\n".join([opening, *sections])}
    header = ["Job", "Seconds", "Compared with", "Speed-up"]
    by_tool = (
        [f"`{tool}`", *_cells(line, tables), _gpu_helps(line, tables)]
        for tool, line in TOOLS.items()
    )
    summaries = {
        "README.md": table(header, (_cells(line, tables) for line in HEADLINES)),
        "docs/performance.md": table(["Tool", *header, "A GPU helps"], by_tool),
        "docs/gpu.md": table(["Tool", "Speed-up"], (_geforce_gains(t, by_job) for t in ON_GEFORCE)),
    }
    for name, summary in summaries.items():
        # The table to replace is the one with a column of speed-ups.
        text = (records.ROOT / name).read_text(encoding="utf-8")
        before, after = re.split(r"^\|.*\| Speed-up \|.*\n(?:\|.*\n)*", text, flags=re.M)
        found[records.ROOT / name] = before + summary + after
    return found


def write():
    for path, text in pages(records.load()).items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write()
