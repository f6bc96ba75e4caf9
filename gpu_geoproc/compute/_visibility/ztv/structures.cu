// The angles that structures subtend, once their viewsheds are known. The twin of cpu.py.
#include "../core/sight_line.cuh"

#define ARC_BUCKETS 32

KERNEL mark_study_area(i64 first, i64 last, Ground ground, const Viewpoint* __restrict__ viewpoints,
                       i64 count, Window window, const bool* __restrict__ given,
                       bool* __restrict__ inside) {
    const i64 i = first + thread_index(), width = window.right - window.left;
    if (i >= last) return;
    const int row = window.top + i / width, column = window.left + i % width;
    bool is_near = false;
    for (i64 k = 0; k < count && !is_near; ++k)
        is_near = viewpoints[k].range.holds(row, column) &&
                  !is_too_far(viewpoints[k], ground.squared_distance(viewpoints[k], row, column));
    inside[i] = is_near && (!given || given[i]);
}

// The viewpoints are at the tips. By a viewpoint's number, `depths` has the heights of its hub and
// its base above the tip.
struct Structures {
    const Viewpoint* viewpoints;
    i64 count;
    const double2* depths;
    Bitmaps tips, hubs;
};

// The vertical angle of one structure from one cell. Heights are above its tip. An angle is held as
// its cotangent, which falls as the angle grows from 0 to 180 degrees, and takes no arctangent to
// compare.
struct StructureAngle {
    double rise, distance, tip, lowest;

    DEVICE StructureAngle(const Patch& patch, const Ground& ground, const Structures& all, i64 k,
                          int row, int column) {
        const Viewpoint& viewpoint = all.viewpoints[k];
        const double squared = ground.squared_distance(viewpoint, row, column);
        const double drop = viewpoint.curvature * squared;
        rise = patch.ground_at(row, column) - viewpoint.elevation - drop + viewpoint.target_height;
        distance = sqrt(squared);
        // This is above the viewer's eye, once the structure is lowered instead.
        tip = -rise - 2 * drop;
        const double2 depths = all.depths[viewpoint.number];
        lowest = isnan(depths.x) || all.hubs.has(k, row, column) ? depths.y : depths.x;
    }

    // Returns the cotangent of the angle between the tip and `lowest`.
    DEVICE double cotangent() const {
        if (distance == 0) return -INF;
        if (lowest >= 0) return INF;
        return (distance * distance + tip * (tip + lowest)) / (distance * -lowest);
    }

    // Returns the height from which the structure would subtend an angle with this cotangent.
    DEVICE double height_for(double cotangent) const {
        if (cotangent == INF) return 0;
        return -(distance * distance + tip * tip) / (tip + cotangent * distance);
    }
};

// Returns the greatest vertical angle in degrees. The structure that could subtend the most is
// measured first, so that most others need no march.
DEVICE double greatest_angle(const Patch& patch, const MaxPyramid& pyramid, const Ground& ground,
                             const Structures& all, int row, int column) {
    i64 likely = 0;
    double best = INF;
    for (i64 k = 0; k < all.count; ++k) {
        if (!all.tips.has(k, row, column)) continue;
        const double possible = StructureAngle(patch, ground, all, k, row, column).cotangent();
        if (possible < best) best = possible, likely = k;
    }
    if (best == -INF) return 180;
    best = INF;
    for (i64 turn = 0; turn < all.count; ++turn) {
        const i64 k = turn == 0 ? likely : turn - (turn <= likely);
        if (!all.tips.has(k, row, column)) continue;
        StructureAngle seen(patch, ground, all, k, row, column);
        if (!(seen.cotangent() < best)) continue;
        SightLine<true> line(patch, pyramid, ground, all.viewpoints[k], row, column, seen.lowest,
                             seen.height_for(best), seen.rise);
        if (!line.march<LEVELS - 1>(0, line.n - 1)) continue;
        seen.lowest = line.rise;
        best = fmin(best, seen.cotangent());
    }
    return atan2(1.0, best) * (180 / PI);
}

