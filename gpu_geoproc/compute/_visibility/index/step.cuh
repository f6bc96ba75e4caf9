// The twin of `STEP` in index.py.
#include "../../_raster/ground.cuh"

struct Step {
    int row, column, next_row, next_column;
    float share, drop, nearness, lift, area;
};
