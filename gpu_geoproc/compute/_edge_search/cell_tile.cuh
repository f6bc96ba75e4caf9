// A window of a planar grid, with room for what is nearest to each cell.
#include "search.cuh"

struct CellTile {
    double x0, y0, x_by_column, y_by_column, x_by_row, y_by_row;
    i64 top, left, rows, columns;
    double limit, tie;
    double* distances;
    i64* targets;
    double2* feet;  // The nearest place on each target, or null if that is not wanted.

    DEVICE double2 centre(double row, double column) const {
        const double across = left + column + 0.5, down = top + row + 0.5;
        return {x0 + across * x_by_column + down * x_by_row,
                y0 + down * y_by_row + across * y_by_column};
    }
};
