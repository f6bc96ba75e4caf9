// The twin of `Plate` in pieces.py.
#include "../_raster/ground.cuh"

enum { FREE_CELL, VOID_CELL, FIXED_CELL };

// `stride` is 0 for a table with one value for each row.
struct PlateTable {
    const double* values;
    i64 pitch, stride;

    DEVICE double at(int row, int column) const { return values[row * pitch + column * stride]; }
};

struct Plate {
    i64 rows, columns;
    const u8* kinds;
    PlateTable response, east, south, gain, leak;
};
