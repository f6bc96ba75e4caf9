// The searches of a zoning on the plane. These are the twins of samples.py and borders.py, which
// give the methods.
#include "../_edge_search/shared_edges.h"

#define BORDER_GUESSES 3

enum CellVerdict { CLEAR_CELL, SIMPLE_CELL, ANY_CELL, BANDED_CELL, UNKNOWN_CELL };

struct PlanarZoning {
    double distance, tolerance, tie;
    double allowed;  // The greatest error of a straight border across a cell.
};

// Each array has a row of `ranks` for every point.
struct NearestZones {
    i64* zones;
    double* distances;
    double2* feet;
    i64 ranks;
};

DEVICE void store_zones(const NearestZones& out, i64 row, const RankedTargets& found) {
    for (i64 rank = 0, at = row * out.ranks; rank < out.ranks; ++rank, ++at) {
        out.zones[at] = found.targets[rank];
        out.distances[at] = found.distances[rank];
        out.feet[at] = found.feet[rank];
    }
}

// The centre of a cell and then its corners, with the zones that are nearest to them.
class CellSamples {
    const PlanarZoning& zoning;
    const double radius;

    // One zone, as the five samples see it. `foot` is its nearest place to the first that does.
    struct Zone {
        i64 number;
        double2 foot, feet[5];
        double to_foot[5], farthest, excess;
        bool is_seen, is_always_seen;
    };

    DEVICE Zone zone(i64 number) const {
        Zone zone = {number};
        double distances[5];
        zone.is_always_seen = true;
        for (int sample = 4; sample >= 0; --sample) {
            int rank = 0;
            while (rank < MOST_RANKS && found[sample].targets[rank] != number) ++rank;
            if (rank == MOST_RANKS || number < 0) {
                zone.is_always_seen = false;
                continue;
            }
            zone.foot = zone.feet[sample] = found[sample].feet[rank];
            distances[sample] = found[sample].distances[rank];
            zone.is_seen = true;
        }
        for (int sample = 1; sample < 5; ++sample) {
            const double to_foot = zone.to_foot[sample] = length_of(zone.foot - places[sample]);
            zone.farthest = max(zone.farthest, to_foot);
            if (!zone.is_always_seen) continue;
            zone.excess =
                max(zone.excess, to_foot * to_foot - distances[sample] * distances[sample]);
        }
        return zone;
    }

    DEVICE double nearest() const { return found[0].distances[0]; }

    DEVICE bool is_within(const Zone& zone, double margin = 0) const {
        return nearest() + radius <= zoning.distance - margin ||
               (zone.is_seen && zone.farthest <= zoning.distance - margin);
    }

    // Whether no zone but these two, which may be the same, can have any area in the cell.
    DEVICE bool excludes_others(const Zone& a, const Zone& b, double margin = 0) const {
        bool a_wins = a.is_seen, b_wins = b.is_seen;
        for (int sample = 0; sample < 5; ++sample) {
            double distance = INF;
            i64 number = -1;
            for (int rank = 0; rank < MOST_RANKS; ++rank) {
                const i64 other = found[sample].targets[rank];
                if (other != a.number && other != b.number &&
                    found[sample].distances[rank] < distance)
                    distance = found[sample].distances[rank], number = other;
            }
            distance -= margin;
            if (sample == 0) {
                if (distance > nearest() + 2 * radius) return true;
                continue;
            }
            const double tie = 4 * zoning.tie;
            a_wins &= a.to_foot[sample] <= distance + (a.number < number ? tie : -tie);
            b_wins &= b.to_foot[sample] <= distance + (b.number < number ? tie : -tie);
        }
        return a_wins || b_wins;
    }

