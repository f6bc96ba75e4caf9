// Sweeps a wedge of directions outward from a viewpoint, and marks the cells that reach its
// horizon.
//
// Rings are taken in bands, and each band in narrow sectors. A straight floor under a sector's
// horizon shows at once that most of its rings are hidden and change nothing. A cell that ties with
// the horizon is settled by the definition's own march.
#include "../../../runtime/native/simd.h"
#include "horizon.h"
#include "sight.cuh"

#define BAND_RINGS 16
#define SECTOR_CELLS 16
#define WEDGE_CELLS 512
#define BAND_PITCH (WEDGE_CELLS + BAND_RINGS + 24)
#define RING_STRETCHES (3 * (SECTOR_CELLS + 4) + 2)

// What a sweep finds, over a window: whether a target is seen, and the least height at which it is.
struct SweepResult {
    bool* seen;
    float* needed;  // Null unless heights are wanted.
    Window window;

    DEVICE i64 index(int row, int column) const {
        return (row - window.top) * (window.right - window.left) + column - window.left;
    }
};

// One thread's working memory.
struct SweepScratch {
    double* band;               // BAND_RINGS + 3 rows of BAND_PITCH.
    HorizonSegment* stretches;  // Four lists of `room`.
    // Each column of the result has the sine and cosine of half its longitude from the viewpoint.
    double2* meridians;
    i64 room;
};

// An eighth of a viewpoint's surroundings, and the rings and cells along them that lie in a window.
struct Octant {
    int row_per_x, column_per_x, row_per_y, column_per_y, x0, x1, y0, y1;

    DEVICE Octant(const Viewpoint& viewpoint, const Window& window, int number) {
        const int down = number & 1 ? -1 : 1, across = number & 2 ? -1 : 1;
        const int row = (int)viewpoint.row, column = (int)viewpoint.column;
        const int top = down * ((int)window.top - row),
                  bottom = down * ((int)window.bottom - 1 - row);
        const int left = across * ((int)window.left - column);
        const int right = across * ((int)window.right - 1 - column);
        const int rows[] = {max(min(top, bottom), 0), max(top, bottom)};
        const int columns[] = {max(min(left, right), 0), max(left, right)};
        const bool rings_are_rows = number & 4;
        const int *xs = rings_are_rows ? rows : columns, *ys = rings_are_rows ? columns : rows;
        row_per_x = rings_are_rows ? down : 0, row_per_y = down - row_per_x;
        column_per_y = rings_are_rows ? across : 0, column_per_x = across - column_per_y;
        x0 = max(max(xs[0], ys[0]), 1), x1 = xs[1], y0 = ys[0], y1 = min(ys[1], x1);
    }

    DEVICE bool is_empty() const { return x0 > x1 || y0 > y1; }
};

// Returns the direction just above t that no cell lies on, since no ring is a multiple of 2^30.
DEVICE double between_cells(double t) { return (2 * floor(t * 0x1p29) + 1) * 0x1p-30; }

struct Sweep {
    const Patch& patch;
    const Ground& ground;
    const Viewpoint& viewpoint;
    const Octant octant;
    const SweepResult& result;
    const SweepScratch& scratch;
    const int eye_row = (int)viewpoint.row, eye_column = (int)viewpoint.column;
    int inner = 0, outer = 0, low = 0;  // The band's rings, and its first y.

    DEVICE int row(int x, int y) const {
        return eye_row + x * octant.row_per_x + y * octant.row_per_y;
    }
    DEVICE int column(int x, int y) const {
        return eye_column + x * octant.column_per_x + y * octant.column_per_y;
    }
    DEVICE double height(int x, int y) const {
        return lowered(patch, ground, viewpoint, row(x, y), column(x, y));
    }

    // Solves the cells in directions from `from` to `to`, both of which lie between cells.
    void wedge(double from, double to) {
        if (sweep_bands(from, to)) return;
        // The horizon has outgrown its lists. A narrower one is shorter, and a march needs none.
        if ((to - from) * octant.x1 > 1) {
            const double middle = between_cells((from + to) / 2);
            wedge(from, middle), wedge(middle, to);
            return;
        }
        for (int x = octant.x0; x <= octant.x1; ++x)
            for (int y = max((int)(from * x) + 1, octant.y0); y <= min((int)(to * x), octant.y1);
                 ++y)
                record(x, y, march(x, y));
    }

    // Solves the axis, with y = 0, or the diagonal, with y = x. They cross nothing but cells.
    void edge(int y_per_x) {
        double horizon = VOID;
        for (int x = 1; x <= (y_per_x ? octant.y1 : octant.x1); ++x) {
            const double own = height(x, x * y_per_x);
            if (x >= octant.x0 && x * y_per_x >= octant.y0)
                judge(x, x * y_per_x, horizon * x - own, horizon > ANY_HEIGHT ? fabs(horizon) : 0);
            horizon = max(horizon, (own - TOLERANCE) / x);
        }
    }

    DEVICE void record(int x, int y, double needed) const {
        const i64 cell = result.index(row(x, y), column(x, y));
        result.seen[cell] = needed <= viewpoint.target_height;
        if (result.needed) result.needed[cell] = (float)max(needed, 0.0);
    }

