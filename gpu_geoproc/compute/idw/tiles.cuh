// The structs that describe one level of tiles to the far field's kernels.
#include "weights.cuh"

#define MOST_NODES 24

// The sums at targets come in pairs, with a plane of the array for each pair. The first holds the
// first field's sum(w z) and sum(w), and the others hold two more fields each.
struct SumPlanes {
    i64 count, stride;

    DEVICE static i64 first_field(i64 plane) { return plane ? 2 * plane - 1 : 0; }
    DEVICE static double2 values(const Weighting& weighting, i64 sample, i64 plane) {
        return {weighting.value(sample, first_field(plane)),
                plane ? weighting.value(sample, min(2 * plane, weighting.fields - 1)) : 1.0};
    }
};

// A run of one tile's list of samples.
struct Chunk {
    i64 tile, start, stop;
};

// Each tile has height x width targets: its own nodes, or with `rows` and `columns` a leaf's sites.
struct TileTargets {
    i64 height, width;
    const i64 *rows, *columns, *own;

    DEVICE i64 size() const { return height * width; }
    DEVICE i64 row(i64 tile, int t) const {
        return rows ? rows[tile * height + t / (int)width] : t / (int)width;
    }
    DEVICE i64 column(i64 tile, int t) const {
        return rows ? columns[tile * width + t % (int)width] : t % (int)width;
    }
    DEVICE i64 itself(i64 tile, int t) const { return own ? own[column(tile, t)] : -1; }
    DEVICE double2 at(const Lattice& lattice, i64 tile, int t) const {
        const i64 r = row(tile, t), c = column(tile, t);
        return {lattice.x.at(tile, r, c), lattice.y.at(tile, r, c)};
    }
};

// A tile's centre, and the band of squared separations in which a sample is far. These are
// `centres` and `far_band` in far_field.py.
struct FarBand {
    double x, y, z, far_from, far_to;

    DEVICE bool is_far(const Place& place) const {
        const double squared = squared_length(place.x - x, place.y - y, place.z - z);
        return (squared > far_from) & (squared < far_to);
    }
};