    DEVICE double narrow_error(const Zone& a, const Zone& b) const {
        const double least = nearest() - radius;
        if (!(least > 3 * radius && 2 * length_of(a.foot - b.foot) < least)) return INF;
        const double2 away = a.foot - places[0];
        const double2 across = (1 / length_of(away)) * double2{away.y, -away.x};
        double lowest = INF, highest = -INF, a_moves = 0, b_moves = 0;
        for (int sample = 0; sample < 5; ++sample) {
            const double offset = dot(b.feet[sample] - a.feet[sample], across);
            lowest = min(lowest, offset), highest = max(highest, offset);
            a_moves = max(a_moves, squared(a.feet[sample] - a.foot));
            b_moves = max(b_moves, squared(b.feet[sample] - b.foot));
        }
        const double slack = zoning.tolerance / 16;
        if (lowest < -slack && highest > slack) return INF;
        return radius * 2 * (sqrt(a_moves) + sqrt(b_moves) + radius) / (3 * least);
    }

    DEVICE double border_error(const Zone& a) const {
        i64 rival = found[0].targets[1];
        for (int sample = 4; sample > 0; --sample)
            if (found[sample].targets[0] != a.number) rival = found[sample].targets[0];
        const Zone b = zone(rival);
        if (!a.is_always_seen || !b.is_always_seen) return INF;
        if (!excludes_others(a, b) || !(is_within(a) || is_within(b))) return INF;
        return fmin((a.excess + b.excess) / (2 * length_of(a.foot - b.foot)), narrow_error(a, b));
    }

   public:
    const double2 places[5];
    RankedTargets found[5];

    DEVICE CellSamples(const PlanarZoning& given, double2 low, double2 high, double cell_radius)
        : zoning(given),
          radius(cell_radius),
          places{0.5 * (low + high), low, {high.x, low.y}, high, {low.x, high.y}} {}

    DEVICE CellVerdict verdict() const {
        const Zone first = zone(found[0].targets[0]);
        double error;
        if (!excludes_others(first, first)) {
            error = border_error(first);
        } else if (is_within(first)) {
            const double margin = zoning.tolerance / 16;
            const bool is_clear = is_within(first, margin) && excludes_others(first, first, margin);
            return is_clear ? CLEAR_CELL : SIMPLE_CELL;
        } else {
            error = first.is_always_seen ? (first.excess + radius * radius) / (2 * zoning.distance)
                                         : INF;
        }
        return error <= zoning.allowed ? SIMPLE_CELL : UNKNOWN_CELL;
    }
};

// Remembers the last searches from corners, since the cells that share one mostly follow each
// other.
class RecentCorners {
    enum { BITS = 6 };
    double2 points[1 << BITS];
    double limits[1 << BITS] = {};
    RankedTargets found[1 << BITS];

   public:
    DEVICE const RankedTargets& nearest(const SharedSearch<MOST_RANKS>& search, EdgeList list,
                                        double2 p, double limit) {
        unsigned long long bits[2];
        memcpy(bits, &p, sizeof bits);
        const int at = (bits[0] * 0x9E3779B97F4A7C15 + bits[1] * 0xC2B2AE3D27D4EB4F) >> (64 - BITS);
        // Cells of one size differ in their last digits, and so do their limits.
        if (fabs(limits[at] - limit) > 1e-9 * limit || !(points[at] == p))
            points[at] = p, limits[at] = limit, found[at] = search.nearest(list, p, limit);
        return found[at];
    }
};

// In these kernels one item is a run of SHARING_RUN cells, points or steps, of which there are
// `count` in all.

