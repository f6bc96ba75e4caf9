// The twin of field.py: adds a Gaussian field of errors to one run's terrain.
#include "../../_raster/ground.cuh"

#define TAPS 9

// The twin of `Taps` in field.py. `starts` count from the first point of the lattice.
struct Taps {
    const i64* starts;
    const double* weights;

    DEVICE double smoothed(i64 number, const double* values, i64 stride) const {
        double sum = 0;
        for (int tap = 0; tap < TAPS; ++tap)
            sum += weights[number * TAPS + tap] * values[(starts[number] + tap) * stride];
        return sum;
    }
};

KERNEL draw_noise(i64 first, i64 last, i64 key, Window lattice, double* __restrict__ noise) {
    const i64 i = first + thread_index(), width = lattice.right - lattice.left;
    if (i >= last) return;
    const i64 place = (lattice.top + i / width) * 0x100000000 + lattice.left + i % width;
    unsigned long long bits = place * 0x9E3779B97F4A7C15ull + key;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
    bits ^= bits >> 31;
    const double radius = sqrt(-2 * log(((bits >> 32) + 0.5) * 0x1p-32));
    noise[i] = radius * sinpi((bits & 0xFFFFFFFF) * 0x1p-31);
}

// Smooths the noise along its rows, with a thread for each lattice row and grid column.
KERNEL smooth_noise(i64 first, i64 last, const double* __restrict__ noise, i64 width, Taps across,
                    i64 columns, double* __restrict__ smooth) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const unsigned row = (unsigned)i / (unsigned)columns;
    smooth[i] = across.smoothed(i - row * columns, noise + row * width, 1);
}

// Smooths the noise down its columns, and adds it to the terrain. Screens stand on the ground, so
// they move with it. `start` is the strip's index in the patch.
KERNEL add_errors(i64 first, i64 last, Patch patch, Window strip, i64 start,
                  const double* __restrict__ smooth, Taps down, double* __restrict__ heights,
                  double* __restrict__ bare) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const unsigned columns = strip.right - strip.left, y = (unsigned)i / columns,
                   x = i - y * columns;
    const double error = down.smoothed(y, smooth + x, columns);
    heights[start + i] = patch.at<double>(strip.top + y, strip.left + x) + error;
    if (bare) bare[start + i] = patch.ground_at(strip.top + y, strip.left + x) + error;
}
