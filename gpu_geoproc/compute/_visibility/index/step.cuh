// The twin of `STEP` in cpu.py, where `_Step` explains the fields.
#include "../../_raster/ground.cuh"

struct Step {
    int row, column, next_row, next_column;
    float share, drop, nearness, lift, area;
};
