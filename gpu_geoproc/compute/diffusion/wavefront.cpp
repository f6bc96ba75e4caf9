// Diffusion on a CPU, by wavefront temporal blocking. A tile takes several steps at once. It is
// swept from the top, and each step follows one row behind the last, so only a few rows have to
// stay in the cache. No product is fused, so the numbers are those of cpu.py.
#include "../../runtime/native/simd.h"
#include "domain.cuh"

#define FRONT_STEPS 16
#define FRONT_ROWS 18      // One for each step, the next, and one to spare.
#define FRONT_COLUMNS 224  // The columns of a tile, without its halos.
#define FRONT_PITCH 272    // With two halos, and a vector's room on either side.
#define FRONT_MARGIN 8

// The steps wait for the cache, so an even row, whose cells differ only in `u` and `gain`, keeps
// its other coefficients as single numbers.
enum RowKind { EVEN_ROW, UNEVEN_ROW, ROW_WITH_FIXED };

// What a tile's rows have in common. Cell `i` of a run is the domain's column `left + i`.
struct alignas(64) FrontColumns {
    double counts[FRONT_PITCH];  // 1 in the columns that add to the sums.
    double open[FRONT_PITCH];    // 1 where there is a cell on both sides of the east face.
    int left, first, stop;       // The cells from `first` to `stop` are on the domain.
};

// `weights` is 1 in the fixed cells.
struct alignas(64) FrontRow {
    typedef double Run[FRONT_PITCH];
    Run u, gain, response, east, south, leak, weights;
    struct {
        double response, east, south, leak;
    } even;
    RowKind kind;

    void read(const Domain& domain, const double* state, int row, const FrontColumns& columns,
              double step) {
        if (row >= domain.rows) {
            for (double& value : u) value = 0;
            return;
        }
        const int left = columns.left, first = columns.first, stop = columns.stop;
        const auto fill = [&](double* run, const CoefficientTable& table, double factor) {
            for (int i = 0; i < first; ++i) run[i] = 0;
            for (int i = stop; i < FRONT_PITCH; ++i) run[i] = 0;
            const double* from = table.values + row * table.pitch;
            if (table.stride)
                for (int i = first; i < stop; ++i) run[i] = from[left + i] * factor;
            else
                for (int i = first; i < stop; ++i) run[i] = *from * factor;
        };
        fill(u, {state, domain.columns, 1}, 1), fill(gain, domain.gain, 1);

        const bool has_below = row + 1 < domain.rows;
        const u8* own = domain.kinds ? domain.kinds + row * domain.columns : nullptr;
        const u8* below = own && has_below ? own + domain.columns : own;
        u8 is_closed = 0;
        if (own)
            for (int i = first; i < stop; ++i) is_closed |= own[left + i] | below[left + i];
        if (!(is_closed | domain.response.stride | domain.east.stride | domain.south.stride |
              domain.leak.stride)) {
            even = {domain.response.at(row, 0) * step, domain.east.at(row, 0),
                    domain.south.at(row, 0) * has_below, domain.leak.at(row, 0)};
            kind = EVEN_ROW;
            return;
        }
        fill(response, domain.response, step), fill(leak, domain.leak, 1);
        fill(east, domain.east, 1), fill(south, domain.south, has_below);
        east[stop - 1] = 0;
        kind = UNEVEN_ROW;
        if (is_closed) close_off(own, below, columns);
    }

    void close_off(const u8* own, const u8* below, const FrontColumns& columns) {
        for (int i = 0; i < FRONT_PITCH; ++i) weights[i] = 0;
        for (int i = columns.first; i < columns.stop; ++i) {
            const int cell = own[columns.left + i];
            if (cell != FREE_CELL) response[i] = gain[i] = leak[i] = 0;
            if (cell == VOID_CELL) east[i] = east[max(i - 1, 0)] = 0;
            if (cell == VOID_CELL || below[columns.left + i] == VOID_CELL) south[i] = 0;
            if (cell == FIXED_CELL) weights[i] = 1, kind = ROW_WITH_FIXED;
        }
    }

    // Takes one step of the cells from `first` to `stop`, in place. `north` has what flowed through
    // their top faces, and gets what flows through the bottom ones.
    template <RowKind KIND>
    DEVICE void advance(const double* under, double* north, const FrontColumns& columns, int first,
                        int stop, Doubles& leaked, Doubles& held) {
        const auto same = even;
        Doubles across = {};  // The first cell lies beyond the halo, or at the domain's edge.
        for (int i = first; i < stop; i += LANES<double>) {
            const auto at = [&](const double* run) { return load(run + i); };
            const auto of = [&](const double* run, double value) {
                return KIND == EVEN_ROW ? splat(value) : at(run);
            };
            const Doubles own = at(u), before = across;
            across =
                (KIND == EVEN_ROW ? same.east * at(columns.open) : at(east)) * (at(u + 1) - own);
            const Doubles west = shifted_in(before, across);
            const Doubles down = of(south, same.south) * (at(under) - own);
            const Doubles lost = of(leak, same.leak) * own;
            const Doubles net = (across - west) + (down - at(north)) + (at(gain) - lost);
            store(u + i, own + of(response, same.response) * net), store(north + i, down);
            leaked = fused(lost, at(columns.counts), leaked);
            if (KIND == ROW_WITH_FIXED) held = fused(net * at(weights), at(columns.counts), held);
        }
    }
};

