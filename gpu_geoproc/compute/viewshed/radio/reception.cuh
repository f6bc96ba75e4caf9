// The link budget of one mast and one cell, which the GPU and the CPU share. See cpu.py.
#include "../sight.cuh"
#include "profile.cuh"

#define MOST_PATTERN_DB 30
#define SECTOR_SLACK 1e-9
#define FLOAT32_DB 0.01  // A quick march errs by less.

// See antennas.py and pieces.py.
struct Sector {
    double budget, azimuth, tilt, across, upright;
    i64 number;
};
struct Mast {
    Radio radio;
    double best_budget;
    i64 first_sector, stop_sector, is_aimed, is_tilted;
};

// `level` is that of the mast's best sector, before diffraction.
struct Budget {
    double length, level, ground;
    int sector;
};

// A level under `least_wanted` is not worked out, and is left at any value under that.
struct Reception {
    Patch patch;
    Ground ground;
    const Mast* masts;
    const Sector* sectors;
    double threshold, least_wanted;
    Window window;
    const bool* inside;
    float* levels;
    int* servers;
    bool* over_void;

    DEVICE i64 cell(int row, int column) const {
        return (row - window.top) * (window.right - window.left) + column - window.left;
    }

    DEVICE void offer(i64 cell, float level, int sector, bool crosses_void) const {
        if (level < levels[cell] || (level == levels[cell] && sector > servers[cell])) return;
        levels[cell] = level, servers[cell] = sector, over_void[cell] = crosses_void;
    }

    // Whether the path needs its profile. Diffraction only lowers a level, so one that already
    // loses does not.
    DEVICE bool open(const Eye& eye, int row, int column, Budget& budget) const {
        const i64 here = cell(row, column);
        if (!eye.range.holds(row, column) || (inside && !inside[here])) return false;
        const double squared = ground.squared_distance(eye, row, column);
        if (is_too_far(eye, squared) || !patch.has_target(row, column, eye.target_height))
            return false;
        const Mast& mast = masts[eye.number];
        budget.ground = patch.ground_at(row, column);
        const double rise = budget.ground + eye.target_height - eye.elevation, f = mast.radio.f;
        const double free_space =
            32.45 + 3.010299956639812 * log2(f * f * higher(squared + rise * rise, 1.0));
        if ((float)(mast.best_budget - free_space) < levels[here]) return false;

        budget.length = sqrt(squared), budget.level = -INF;
        const bool has_azimuth = mast.is_aimed && squared > 0;
        const double azimuth = has_azimuth ? ground.azimuth(eye, row, column) : 0;
        const double drop = squared / (2000 * mast.radio.a);
        const double angle = mast.is_tilted ? vertical_angle(rise - drop, squared) : 0;
        for (i64 k = mast.first_sector; k < mast.stop_sector; ++k) {
            const Sector& sector = sectors[k];
            const double off = has_azimuth ? azimuth - sector.azimuth : 0;
            const double turn = off - 360 * rint(off * (1. / 360)), dip = angle + sector.tilt;
            const double pattern = sector.across * turn * turn + sector.upright * dip * dip;
            const double sent = sector.budget - lower(pattern, (double)MOST_PATTERN_DB);
            if (sent > budget.level + SECTOR_SLACK)
                budget.level = sent, budget.sector = sector.number;
        }
        budget.level -= free_space;
        const float level = budget.level;
        if (squared > 0 && level >= least_wanted) return !(level < levels[here]);
        offer(here, level, budget.sector, false);
        return false;
    }

    // With the result of a quick march, which gives way to the exact one where it is in doubt.
    DEVICE void close(const Eye& eye, int row, int column, const Budget& budget, float loss,
                      float certainty) const {
        PathResult path = {loss, false};
        if (!(certainty > 0 && fabs(budget.level - loss - threshold) > FLOAT32_DB)) {
            const PathEnd start = {eye.row, eye.column, patch.ground_at(eye.row, eye.column),
                                   eye.elevation};
            const PathEnd end = {(double)row, (double)column, budget.ground,
                                 budget.ground + eye.target_height};
            path = march_exactly(patch, masts[eye.number].radio, start, end, budget.length);
        }
        offer(cell(row, column), budget.level - path.loss, budget.sector, path.crosses_void);
    }
};

DEVICE Foot<float> foot_of(double ground, double height) {
    const float base = ground;
    return {base, (float)(ground - base + height), (float)height};
}

// Splits a cell into the three `Layers`.
DEVICE void split_cell(const Patch& patch, i64 i, float& base, float& clutter, float& rest) {
    const auto read = [&](const void* table, bool is_double) {
        return is_double ? ((const double*)table)[i] : ((const float*)table)[i];
    };
    const double top = read(patch.heights, patch.is_double);
    const double ground = patch.bare ? read(patch.bare, patch.is_bare_double) : top;
    base = ground, rest = ground - base;
    clutter = ground > ANY_HEIGHT ? top - ground : 0;
}
