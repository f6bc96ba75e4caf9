// Diffusion on a GPU, by temporal blocking. A tile takes several steps at once, with a halo that
// goes stale by a cell in each: the pyramid of Che and others, "A performance study of
// general-purpose applications on graphics processors".
//
// Their tile lies in shared memory, where its loads and its arithmetic cannot overlap. Here a warp
// sweeps a tile from the top, and each step follows one row behind the last. So the few rows under
// way stay on the chip while the next is fetched. No product is fused, so the numbers are those of
// cpu.py.
#include "domain.cuh"

#define PYRAMID_STEPS 4
#define OWN_COLUMNS 2
#define ROWS_AHEAD 3

// On the CPU one thread plays the 32 lanes in turn.
#ifdef ON_CPU
#define PLAYED 32
#define OF_LANE(shift, field) lanes[min(max(k + shift, 0), 31)].field
#else
#define PLAYED 1
#define OF_LANE(shift, field) __shfl_sync(WHOLE_WARP, lanes[k].field, lane() + shift)
#endif
// Prefetches into L2. So few warps fit on the chip that their loads alone cannot keep the memory
// busy.
DEVICE void warm_cache(const double* place) {
#ifndef ON_CPU
    asm volatile("prefetch.global.L2 [%0];" ::"l"(place));
#endif
}

#define EACH_LANE for (int k = 0; k < PLAYED; ++k)
#define EACH_COLUMN _Pragma("unroll") for (int x = 0; x < OWN_COLUMNS; ++x)

// A lane's cells in one row. What only their own step needs waits in shared memory, since there are
// not enough registers for it.
struct OwnFaces {
    double east[OWN_COLUMNS], south[OWN_COLUMNS];
};
struct alignas(16) OwnCells {
    double response[OWN_COLUMNS], gain[OWN_COLUMNS], leak[OWN_COLUMNS];
};
typedef OwnCells Stash[PYRAMID_STEPS][128];

struct SweepLane {
    int column;
    unsigned fixed = 0;  // A bit for each cell under way, the newest lowest.
    OwnFaces rows[PYRAMID_STEPS] = {}, fetched_faces;
    OwnCells fetched;
    double u[PYRAMID_STEPS][OWN_COLUMNS] = {}, north[PYRAMID_STEPS][OWN_COLUMNS] = {};
    double fetched_under[OWN_COLUMNS], under[OWN_COLUMNS], across[OWN_COLUMNS], leaked = 0,
                                                                                held = 0;
    int kinds[OWN_COLUMNS + 1], kinds_under[OWN_COLUMNS];

    // Fetches a row's coefficients, and the state of the row under it. Nothing here waits for a
    // load.
    template <bool HAS_KINDS, bool IS_INNER>
    DEVICE void fetch(const Domain& domain, const double* state, int row) {
        const int rows = domain.rows, columns = domain.columns;
        const auto within = [](int i, int count) {
            return IS_INNER ? i : min(max(i, 0), count - 1);
        };
        const int y = within(row, rows), below = within(row + 1, rows);
        const auto inside = [&](int x) { return within(column + x, columns); };
        EACH_COLUMN {
            fetched.response[x] = domain.response.at(y, inside(x));
            fetched_faces.east[x] = domain.east.at(y, inside(x));
            fetched_faces.south[x] = domain.south.at(y, inside(x));
            fetched.gain[x] = domain.gain.at(y, inside(x));
            fetched.leak[x] = domain.leak.at(y, inside(x));
            fetched_under[x] = state[below * domain.columns + inside(x)];
            kinds[x] = HAS_KINDS ? domain.kinds[y * domain.columns + inside(x)] : 0;
            kinds_under[x] = HAS_KINDS ? domain.kinds[below * domain.columns + inside(x)] : 0;
        }
        const i64 ahead = min(max(row + ROWS_AHEAD, 0), rows - 1) * domain.columns + inside(0);
        warm_cache(state + ahead);
        if (domain.gain.stride) warm_cache(domain.gain.values + ahead);
        kinds[OWN_COLUMNS] = HAS_KINDS ? domain.kinds[y * domain.columns + inside(OWN_COLUMNS)] : 0;
    }

    // Closes the faces of voids and edges in what was fetched.
    template <bool IS_INNER>
    DEVICE void take(const Domain& domain, int row, double step, OwnFaces& faces, OwnCells& cells) {
        const auto is_there = [&](int kind, int down, int x) {
            return kind != VOID_CELL &&
                   (IS_INNER || ((unsigned)(row + down) < (unsigned)domain.rows &&
                                 (unsigned)(column + x) < (unsigned)domain.columns));
        };
        fixed <<= OWN_COLUMNS;
        EACH_COLUMN {
            const bool is_own = is_there(kinds[x], 0, x), is_free = is_own && kinds[x] == FREE_CELL;
            cells.response[x] = is_free ? __dmul_rn(fetched.response[x], step) : 0;
            cells.gain[x] = is_free ? fetched.gain[x] : 0;
            cells.leak[x] = is_free ? fetched.leak[x] : 0;
            faces.east[x] = is_own && is_there(kinds[x + 1], 0, x + 1) ? fetched_faces.east[x] : 0;
            faces.south[x] = is_own && is_there(kinds_under[x], 1, x) ? fetched_faces.south[x] : 0;
            fixed |= (is_own && kinds[x] == FIXED_CELL) << x;
            under[x] = fetched_under[x];
        }
    }

    DEVICE void flow_east(const OwnFaces& faces, int level, double beyond) {
        EACH_COLUMN {
            const double right = x + 1 < OWN_COLUMNS ? u[level][(x + 1) % OWN_COLUMNS] : beyond;
            across[x] = __dmul_rn(faces.east[x], right - u[level][x]);
        }
    }

