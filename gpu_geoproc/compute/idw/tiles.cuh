// What the kernels of the far field are told of a level of tiles.
#include "weights.cuh"

#define MOST_NODES 24

// A run of one tile's list of samples.
struct Chunk {
    i64 tile, start, stop;
};

// Each tile has height x width targets: its own nodes, or with `rows` and `columns` a leaf's sites.
struct Targets {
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

// A tile's `centres` and `far_band` in far_field.py.
struct Zone {
    double x, y, z, far_from, far_to;

    DEVICE bool is_far(const Place& place) const {
        const double squared = squared_length(place.x - x, place.y - y, place.z - z);
        return (squared > far_from) & (squared < far_to);
    }
};
