"""Buffers random awkward shapes by kernel and by GEOS, and counts where they differ.

scripts/in-env python -m tests.compare_with_geos CASES [SEED]
"""

import sys
from collections import Counter
from itertools import cycle, islice, product

import numpy as np
import shapely

from gpu_geoproc.compute import Job, buffer
from gpu_geoproc.compute.buffer.pieces import CAPS, JOINS
from tests.runtime.jobs import Recorder
from tests.support import answers, awkward_shapes

BATCH = 250


def main(cases: int, seed: int = 0) -> int:
    random, totals = np.random.default_rng(seed), Counter[str]()
    styles = cycle(product(JOINS, CAPS, awkward_shapes.KINDS))
    for number, (join, cap, kind) in enumerate(islice(styles, cases // BATCH)):
        shapes, distances = awkward_shapes.cases(kind, BATCH, seed * 10**6 + number)
        segments, limit = int(random.choice([1, 3, 5, 8, 16])), float(random.choice([1, 2, 5]))
        options = buffer.Options(segments, cap=cap, join=join, mitre_limit=limit)
        log = Recorder()
        found = buffer.buffer(shapes, distances, options, job=Job("cpu", monitor=log))
        expected = buffer.buffer(shapes, distances, options, job=Job("numpy"))
        totals["cases"] += BATCH
        totals["by kernel"] += int(log.messages[-1].split()[0].replace(",", ""))
        for row in np.flatnonzero(~shapely.equals_exact(found, expected)):
            if answers.differing_areas(found[row : row + 1], expected[row : row + 1]).size:
                totals["differ"] += 1
                print(kind, options, distances[row], shapes[row].wkb_hex, sep=";", flush=True)
    print(f"GEOS {shapely.geos_version_string}: {dict(totals)}")
    return totals["differ"]


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
