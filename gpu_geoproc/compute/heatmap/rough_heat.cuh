// One cell's sum in float32, for a card. The launcher allows it only where no value is negative,
// the radii are far above the slack of rough.cuh, and on the Earth all arcs in a disc are short.
//
// With u = 2^-24, the square t^2 of distance / radius is then off by under 21 u of itself. That
// moves a value by under 21 u times its "slope" below. Rounding the values and their sum adds
// 40 u of the sum. So if the slopes add up to at most four times the sum, that is within 8e-6.
#include "discs.cuh"

#define MOST_SLOPES 4
// Where 1 - t^2 is this near to 0, float64 decides whether the disc reaches the cell.
#define ROUGH_RIM 2e-6f

// The sums over one run of discs.
class RoughRun {
   public:
    float values = 0, slopes = 0;
    float least = 2, nearest_to_rim = 1;  // These are the least t^2 and |1 - t^2|.

    template <int SHAPE>
    DEVICE void add(float squared, float height, float decay) {
        const float rest = 1 - squared;
        float value = 1, slope = 0;
        if (SHAPE == QUARTIC) value = rest * rest, slope = 2 * rest * squared;
        if (SHAPE == TRIWEIGHT) value = rest * rest * rest, slope = 3 * rest * rest * squared;
        if (SHAPE == EPANECHNIKOV) value = rest, slope = squared;
        if (SHAPE == TRIANGULAR) {
            const float fall = (1 - decay) * sqrt(squared);
            value = 1 - fall, slope = fabsf(fall);
        }
        if (rest >= 0) values += height * value, slopes += height * slope;
        least = min(least, squared), nearest_to_rim = min(nearest_to_rim, fabsf(rest));
    }
};

class RoughHeat {
    const Discs& discs;
    const SplitPlace cell;
    const float decay, e2, z;
    float sum = 0, lost = 0, slopes = 0;
    bool is_reached = false;

    template <bool IS_PLANAR>
    DEVICE float squared_separation_to(i64 item) const {
        const SplitPlace point = discs.tree.split_places[item];
        const float x = rough_step(cell, point, 0), y = rough_step(cell, point, 1);
        if (IS_PLANAR) return x * x + y * y;
        const float rise = rough_step(cell, point, 2);
        return squared_short_arc(x * x + y * y + rise * rise, rise, z + rise / 2, e2);
    }

    // A run in which most discs are near is added whole and without a branch, so that its discs
    // overlap in the pipeline. The few warps on a cluster would otherwise wait for each in turn.
    template <int SHAPE, bool IS_PLANAR>
    DEVICE RoughRun run_from(i64 start, unsigned near) const {
        RoughRun run;
        const auto add = [&](i64 item) {
            const float2 size = discs.rough_sizes[item];
            run.add<SHAPE>(squared_separation_to<IS_PLANAR>(item) * size.y, size.x, decay);
        };
        if (is_mostly_near(discs, start, near)) {
#pragma unroll 8
            for (int k = 0; k < WARP; ++k) add(start + k);
        } else {
            for (; near; near &= near - 1) add(start + __ffs(near) - 1);
        }
        return run;
    }

   public:
    DEVICE RoughHeat(const Discs& all, const Place& place)
        : discs(all),
          cell(all.tree.frame.split(place.x, place.y, place.z)),
          decay((float)all.decay),
          e2((float)(all.metric.surface.f * (2 - all.metric.surface.f))),
          z((float)place.z) {}

    // Adds the discs from `start` that have a bit in `near`. If the cell is on the rim of one, it
    // adds none and returns false.
    template <int SHAPE>
    DEVICE bool add(i64 start, unsigned near) {
        const RoughRun run = discs.metric.kind == PLANAR ? run_from<SHAPE, true>(start, near)
                                                         : run_from<SHAPE, false>(start, near);
        if (run.nearest_to_rim < ROUGH_RIM) return false;
        // Kahan's summation keeps the error from growing with the number of runs.
        const float term = run.values - lost, next = sum + term;
        lost = (next - sum) - term, sum = next;
        slopes += run.slopes, is_reached |= run.least < 1;
        return true;
    }

    DEVICE bool is_accurate() const { return slopes <= MOST_SLOPES * sum; }
    DEVICE double total() const { return is_reached ? sum * discs.greatest_height : UNREACHED; }
};