// Gives `visit` the azimuth of each tip in sight, in turns from 0 to 1.
template <class Visit>
DEVICE void visit_azimuths(const Ground& ground, const Structures& all, double axis_ratio_squared,
                           int row, int column, Visit visit) {
    for (i64 k = 0; k < all.count; ++k) {
        const Viewpoint& viewpoint = all.viewpoints[k];
        if (!all.tips.has(k, row, column) || (viewpoint.row == row && viewpoint.column == column))
            continue;
        double east = (viewpoint.column - column) * ground.width,
               north = (row - viewpoint.row) * ground.height;
        if (ground.meridian) {
            double sine, cosine;
            sincospi(east / 180, &sine, &cosine);
            const double axis = ground.meridian[row].x, z = ground.meridian[row].y,
                         up = z * axis_ratio_squared;
            east = viewpoint.axis * sine * sqrt(axis * axis + up * up);
            north = axis * (viewpoint.z - z) - up * (viewpoint.axis * cosine - axis);
        }
        visit(0.5 + atan2(east, north) / (2 * PI));
    }
}

// Returns the widest gap between azimuths that fall in different buckets. It is the widest of all
// if it is as wide as a bucket.
DEVICE double widest_gap(const Ground& ground, const Structures& all, double axis_ratio_squared,
                         int row, int column, int rounds) {
    double widest = 0, least = INF, before = INF;
    for (int round = 0; round < rounds; ++round) {
        double lows[ARC_BUCKETS], highs[ARC_BUCKETS];
        for (int b = 0; b < ARC_BUCKETS; ++b) lows[b] = INF, highs[b] = -INF;
        visit_azimuths(ground, all, axis_ratio_squared, row, column, [&](double turn) {
            const int buckets = rounds * ARC_BUCKETS;
            const int b = min((int)(turn * buckets), buckets - 1) - round * ARC_BUCKETS;
            if (b < 0 || b >= ARC_BUCKETS) return;
            lows[b] = fmin(lows[b], turn), highs[b] = fmax(highs[b], turn);
        });
        for (int b = 0; b < ARC_BUCKETS; ++b) {
            if (lows[b] == INF) continue;
            widest = fmax(widest, lows[b] - before);
            least = fmin(least, lows[b]), before = highs[b];
        }
    }
    return fmax(widest, least + 1 - before);
}

DEVICE double least_arc(const Ground& ground, const Structures& all, double axis_ratio_squared,
                        int row, int column, int in_sight) {
    double start = INF, left = 0, right = 0;
    visit_azimuths(ground, all, axis_ratio_squared, row, column, [&](double turn) {
        if (start == INF) start = turn;
        const double away = turn - start - rint(turn - start);
        left = fmin(left, away), right = fmax(right, away);
    });
    if (right - left <= 0.5) return 360 * (right - left);
    // Among n azimuths, some gap is at least a turn over n.
    for (int rounds = 1;; rounds = in_sight / ARC_BUCKETS + 2) {
        const double gap = widest_gap(ground, all, axis_ratio_squared, row, column, rounds);
        if (rounds > 1 || gap * ARC_BUCKETS >= 1) return 360 * (1 - gap);
    }
}

// Writes both angles, with a thread for each cell. `counts` has the tips in sight.
KERNEL measure_structures(i64 first, i64 last, Patch patch, MaxPyramid pyramid, Ground ground,
                          Structures structures, Window window, const float* __restrict__ counts,
                          double axis_ratio_squared, float* __restrict__ angles,
                          float* __restrict__ arcs) {
    const i64 i = first + thread_index();
    int row, column;
    if (i >= last || !window.place(i, row, column)) return;
    const i64 cell = (row - window.top) * (window.right - window.left) + column - window.left;
    const float count = counts[cell];
    angles[cell] =
        count > 0 ? greatest_angle(patch, pyramid, ground, structures, row, column) : count;
    arcs[cell] = count > 1 ? least_arc(ground, structures, axis_ratio_squared, row, column, count)
                           : 0 * count;
}
