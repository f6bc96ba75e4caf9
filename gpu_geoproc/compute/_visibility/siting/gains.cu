// The twin of `GainSolver` in cpu.py. A warp takes one candidate's viewshed, and each lane some of
// its words.
#include "../../_raster/ground.cuh"

// The twin of `Demand` in demand.py. `covered` has the cells that are seen so far.
struct DemandState {
    Window window;
    i64 stride;
    const unsigned* demand;
    unsigned* covered;
    const i64* weights;
    const unsigned* ranks;

    DEVICE i64 weigh(unsigned seen, i64 row, i64 word) const {
        seen &= demand[word] & ~covered[word];
        if (!ranks) return __popc(seen) * weights[row];
        i64 sum = 0;
        for (; seen; seen &= seen - 1)
            sum += weights[ranks[word] + __popc(demand[word] & (seen - 1) & ~seen)];
        return sum;
    }
};

// With `gains`, finds what each candidate would add. Without, adds it.
KERNEL score_or_take(i64 first, i64 last, DemandState state, const unsigned* __restrict__ words,
                     const Window* __restrict__ boxes, const i64* __restrict__ numbers,
                     const i64* __restrict__ starts, i64* __restrict__ gains) {
    const i64 i = first + thread_index() / WARP;
    if (i >= last) return;
    const Window box = boxes[numbers[i]];
    const unsigned stride = (box.right + 31) / 32 - box.left / 32;
    const unsigned count = stride * (box.bottom - box.top);
    i64 gain = 0;
    for (unsigned k = lane(); k < count; k += WARP) {
        const unsigned seen = words[starts[i] + k];
        if (!seen) continue;
        const i64 row = box.top - state.window.top + k / stride;
        const i64 word = row * state.stride + box.left / 32 - state.window.left / 32 + k % stride;
        if (gains)
            gain += state.weigh(seen, row, word);
        else
            atomicOr(state.covered + word, seen);
    }
    for (int step = WARP / 2; step > 0; step /= 2) gain += __shfl_xor_sync(WHOLE_WARP, gain, step);
    if (gains && lane() == 0) gains[i] = gain;
}