struct Front {
    FrontColumns columns;
    FrontRow rows[FRONT_ROWS];
    double north[FRONT_STEPS][FRONT_PITCH];
};

// Prefetches a share of the row that is read next. The CPU cannot foresee it, since it lies far
// from the last.
DEVICE void fetch_ahead(const CoefficientTable& table, int row, const FrontColumns& columns,
                        int level) {
    if (!table.stride) return;
    const double* from = table.values + row * table.pitch;
    for (int i = columns.first + 8 * level; i < columns.stop; i += 8 * FRONT_STEPS)
        __builtin_prefetch(from + columns.left + i, 0, 2);
}

// Steps the domain. An item is a tile of `region`, `tall` rows high. `sums` gains the two sums over
// the `counted` cells.
KERNEL step_wavefronts(i64 first, i64 last, Domain domain, const double* state, double* result,
                       Window region, Window counted, i64 tall, i64 steps, double step,
                       void* scratch, double* sums) {
    Front& front = *(Front*)(((unsigned long long)scratch + 63) / 64 * 64);
    const i64 across = (region.right - region.left + FRONT_COLUMNS - 1) / FRONT_COLUMNS;
    const int top = region.top + first / across * tall, bottom = min(top + tall, region.bottom);
    const int left = region.left + first % across * FRONT_COLUMNS;
    const int width = min(region.right - left, (i64)FRONT_COLUMNS),
              own = FRONT_MARGIN + FRONT_STEPS;
    FrontColumns& columns = front.columns;
    columns.left = left - own, columns.first = max(own - left, 0);
    columns.stop = min((int)domain.columns - columns.left, FRONT_PITCH);
    for (int i = 0; i < FRONT_PITCH; ++i) {
        const int column = columns.left + i;
        columns.counts[i] =
            i >= own && i < own + width && column >= counted.left && column < counted.right;
        columns.open[i] = i >= columns.first && i + 1 < columns.stop;
        for (int level = 0; level < steps; ++level) front.north[level][i] = 0;
    }
    const int start = max(top - (int)steps, 0);
    const auto row_at = [&](int row) -> FrontRow& { return front.rows[row % FRONT_ROWS]; };
    row_at(start).read(domain, state, start, columns, step);
    const CoefficientTable tables[] = {{state, domain.columns, 1},
                                       domain.gain,
                                       domain.response,
                                       domain.east,
                                       domain.south,
                                       domain.leak};
    Doubles leaked = {}, held = {};
    for (int lead = start; lead < bottom + steps - 1; ++lead) {
        row_at(lead + 1).read(domain, state, lead + 1, columns, step);
        for (int level = 0; level < steps; ++level) {
            if (lead + 2 < domain.rows)
                for (const CoefficientTable& table : tables)
                    fetch_ahead(table, lead + 2, columns, level);
            const int row = lead - level, halo = steps - 1 - level;
            // The row above the needed ones is stepped too, for what flows out of it.
            if (row < max(top - halo - 1, 0) || row >= min(bottom + halo, (int)domain.rows))
                continue;
            const int from = max(own - halo - 1, own - left) / LANES<double> * LANES<double>;
            const int to = min(own + width + halo, own + (int)domain.columns - left);
            FrontRow& cells = row_at(row);
            const double* under = row_at(row + 1).u;
            Doubles lost = {}, taken = {};
            double* north = front.north[level];
            if (cells.kind == EVEN_ROW)
                cells.advance<EVEN_ROW>(under, north, columns, from, to, lost, taken);
            else if (cells.kind == UNEVEN_ROW)
                cells.advance<UNEVEN_ROW>(under, north, columns, from, to, lost, taken);
            else
                cells.advance<ROW_WITH_FIXED>(under, north, columns, from, to, lost, taken);
            if (row >= max(top, (int)counted.top) && row < min(bottom, (int)counted.bottom))
                leaked += lost, held += taken;
        }
        const int finished = lead - steps + 1;
        if (finished >= top)
            memcpy(result + finished * domain.columns + left, row_at(finished).u + own, 8 * width);
    }
    for (int lane = 0; lane < LANES<double>; ++lane) sums[0] += leaked[lane], sums[1] += held[lane];
}
