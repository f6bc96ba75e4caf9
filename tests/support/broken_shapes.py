"""Seeded well-known binary as careless programs write it, and as damaged files hold it."""

import struct

import numpy as np

POINT, LINE, POLYGON, MULTIPOINT, MULTILINE, MULTIPOLYGON, COLLECTION = range(1, 8)
ARC, COMPOUND, CURVEPOLYGON, MULTICURVE, MULTISURFACE = range(8, 13)
POLYHEDRON, TIN, TRIANGLE = 15, 16, 17
PLAIN = list(range(POINT, COLLECTION + 1))
_PARTS = {
    MULTIPOINT: [POINT],
    MULTILINE: [LINE],
    MULTIPOLYGON: [POLYGON],
    COLLECTION: PLAIN,
    COMPOUND: [LINE, ARC],
    CURVEPOLYGON: [LINE, ARC, COMPOUND],
    MULTICURVE: [LINE, ARC, COMPOUND],
    MULTISURFACE: [POLYGON, CURVEPOLYGON],
    POLYHEDRON: [POLYGON],
    TIN: [TRIANGLE],
}


def path(random, is_ring):
    """Vertices on a lattice, which may be few, equal, in a row, open or not finite."""
    fault = random.integers(12)
    points = random.integers(0, 11, (random.integers(3, 7), 2)) * 10.0
    if fault < 3:
        points = points[:fault]
    elif fault == 3:
        points[:] = points[0]
    elif fault == 4:
        points[:, 1] = points[0, 1]
    elif fault == 5 and random.random() < 0.4:
        points[random.integers(len(points)), random.integers(2)] = random.choice([np.nan, np.inf])
    elif fault > 8:
        points = points[:1] + np.array([[0, 0], [30, 0], [30, 30], [0, 30]])
    is_closed = is_ring and fault != 6 and (fault > 2 or random.random() < 0.5)
    return np.vstack([points, points[:1]]) if is_closed else points


def broken(random, kind, dimensions=0, origin=(0, 0), depth=0, is_ring=False):
    """One geometry whose bytes are sound, though its shape is likely not."""

    def vertices(points):
        more = np.ones((len(points), dimensions % 2 + dimensions // 2))
        return np.hstack([points + origin, more]).astype("<f8").tobytes()

    def counted(points):
        return struct.pack("<I", len(points)) + vertices(points)

    head = struct.pack("<BI", 1, kind + 1000 * dimensions)
    if kind == POINT:
        return head + vertices(np.vstack([path(random, False), [np.nan, np.nan]])[:1])
    if kind in (LINE, ARC):
        return head + counted(path(random, is_ring))
    count = random.choice([0, 1, 1, 1, 2, 2, 3]) if depth < 3 else 0
    if kind in (POLYGON, TRIANGLE):
        parts = [counted(path(random, True)) for _ in range(count)]
    else:
        kinds, ring = random.choice(_PARTS[kind], count).tolist(), is_ring or kind == CURVEPOLYGON
        parts = [broken(random, part, dimensions, origin, depth + 1, ring) for part in kinds]
    return head + struct.pack("<I", count) + b"".join(parts)


def damaged(random, blob):
    """The bytes cut short, run on, or with a few of them changed."""
    data = bytearray(blob)
    for _ in range(random.integers(1, 4)):
        if not data:
            break
        # The counts and types that matter most come first.
        at, fault = random.integers(min(len(data), random.choice([24, 999]))), random.integers(6)
        if fault == 0:
            del data[random.integers(len(data)) :]
        elif fault == 1:
            data += random.bytes(int(random.choice([1, 4, 8, 16, 33])))
        elif fault == 2:
            data[at] ^= 1 << random.integers(8)
        elif fault == 3:
            data[at] = random.integers(8)
        else:
            word = random.choice([0, 1, 2, 7, 1003, 2**28, 2**31 - 1, 2**31 + 3, 2**32 - 1])
            at = random.choice([1, 5, 9, 10, 14, 18, at])
            data[at : at + 4] = struct.pack("<I", word)
    return bytes(data)