    // Records a cell, or marches it if it ties with the horizon. `size` is that of the terms of the
    // horizon's slope, which its rounding is relative to.
    DEVICE void judge(int x, int y, double needed, double size) const {
        if (patch.bare) {
            // The target stands on the ground, under the top that was measured.
            const double bare = patch.ground_at(row(x, y), column(x, y));
            needed += patch.at<double>(row(x, y), column(x, y)) - bare;
        }
        const double margin = 1e-8 + 2e-15 * x * size;
        const bool ties = fabs(needed - viewpoint.target_height) < margin || fabs(needed) < margin;
        record(x, y, ties ? march(x, y) : needed);
    }

    // Returns the least height at which the cell at ring n, m along it, is seen, by the definition.
    __noinline__ double march(int n, int m) const {
        double rise = VOID;
        for (int x = 1; x < n; ++x) {
            const int y = (i64)x * m / n, rest = (i64)x * m % n;
            const double corner = height(x, y);
            rise = max(rise, rise_to_clear(corner, height(x, y + (rest > 0)), rest, n, x, n));
            if (rest > 0 && rest < m)
                rise = max(rise, rise_to_clear(corner, height(x - 1, y), rest, m, y, m));
        }
        return rise - lowered_ground(patch, ground, viewpoint, row(n, m), column(n, m));
    }

    // Sweeps a wedge band by band. Returns false if a list ran out of room.
    bool sweep_bands(double from, double to) {
        HorizonSegment *before = scratch.stretches, *after = before + scratch.room;
        *before = open_sky(to);
        for (inner = 0; inner < octant.x1; inner = outer) {
            to = min(to, last_direction());
            if (to <= from) break;
            outer = min(inner + BAND_RINGS, octant.x1);
            load_band(from, to);
            const int sectors = (int)((to - from) * outer / SECTOR_CELLS) + 1;
            const HorizonSegment* old = before;
            int count = 0;
            double start = from, end;
            for (int number = 1; number <= sectors; ++number, start = end) {
                end = number < sectors ? between_cells(from + (to - from) * number / sectors) : to;
                while (old->end <= start) ++old;
                const HorizonSegment* raised = sweep_sector(old, start, end);
                if (!raised) return false;
                do {
                    if (count == scratch.room) return false;
                    count += !count || after[count - 1].base != raised->base ||
                             after[count - 1].tilt != raised->tilt;
                    after[count - 1] = {min(raised->end, end), raised->base, raised->tilt};
                } while (raised++->end < end);
            }
            HorizonSegment* const spare = before;
            before = after, after = spare;
        }
        return true;
    }

    // Beyond this direction, the rings after `inner` are outside the window or out of range.
    DEVICE double last_direction() const {
        const double per_x = octant.row_per_x ? viewpoint.least_height : viewpoint.least_width;
        const double per_y = octant.row_per_x ? viewpoint.least_width : viewpoint.least_height;
        const double most = viewpoint.max_distance * (1 + 1e-9) / (inner + 1);
        if (most < per_x) return 0;
        const double in_range = sqrt(most * most - per_x * per_x) / (per_y + 1e-300);
        return between_cells(min(1.0, min(in_range, (octant.y1 + 0.5) / (inner + 1))) + 0x1p-29);
    }

    // Returns a ring of the band, indexed by y: its lowered heights, less the tolerance.
    DEVICE double* ring(int x) const { return scratch.band + (x - inner) * BAND_PITCH - low; }

    void load_band(double from, double to) {
        low = (int)(from * inner);
        const int last = (int)(to * outer) + 1, high = min(last, octant.y1);
        if (patch.is_double)
            copy_heights((const double*)patch.heights, high);
        else
            copy_heights((const float*)patch.heights, high);
        lower_heights(high);
        for (int x = inner; x <= outer; ++x)
            for (int y = high + 1; y <= last; ++y) ring(x)[y] = VOID;
    }

    template <class Real>
    DEVICE void copy_heights(const Real* heights, int high) const {
        if (octant.row_per_x) {
            for (int x = inner; x <= outer; ++x) {
                const Real* cells = heights + patch.index(row(x, 0), eye_column);
                double* __restrict__ copy = ring(x);
                if (octant.column_per_y > 0)
                    for (int y = low; y <= high; ++y) copy[y] = cells[y];
                else
                    for (int y = low; y <= high; ++y) copy[y] = cells[-y];
            }
            return;
        }
        const int step = octant.column_per_x, rings = outer - inner, left = column(inner, 0);
        for (int y = low; y <= high; ++y) {
            const Real* cells = heights + patch.index(row(0, y), left);
            // Each row lies in another page, so the CPU does not fetch ahead by itself.
            if (outer + BAND_RINGS <= octant.x1) __builtin_prefetch(cells + 2 * BAND_RINGS * step);
            double* __restrict__ copy = ring(inner) + y;
            for (int x = 0; x <= rings; ++x) copy[x * BAND_PITCH] = cells[x * step];
        }
    }

