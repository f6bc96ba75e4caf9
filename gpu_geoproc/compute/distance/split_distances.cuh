// Planar distances in pairs of floats, for a card. They take some 80 float32 instructions, where a
// GeForce needs the time of 1,400 for float64. In the frame of rough.cuh, each is off by under
// 1e-13 of 1 plus itself.
#include "../_point_search/rough.cuh"

#define SPLIT_DOUBT 2e-13f

// A number that is the sum of two floats. Products go through `__fmul_rn`, since a compiler that
// fused one with a sum would spoil the error that is recovered from it.
class FloatPair {
   public:
    float head, tail;

    // This is Knuth's two-sum, which is exact.
    static DEVICE FloatPair sum_of(float a, float b) {
        const float sum = a + b, part = sum - a;
        return {sum, (a - (sum - part)) + (b - part)};
    }

    static DEVICE FloatPair step(const SplitPlace& from, const SplitPlace& to, int axis) {
        const FloatPair heads = sum_of(to.heads[axis], -from.heads[axis]);
        const float rest = heads.tail + (to.tails[axis] - from.tails[axis]),
                    head = heads.head + rest;
        return {head, (heads.head - head) + rest};
    }

    DEVICE FloatPair operator+(FloatPair other) const {
        const FloatPair heads = sum_of(head, other.head);
        return {heads.head, heads.tail + (tail + other.tail)};
    }

    DEVICE float minus(FloatPair other) const { return (head - other.head) + (tail - other.tail); }

    DEVICE FloatPair squared() const {
        const float square = __fmul_rn(head, head);
        return {square, fmaf(head, head, -square) + 2 * head * tail};
    }

    // One Newton step doubles the digits of the float32 root.
    DEVICE FloatPair root() const {
        const float inverse = rsqrtf(head + 1e-30f), guess = __fmul_rn(head, inverse);
        return {guess, (fmaf(-guess, guess, head) + tail) * (inverse / 2)};
    }

    DEVICE double value() const { return (double)head + tail; }
};

// One lane's share of an input's distances. `nearest` and `farthest` are -1 if it has none.
class SplitSummary {
   public:
    double sum = 0, squares = 0;
    i64 nearest = -1, farthest = -1;
    bool has_rival = false;  // Whether another may be nearer by over 1e-9 of the distance.

    DEVICE SplitSummary(const SplitPlace& input, const SplitPlace* targets, i64 count, i64 itself) {
        // The tails of a longer run would grow until their own rounding showed.
        const int run = 32 * WARP;
        FloatPair least = {ROUGH_MOST, 0}, greatest = {-1, 0};
        for (i64 start = 0; start < count; start += run) {
            FloatPair run_sum = {}, run_squares = {};
            for (i64 target = start + lane(); target < min(start + run, count); target += WARP) {
                if (target == itself) continue;
                const SplitPlace to = targets[target];
                const FloatPair square = FloatPair::step(input, to, 0).squared() +
                                         FloatPair::step(input, to, 1).squared();
                const FloatPair distance = square.root();
                run_sum = run_sum + distance, run_squares = run_squares + square;
                const float gain = least.minus(distance);
                if (gain > -SPLIT_DOUBT)
                    has_rival = gain < SPLIT_DOUBT && distance.head < 1e9f * SPLIT_DOUBT;
                if (gain > 0) least = distance, nearest = target;
                if (distance.minus(greatest) > 0) greatest = distance, farthest = target;
            }
            sum += run_sum.value(), squares += run_squares.value();
        }
    }
};
