// Several steps of a tile at once on a CPU. The tile is swept from the top, and each step follows
// one row behind the last, so only a few rows have to stay in the cache. No product is fused, so
// the numbers are those of cpu.py.
#include "../../runtime/native/simd.h"
#include "plate.cuh"

#define FRONT_STEPS 16
#define FRONT_ROWS 18      // One for each step, the next, and one to spare.
#define FRONT_COLUMNS 224  // That a tile keeps.
#define FRONT_PITCH 272    // With two halos, and a vector's room on either side.
#define FRONT_MARGIN 8

// `weights` is 1 in the fixed cells that count, and `has_fixed` says whether there are any.
struct alignas(64) FrontRow {
    typedef double Run[FRONT_PITCH];
    Run u, response, east, south, gain, leak, weights;
    bool has_fixed;

    // Cell `i` of the run is the plate's column `left + i`.
    void read(const Plate& plate, const double* state, int row, int left, double step) {
        const bool is_there = row >= 0 && row < plate.rows;
        const int first = max(-left, 0);
        const int stop = is_there ? min((int)plate.columns - left, FRONT_PITCH) : first;
        const auto fill = [&](double* run, const PlateTable& table, double factor) {
            for (int i = 0; i < first; ++i) run[i] = 0;
            for (int i = stop; i < FRONT_PITCH; ++i) run[i] = 0;
            if (!is_there) return;
            const double* from = table.values + row * table.pitch;
            if (table.stride)
                for (int i = first; i < stop; ++i) run[i] = from[left + i] * factor;
            else
                for (int i = first; i < stop; ++i) run[i] = *from * factor;
        };
        fill(u, {state, plate.columns, 1}, 1), fill(response, plate.response, step);
        fill(east, plate.east, 1), fill(south, plate.south, row + 1 < plate.rows);
        fill(gain, plate.gain, 1), fill(leak, plate.leak, 1);
        has_fixed = false;
        if (!is_there) return;
        east[stop - 1] = 0;
        if (plate.kinds) close_off(plate, row, left, first, stop);
    }

    void close_off(const Plate& plate, int row, int left, int first, int stop) {
        const u8* own = plate.kinds + row * plate.columns;
        const u8* below = row + 1 < plate.rows ? own + plate.columns : own;
        u8 any = 0;
        for (int i = first; i < stop; ++i) any |= own[left + i] | below[left + i];
        if (!any) return;
        for (int i = 0; i < FRONT_PITCH; ++i) weights[i] = 0;
        for (int i = first; i < stop; ++i) {
            const int kind = own[left + i];
            if (kind != FREE_CELL) response[i] = gain[i] = leak[i] = 0;
            if (kind == VOID_CELL) east[i] = east[max(i - 1, 0)] = 0;
            if (kind == VOID_CELL || below[left + i] == VOID_CELL) south[i] = 0;
            if (kind == FIXED_CELL) weights[i] = 1, has_fixed = true;
        }
    }

    // One step of the cells from `first` to `stop`, in place. `north` has what flowed through their
    // top faces, and gets the bottom ones'. `counts` is 1 in the columns that add to the sums.
    template <bool HAS_FIXED>
    DEVICE void advance(const double* under, double* north, const double* counts, int first,
                        int stop, Doubles& leaked, Doubles& held) {
        Doubles before = load(u + first - 1);
        for (int i = first; i < stop; i += LANES<double>) {
            const auto at = [&](const double* run) { return load(run + i); };
            const Doubles own = at(u), west = at(east - 1) * (own - before);
            before = at(u + LANES<double> - 1);
            const Doubles across = at(east) * (at(u + 1) - own);
            const Doubles down = at(south) * (at(under) - own), lost = at(leak) * own;
            const Doubles net = (across - west) + (down - at(north)) + (at(gain) - lost);
            store(u + i, own + at(response) * net), store(north + i, down);
            leaked = fused(lost, at(counts), leaked);
            if (HAS_FIXED) held = fused(net * at(weights), at(counts), held);
        }
    }
};

struct Front {
    FrontRow rows[FRONT_ROWS];
    double north[FRONT_STEPS][FRONT_PITCH], counts[FRONT_PITCH];
};

// An item is a tile of `region`, `tall` rows high. `sums` gains those of the `counted` cells.
KERNEL step_wavefronts(i64 first, i64 last, Plate plate, const double* state, double* result,
                       Window region, Window counted, i64 tall, i64 steps, double step,
                       void* scratch, double* sums) {
    Front& front = *(Front*)(((unsigned long long)scratch + 63) / 64 * 64);
    const i64 across = (region.right - region.left + FRONT_COLUMNS - 1) / FRONT_COLUMNS;
    const int top = region.top + first / across * tall, bottom = min(top + tall, region.bottom);
    const int left = region.left + first % across * FRONT_COLUMNS;
    const int width = min(region.right - left, (i64)FRONT_COLUMNS),
              own = FRONT_MARGIN + FRONT_STEPS;
    for (int i = 0; i < FRONT_PITCH; ++i) {
        const int column = left - own + i;
        front.counts[i] =
            i >= own && i < own + width && column >= counted.left && column < counted.right;
        for (int level = 0; level < steps; ++level) front.north[level][i] = 0;
    }
    const int start = max(top - (int)steps, 0);
    const auto row_at = [&](int row) -> FrontRow& { return front.rows[row % FRONT_ROWS]; };
    row_at(start).read(plate, state, start, left - own, step);
    Doubles leaked = {}, held = {};
    for (int lead = start; lead < bottom + steps - 1; ++lead) {
        row_at(lead + 1).read(plate, state, lead + 1, left - own, step);
        for (int level = 0; level < steps; ++level) {
            const int row = lead - level, halo = steps - 1 - level;
            // The row above the needed ones is stepped too, for what flows out of it.
            if (row < max(top - halo - 1, 0) || row >= min(bottom + halo, (int)plate.rows))
                continue;
            const int from = max(own - halo, own - left) / LANES<double> * LANES<double>;
            const int to = min(own + width + halo, own + (int)plate.columns - left);
            FrontRow& cells = row_at(row);
            const double* under = row_at(row + 1).u;
            Doubles lost = {}, taken = {};
            if (cells.has_fixed)
                cells.advance<true>(under, front.north[level], front.counts, from, to, lost, taken);
            else
                cells.advance<false>(under, front.north[level], front.counts, from, to, lost,
                                     taken);
            if (row >= max(top, (int)counted.top) && row < min(bottom, (int)counted.bottom))
                leaked += lost, held += taken;
        }
        const int finished = lead - steps + 1;
        if (finished >= top)
            memcpy(result + finished * plate.columns + left, row_at(finished).u + own, 8 * width);
    }
    for (int lane = 0; lane < LANES<double>; ++lane) sums[0] += leaked[lane], sums[1] += held[lane];
}
