"""Writes the full tables, and those of the README and the manual, from the stored records.

`make bench` ends with this. To run it alone: python -m benchmarks.report
"""

import re
from collections import Counter
from dataclasses import dataclass

from . import records
from .targets import TARGETS, verdict

CPU, GPU = "2-cores-cpu", "nvidia-h100-80gb-hbm3-gpu"
# The H100's machine has eight times the cores, which alone could explain a gain up to that.
_SOME_GAIN, _GAIN_OF_CORES = 2, 8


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
    sections = (full_table(name, rows) for name, rows in tables.items())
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
