// The link budget of one mast and one cell, which the GPU and the CPU share. See cpu.py.
#include "../core/sight.cuh"
#include "profile.cuh"

#define MOST_PATTERN_DB 30
#define SECTOR_SLACK 1e-9
#define FLOAT32_DB 0.01   // A quick march errs by less than this.
#define PATTERN_DB 0.004  // The error of its horizon may take this part of that.

// The twins of `SECTOR` in antennas.py and `MAST` in pieces.py.
struct Sector {
    double budget, azimuth, tilt, across, upright;
    i64 number;
};
struct Mast {
    Radio radio;
    double best_budget, upright;
    i64 first_sector, stop_sector, is_aimed;
};

// The link budget of one path. `level` is that of the mast's best sector, before diffraction.
// `rise` is the receiver's height above the antenna, after curvature.
struct Budget {
    double length, level, ground, free_space, azimuth, rise;
    int sector;
};

// The strongest levels and their servers over a window. A level under `least_wanted` is not worked
// out, and is left at any value under that.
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

    DEVICE i64 cell(int row, int column) const {
        return (row - window.top) * (window.right - window.left) + column - window.left;
    }

    DEVICE void offer(i64 cell, float level, int sector) const {
        if (level < levels[cell] || (level == levels[cell] && sector > servers[cell])) return;
        levels[cell] = level, servers[cell] = sector;
    }

    // Finds the best sector. Its vertical pattern is read `horizon` metres above the receiver, and
    // is left out unless `is_upright`.
    DEVICE void aim(const Mast& mast, Budget& budget, bool is_upright, double horizon) const {
        const bool has_azimuth = mast.is_aimed && budget.length > 0;
        const double squared = budget.length * budget.length;
        const double angle = is_upright ? vertical_angle(budget.rise + horizon, squared) : 0;
        double best = -INF;
        for (i64 k = mast.first_sector; k < mast.stop_sector; ++k) {
            const Sector& sector = sectors[k];
            const double off = has_azimuth ? budget.azimuth - sector.azimuth : 0;
            const double turn = off - 360 * rint(off * (1. / 360));
            const double dip = is_upright ? angle + sector.tilt : 0;
            const double pattern = sector.across * turn * turn + sector.upright * dip * dip;
            const double sent = sector.budget - lower(pattern, (double)MOST_PATTERN_DB);
            if (sent > best + SECTOR_SLACK) best = sent, budget.sector = sector.number;
        }
        budget.level = best - budget.free_space;
    }

    // Starts a path's budget, and returns whether it needs its profile. Diffraction and the
    // vertical pattern only lower a level, so one that already loses does not.
    DEVICE bool open(const Viewpoint& viewpoint, int row, int column, Budget& budget) const {
        const i64 here = cell(row, column);
        if (!viewpoint.range.holds(row, column) || (inside && !inside[here])) return false;
        const double squared = ground.squared_distance(viewpoint, row, column);
        if (is_too_far(viewpoint, squared) ||
            !patch.has_target(row, column, viewpoint.target_height))
            return false;
        const Mast& mast = masts[viewpoint.number];
        budget.ground = patch.ground_at(row, column);
        const double rise = budget.ground + viewpoint.target_height - viewpoint.elevation,
                     f = mast.radio.f;
        const double free_space =
            32.45 + 3.010299956639812 * log2(f * f * higher(squared + rise * rise, 1.0));
        if ((float)(mast.best_budget - free_space) < levels[here]) return false;

        budget.length = sqrt(squared), budget.free_space = free_space;
        budget.azimuth = mast.is_aimed && squared > 0 ? ground.azimuth(viewpoint, row, column) : 0;
        budget.rise = rise - squared / (2000 * mast.radio.a);
        aim(mast, budget, squared == 0, 0);
        const float level = budget.level;
        if (squared > 0 && level >= least_wanted) return !(level < levels[here]);
        offer(here, level, budget.sector);
        return false;
    }

    // Returns whether float32 finds the horizon of a path of n steps well enough for the mast's
    // narrowest beam. The pattern is steepest just before it reaches its limit.
    DEVICE static bool is_horizon_sure(const Mast& mast, const Budget& budget, double antenna,
                                       int n, float horizon) {
        const float metres = 6e-7f * ((float)antenna * n + 2 * (fabsf(budget.rise) + horizon));
        const float degrees = 57.3f * metres / (float)budget.length;
        return 4 * MOST_PATTERN_DB * (float)mast.upright * degrees * degrees <
               (float)(PATTERN_DB * PATTERN_DB);
    }

    // Finishes a path's budget from a quick march, or from an exact one where that is in doubt.
    DEVICE void close(const Viewpoint& viewpoint, int row, int column, Budget& budget, float loss,
                      float certainty, float horizon) const {
        const Mast& mast = masts[viewpoint.number];
        const bool is_upright = mast.upright > 0;
        double found = loss;
        bool is_sure = certainty > 0;
        if (is_upright) {
            const int n = max(abs(row - (int)viewpoint.row), abs(column - (int)viewpoint.column));
            const double antenna =
                viewpoint.elevation - patch.ground_at(viewpoint.row, viewpoint.column);
            is_sure &= is_horizon_sure(mast, budget, antenna, n, horizon);
            aim(mast, budget, true, horizon);
        }
        if (!(is_sure && fabs(budget.level - loss - threshold) > FLOAT32_DB)) {
            const PathEnd start = {viewpoint.row, viewpoint.column,
                                   patch.ground_at(viewpoint.row, viewpoint.column),
                                   viewpoint.elevation};
            const PathEnd end = {(double)row, (double)column, budget.ground,
                                 budget.ground + viewpoint.target_height};
            const PathResult path = march_exactly(patch, mast.radio, start, end, budget.length);
            found = path.loss;
            if (is_upright) aim(mast, budget, true, path.horizon);
        }
        offer(cell(row, column), budget.level - found, budget.sector);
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
    clutter = top - ground;
}