// Gives each cell its verdict, its radius, and the zones nearest to its centre.
KERNEL sample_planar_cells(i64 first, i64, IndexedTargets index, PlanarZoning zoning, i64 count,
                           void* scratch, const double2* cells, i64* verdicts, double* radii,
                           NearestZones centres) {
    const SharedSearch<MOST_RANKS> search(index, zoning.tie);
    RecentCorners corners;
    for (i64 i = first * SHARING_RUN; i < min(count, (first + 1) * SHARING_RUN); ++i)
        radii[i] = length_of(cells[2 * i + 1] - cells[2 * i]) / 2 * (1 + 1e-3);
    const auto region = [&](i64 i) {
        return SearchRegion::between(cells[2 * i], cells[2 * i + 1],
                                     zoning.distance + 2 * radii[i]);
    };
    const auto verdict_on = [&](i64 i, EdgeList list) {
        const double2 low = cells[2 * i], high = cells[2 * i + 1];
        const double radius = radii[i];
        CellSamples samples(zoning, low, high, radius);
        samples.found[0] = search.nearest(list, samples.places[0], zoning.distance + radius);
        store_zones(centres, i, samples.found[0]);
        const double nearest = samples.found[0].distances[0],
                     second = samples.found[0].distances[1];
        if (nearest == INF || (nearest + radius < zoning.distance && nearest + 2 * radius < second))
            return CLEAR_CELL;
        if (2 * radius <= zoning.allowed) return ANY_CELL;
        for (int at = 1; at < 5; ++at)
            samples.found[at] =
                corners.nearest(search, list, samples.places[at], zoning.distance + 2 * radius);
        return samples.verdict();
    };
    search.for_each_item(
        first, count, region, [&](i64 i, EdgeList list) { verdicts[i] = verdict_on(i, list); },
        scratch);
}

// Finds the nearest zone to each point. They are taken in the `order` given.
KERNEL nearest_planar_zones(i64 first, i64, IndexedTargets index, PlanarZoning zoning, i64 count,
                            void* scratch, const double2* points, const i64* order,
                            NearestZones out) {
    const SharedSearch<1> search(index, zoning.tie);
    const auto region = [&](i64 i) {
        return SearchRegion::between(points[order[i]], points[order[i]], zoning.distance);
    };
    const auto find = [&](i64 i, EdgeList list) {
        store_zones(out, order[i], search.nearest(list, points[order[i]], zoning.distance));
    };
    search.for_each_item(first, count, region, find, scratch);
}

// A stretch of a cell's side on which a zone ends, with the nearest place to each of its ends.
class BorderStep {
   public:
    double2 ends[2], feet[2];

    // The share of the step at which its two feet are equally far. An end that is in no zone has no
    // foot, and counts as being exactly at the distance.
    DEVICE double guess(double distance) const {
        const auto apart = [&](int end, int foot) {
            return isnan(feet[foot].x) ? distance * distance : squared(ends[end] - feet[foot]);
        };
        const double before = apart(0, 0) - apart(0, 1), after = apart(1, 0) - apart(1, 1);
        return after > before ? min(max(before / (before - after), 0.0), 1.0) : 0.5;
    }
};

// Finds where each step leaves the zone in which it starts, to within `precision`.
KERNEL locate_planar_borders(i64 first, i64, IndexedTargets index, PlanarZoning zoning, i64 count,
                             void* scratch, const double2* ends, const double2* feet,
                             const i64* zones, const i64* order, double precision, double2* out) {
    const SharedSearch<1> search(index, zoning.tie);
    const auto region = [&](i64 i) {
        return SearchRegion::between(ends[2 * order[i]], ends[2 * order[i] + 1], zoning.distance);
    };
    const auto locate = [&](i64 i, EdgeList list) {
        const i64 row = order[i];
        BorderStep step = {{ends[2 * row], ends[2 * row + 1]}, {feet[2 * row], feet[2 * row + 1]}};
        for (int attempt = 0;; ++attempt) {
            const double2 start = step.ends[0], way = step.ends[1] - start;
            const double length = length_of(way);
            const double share = attempt < BORDER_GUESSES ? step.guess(zoning.distance) : 0.5;
            out[row] = start + share * way;
            if (!(length > precision)) return;
            const double margin = 0.45 * precision / length;
            for (int look = 0, end = 0; look < 2 && end == 0; ++look) {
                const double at = look ? share + margin : share - margin;
                const double2 probe = start + min(max(at, 0.0), 1.0) * way;
                const RankedTargets seen = search.nearest(list, probe, zoning.distance);
                end = seen.targets[0] == zones[row] ? 0 : 1;
                step.ends[end] = probe, step.feet[end] = seen.feet[0];
            }
        }
    };
    search.for_each_item(first, count, region, locate, scratch);
}