    // A squared distance is made of a part for the row and one for the column. On the ellipsoid the
    // column's part also has a factor for the row.
    DEVICE double2 row_terms(int row) const {
        if (ground.meridian)
            return {ground.along_meridian(viewpoint, row),
                    4 * ground.meridian[row].x * viewpoint.axis};
        const double down = (row - viewpoint.row) * ground.height;
        return {down * down, 0};
    }

    DEVICE double2 column_terms(int column) const {
        if (!ground.meridian) {
            const double across = (column - viewpoint.column) * ground.width;
            return {across * across, 0};
        }
        const double sine = scratch.meridians[column - min((i64)eye_column, result.window.left)].x;
        return {0, sine * sine};
    }

    DEVICE void lower_heights(int high) const {
        double* __restrict__ parts = ring(inner + BAND_RINGS + 1);
        double* __restrict__ factors = ring(inner + BAND_RINGS + 2);
        for (int y = low; y <= high; ++y) {
            const double2 terms =
                octant.row_per_x ? column_terms(column(0, y)) : row_terms(row(0, y));
            parts[y] = terms.x, factors[y] = terms.y;
        }
        const Viewpoint own = viewpoint;
        for (int x = inner; x <= outer; ++x) {
            const double2 terms =
                octant.row_per_x ? row_terms(row(x, 0)) : column_terms(column(x, 0));
            double* __restrict__ heights = ring(x);
            const auto lower = [&](auto squared) {
                for (int y = low; y <= high; ++y)
                    heights[y] =
                        heights[y] - own.elevation - own.curvature * squared(y) - TOLERANCE;
            };
            if (ground.meridian)
                lower([&](int y) {
                    return Ground::bent(own, terms.x + parts[y], terms.y * factors[y]);
                });
            else
                lower([&](int y) { return terms.x + parts[y]; });
        }
    }

    // Returns a bit for each cell of ring x from `first` to `last` that, raised by `lift`, reaches
    // the horizon segment `floor`.
    DEVICE unsigned reaching(int x, int first, int last, const HorizonSegment& floor,
                             double lift) const {
        const Doubles start = floor.base * x - lift + floor.tilt * (lane_numbers() + (double)first);
        unsigned bits = 0;
        for (int cell = 0; cell <= last - first; cell += LANES<double>)
            bits |= lanes_at_least(load(ring(x) + first + cell), start + floor.tilt * cell) << cell;
        return bits & ((2u << (last - first)) - 1);
    }

    // Takes a sector through the band. Returns its new horizon, or null if that has no room.
    DEVICE const HorizonSegment* sweep_sector(const HorizonSegment* horizon, double from,
                                              double to) const {
        HorizonSegment *spare = scratch.stretches + 2 * scratch.room, *other = spare + scratch.room;
        int count = 1;
        while (horizon[count - 1].end < to) ++count;
        HorizonSegment floor = floor_under(horizon, from, to);
        bool is_floor_old = false;
        const double lift = result.needed ? -ANY_HEIGHT : viewpoint.target_height + 2 * TOLERANCE;

        int first = (int)(from * inner);
        unsigned above = inner ? reaching(inner, first, (int)(to * inner) + 1, floor, 0) : 0;
        for (int x = inner + 1; x <= outer; ++x) {
            const int shift = (int)(from * x) - first, last = (int)(to * x) + 1;
            first += shift;
            const unsigned above_before = above >> shift;
            const unsigned may_show = reaching(x, first, last, floor, lift);
            above = may_show ? reaching(x, first, last, floor, 0) : 0;
            if (may_show && x >= octant.x0) judge_ring(horizon, x, first, last, may_show);

            const unsigned may_hide = above | above_before;
            if (!may_hide) continue;
            HorizonSegment added[RING_STRETCHES];
            const int start = max(first + __builtin_ctz(may_hide) - 1, first);
            const int stop = min(first + 32 - __builtin_clz(may_hide), last);
            const int more = ring_stretches(ring(x - 1), ring(x), x, start, stop, added) - added;
            if (2 * (count + more) > scratch.room) return nullptr;
            if (const int merged = upper_envelope(horizon, added, from, to, spare)) {
                HorizonSegment* const full = spare;
                horizon = full, count = merged, spare = other, other = full;
                is_floor_old = true;
            } else if (is_floor_old) {
                floor = floor_under(horizon, from, to), is_floor_old = false;
            }
        }
        return horizon;
    }

    // Judges the cells of a ring whose bits are set. Its first and last lie outside the sector.
    DEVICE void judge_ring(const HorizonSegment* horizon, int x, int first, int last,
                           unsigned bits) const {
        for (bits &= (1u << (last - first)) - 2; bits; bits &= bits - 1) {
            const int y = first + __builtin_ctz(bits);
            const double own = ring(x)[y] + TOLERANCE, t = (double)y / x;
            if (y < octant.y0 || own < ANY_HEIGHT) continue;
            while (horizon->end < t) ++horizon;
            const bool is_open = horizon->base < ANY_HEIGHT;
            judge(x, y, horizon->slope_at(t) * x - own,
                  is_open ? 0 : fabs(horizon->base) + fabs(horizon->tilt));
        }
    }
};
