"""A kernel's arguments are packed as its declaration says, or refused."""

import struct

import numpy as np
import pytest

from gpu_geoproc.runtime.kernels.declarations import Declarations, Struct

KERNELS = Declarations("""
#define SIDES 2
struct alignas(16) Point { double x, y; };
struct Shape {
    Point centre;  // A comment; with (marks).
    const i64 *rows, counts[SIDES];

    DEVICE double area() const { return 0; }
};
KERNEL ROOM_FOR(4) draw(i64 first, i64, Shape shape, double scale, i64 steps,
                        const Point* __restrict__ points) {}
""")


class OnDevice(np.ndarray):
    pass


def address(array):
    return 4096 if isinstance(array, OnDevice) else None


def on_device(dtype):
    return np.zeros((4, 2), dtype).view(OnDevice)


def shape(**changes):
    return Struct(**{"counts": [3, 4], "rows": None, "centre": Struct(y=2, x=1.5)} | changes)


GIVEN = {
    "points": on_device("f8"),
    "steps": np.int32(7),
    "scale": np.float32(0.5),
    "shape": shape(),
}


def test_arguments_are_laid_out_in_the_declared_order_and_types():
    packed = b"".join(value.tobytes() for value in KERNELS.pack("draw", GIVEN, address))
    assert packed == struct.pack("=ddQqqdqQ", 1.5, 2, 0, 3, 4, 0.5, 7, 4096)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": 2.5}, "steps is declared i64"),
        ({"scale": None}, "scale is declared double"),
        ({"step": 1}, "draw takes shape, scale, steps, points"),
        ({"points": on_device("f4")}, "points to Point, and is given float32"),
        ({"points": np.zeros(4)}, "array on the device"),
        ({"points": on_device("f8")[:, 0]}, "contiguous"),
        ({"shape": shape(rows=on_device("i4"))}, "shape.rows points to i64"),
        ({"shape": shape(counts=[1])}, "list of 2"),
        ({"shape": shape(centre=Struct(x=1))}, "shape.centre takes x, y"),
    ],
)
def test_a_mismatch_is_named(changes, message):
    with pytest.raises(TypeError, match=message):
        KERNELS.pack("draw", GIVEN | changes, address)