    // Takes one time step of a row at this level, and leaves the result in `under` for the next
    // level. `weight` is 1 if the row counts in the sums.
    template <bool HAS_KINDS>
    DEVICE void advance(const OwnFaces& faces, const OwnCells cells, int level, double west,
                        double weight, bool is_idle) {
        EACH_COLUMN {
            const double own = u[level][x], down = __dmul_rn(faces.south[x], under[x] - own);
            const double lost = __dmul_rn(cells.leak[x], own);
            const double net =
                (across[x] - west) + (down - north[level][x]) + (cells.gain[x] - lost);
            u[level][x] = under[x], north[level][x] = down, west = across[x];
            under[x] = is_idle ? own : own + __dmul_rn(cells.response[x], net);
            leaked += lost * weight;
            if (HAS_KINDS && fixed >> (level * OWN_COLUMNS + x) & 1) held += net * weight;
        }
    }
};

// `IS_FULL` says that all the pyramid's steps are taken, and `IS_INNER` that no edge is near.
template <bool HAS_KINDS, bool IS_FULL, bool IS_INNER>
DEVICE void sweep_tile(const Domain& domain, const double* state, double* result,
                       const Window& tile, const Window& counted, int steps, double step,
                       double* sums, Stash& stash) {
    SweepLane lanes[PLAYED];
    const int top = tile.top, bottom = tile.bottom, start = top - PYRAMID_STEPS - 1;
    const int first_counted = max(tile.top, counted.top),
              stop_counted = min(tile.bottom, counted.bottom);
    EACH_LANE {
        lanes[k].column = tile.left - PYRAMID_STEPS + (lane() + k) * OWN_COLUMNS;
        for (int slot = 0; slot < PYRAMID_STEPS; ++slot) stash[slot][threadIdx.x + k] = {};
        lanes[k].fetch<HAS_KINDS, IS_INNER>(domain, state, start);
    }
    // `reader` always equals threadIdx.x. If the compiler could tell, it would keep the stash in
    // registers.
    const int reader = threadIdx.x + (steps > PYRAMID_STEPS);
    // Unrolled this far, each row keeps its registers.
    for (int round = start; round < bottom + PYRAMID_STEPS - 1; round += PYRAMID_STEPS) {
#pragma unroll
        for (int slot = 0; slot < PYRAMID_STEPS; ++slot) {
            const int lead = round + slot, finished = lead - PYRAMID_STEPS + 1;
            EACH_LANE {
                lanes[k].take<IS_INNER>(domain, lead, step, lanes[k].rows[slot],
                                        stash[slot][threadIdx.x + k]);
                lanes[k].fetch<HAS_KINDS, IS_INNER>(domain, state, lead + 1);
            }
#pragma unroll
            for (int level = 0; level < PYRAMID_STEPS; ++level) {
                const int row = lead - level, own = (slot - level + PYRAMID_STEPS) % PYRAMID_STEPS;
                const bool is_idle = !IS_FULL && level >= steps;
                const double weight = row >= first_counted && row < stop_counted && !is_idle;
                EACH_LANE lanes[k].flow_east(lanes[k].rows[own], level, OF_LANE(1, u[level][0]));
                EACH_LANE lanes[k].advance<HAS_KINDS>(lanes[k].rows[own], stash[own][reader + k],
                                                      level, OF_LANE(-1, across[OWN_COLUMNS - 1]),
                                                      weight, is_idle);
            }
            EACH_LANE EACH_COLUMN {
                const int column = lanes[k].column + x;
                if (finished >= top && finished < bottom && column >= (int)tile.left &&
                    column < (int)tile.right)
                    result[finished * domain.columns + column] = lanes[k].under[x];
            }
        }
    }
    EACH_LANE {
        const int column = lanes[k].column;
        const bool counts =
            column >= max(tile.left, counted.left) && column < min(tile.right, counted.right);
        const double leaked = warp_sum(counts ? lanes[k].leaked : 0);
        const double held = warp_sum(counts ? lanes[k].held : 0);
        if (lane() == 0) sums[0] += leaked, sums[1] += held;
    }
}

// Steps the domain, with a warp for each tile. A tile is `tall` rows high, and has two `sums` over
// its `counted` cells.
KERNEL step_pyramids(i64 first, i64 last, Domain domain, const double* __restrict__ state,
                     double* __restrict__ result, Window counted, i64 tall, i64 steps, double step,
                     double* __restrict__ sums) {
    const i64 i = first + thread_index() / WARP, wide = 32 * OWN_COLUMNS - 2 * PYRAMID_STEPS;
    if (i >= last) return;
    const i64 across = (domain.columns + wide - 1) / wide, top = i / across * tall,
              left = i % across * wide;
    const Window tile = {top, left, min(top + tall, domain.rows), min(left + wide, domain.columns)};
    __shared__ Stash stash;
#define SWEEP(...) \
    sweep_tile<__VA_ARGS__>(domain, state, result, tile, counted, steps, step, sums + 2 * i, stash)
    // The sweep reads up to twice its steps past the bottom, to finish a round.
    const bool is_inner = top > PYRAMID_STEPS && tile.bottom + 2 * PYRAMID_STEPS < domain.rows &&
                          left >= PYRAMID_STEPS && left + wide + PYRAMID_STEPS < domain.columns;
    if (steps < PYRAMID_STEPS)
        domain.kinds ? SWEEP(true, false, false) : SWEEP(false, false, false);
    else if (domain.kinds)
        SWEEP(true, true, false);
    else
        is_inner ? SWEEP(false, true, true) : SWEEP(false, true, false);
}
