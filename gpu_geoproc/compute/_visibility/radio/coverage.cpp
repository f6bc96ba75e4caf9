// Signal levels on a CPU. Neighbouring cells that lie as many steps from a mast cross each grid
// line within a vector's width of each other. So the terrain between the mast and a block of cells
// is copied line by line, and a vector of paths then takes its points with a load and a shuffle.
#include "reception.cuh"

// A copy of the terrain between a mast and a block. The heights on line i, from `firsts[i]` across,
// start at `heights + offsets[i]`. Each of the layers has `room` of them.
struct Fan {
    float* heights;
    int *offsets, *firsts;
    const float* inverses;
    i64 room, layers;
};

// The points of the paths that end n lines out, from `across` cells to one side.
struct FanPoints {
    const Fan& fan;
    int n, across, line = 0, cell = 0, over = 0;
    Floats lanes, spread = {}, share;
    Ints near;
    const float* heights;

    DEVICE FanPoints(const Fan& fan, int n, int across) : fan(fan), n(n), across(across) {
        for (int lane = 0; lane < LANES<float>; ++lane) lanes[lane] = lane;
    }

    // Places are whole numbers of nths of a cell, which float32 holds exactly.
    DEVICE void next() {
        ++line, over += across, spread += lanes;
        const int carry = (over >= n) - (over < 0);
        cell += carry, over -= carry * n;
        heights = fan.heights + fan.offsets[line] + (cell - fan.firsts[line]);
        const Floats place = spread + (float)over, per_step = inverse(n);
        near = __builtin_convertvector(fused(place, per_step, per_step / 2), Ints);
        share = fused(__builtin_convertvector(near, Floats), splat(-(float)n), place) * per_step;
    }

    DEVICE Floats at(int layer, Floats origin) const {
        const float* own = heights + layer * fan.room;
        const Floats a = picked(own, near), b = picked(own + 1, near);
        return fused(share, b - a, a - origin);
    }

    DEVICE Floats inverse(int i) const { return splat(fan.inverses[i]); }
};

// The cells of a block whose paths cross rows, or columns, on one side of the mast. A cell is n
// lines out and m to the side.
struct BlockSide {
    const Viewpoint& viewpoint;
    bool by_rows;
    int sign, least_n, most_n, least_m, most_m;

    DEVICE BlockSide(const Viewpoint& viewpoint, const Window& block, int side)
        : viewpoint(viewpoint), by_rows(side < 2), sign(side % 2 ? -1 : 1) {
        const int top = block.top - viewpoint.row, bottom = block.bottom - 1 - viewpoint.row;
        const int left = block.left - viewpoint.column, right = block.right - 1 - viewpoint.column;
        const int near = sign * (by_rows ? top : left), far = sign * (by_rows ? bottom : right);
        least_n = max(min(near, far), side ? 1 : 0), most_n = max(near, far);
        least_m = max(by_rows ? left : top, -most_n),
        most_m = min(by_rows ? right : bottom, most_n);
    }

    DEVICE int row(int n, int m) const { return (int)viewpoint.row + (by_rows ? sign * n : m); }
    DEVICE int column(int n, int m) const {
        return (int)viewpoint.column + (by_rows ? m : sign * n);
    }

    void copy(const Patch& patch, const Fan& fan) const {
        const double near = max(least_n, 1), far = most_n;
        const double low = fmax(fmin(least_m / near, least_m / far), -1);
        const double high = fmin(fmax(most_m / near, most_m / far), 1);
        for (int line = 1, used = 0; line < most_n; ++line) {
            const int first = max((int)floor(low * line - 1e-6), min(least_m, 0));
            const int last = min((int)floor(high * line + 1e-6) + 1, max(most_m, 0));
            fan.offsets[line] = used, fan.firsts[line] = first;
            for (int m = first; m <= last; ++m, ++used) {
                const i64 i = patch.index(row(line, m), column(line, m));
                float* to = fan.heights + used;
                float rest;
                if (fan.layers == 1)
                    *to = ((const float*)patch.heights)[i];
                else
                    split_cell(patch, i, *to, to[fan.room],
                               fan.layers > 2 ? to[2 * fan.room] : rest);
            }
        }
    }

    void receive(const Reception& reception, const Fan& fan) const {
        const double ground = reception.patch.ground_at(viewpoint.row, viewpoint.column);
        const Foot<float> foot = foot_of(ground, viewpoint.elevation - ground);
        const Foot<Floats> start = {splat(foot.base), splat(foot.lift), splat(foot.height)};
        bool is_copied = false;
        for (int n = least_n; n <= most_n; ++n) {
            const int widest = n - !by_rows, last = min(most_m, widest);
            for (int m = max(least_m, -widest); m <= last; m += LANES<float>) {
                Budget budgets[LANES<float>];
                Foot<Floats> end = start;
                Floats lengths = splat(1.f);
                unsigned open = 0;
                for (int lane = 0; lane < LANES<float> && m + lane <= last; ++lane) {
                    if (!reception.open(viewpoint, row(n, m + lane), column(n, m + lane),
                                        budgets[lane]))
                        continue;
                    const Foot<float> own = foot_of(budgets[lane].ground, viewpoint.target_height);
                    end.base[lane] = own.base, end.lift[lane] = own.lift;
                    end.height[lane] = own.height, lengths[lane] = budgets[lane].length;
                    open |= 1u << lane;
                }
                if (!open) continue;
                if (!is_copied) copy(reception.patch, fan), is_copied = true;
                Diffraction<Floats, float> path(lengths, reception.masts[viewpoint.number].radio);
                const FanPoints points(fan, n, m);
                const Floats losses =
                    fan.layers == 1   ? march_quickly<1>(path, points, n, start, end)
                    : fan.layers == 2 ? march_quickly<2>(path, points, n, start, end)
                                      : march_quickly<3>(path, points, n, start, end);
                for (int lane = 0; lane < LANES<float>; ++lane)
                    if (open >> lane & 1)
                        reception.close(viewpoint, row(n, m + lane), column(n, m + lane),
                                        budgets[lane], losses[lane], path.certainty[lane],
                                        path.horizon[lane]);
            }
        }
    }
};

// An item is one mast and one block of the window.
KERNEL find_signal_levels_in_blocks(i64 first, i64 last, Reception reception,
                                    const Viewpoint* viewpoints, i64 count, i64 side, Fan fan) {
    const Viewpoint& viewpoint = viewpoints[first % count];
    const Window &window = reception.window, &range = viewpoint.range;
    const i64 across = (window.right - window.left + side - 1) / side, number = first / count;
    const i64 top = window.top + number / across * side,
              left = window.left + number % across * side;
    const Window block = {max(top, range.top), max(left, range.left),
                          min(top + side, min(window.bottom, range.bottom)),
                          min(left + side, min(window.right, range.right))};
    if (block.top >= block.bottom || block.left >= block.right) return;
    for (int k = 0; k < 4; ++k) BlockSide(viewpoint, block, k).receive(reception, fan);
}
