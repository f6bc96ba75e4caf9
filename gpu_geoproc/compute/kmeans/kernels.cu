// One step of Lloyd's iteration. lloyd.py explains the fixed-point sums, and cpu.py the bounds by
// which points are skipped.
#include "../../runtime/kernels/common.cuh"

struct KMeansState {
    const double* points;
    const double* weights;  // Already times FIXED_POINT.
    int* labels_plus_one;   // 0 until assigned.
    double* safe_until;
    unsigned long long* sums;  // For each cluster its coordinates, then its weight.
    i64 dimensions, clusters;
};

KERNEL assign(i64 first, i64 last, KMeansState state, const double* __restrict__ centres,
              double drift, unsigned long long* changed) {
    const i64 i = first + thread_index(), dimensions = state.dimensions;
    if (i >= last || state.safe_until[i] > drift) return;
    const double* point = state.points + i * dimensions;
    double best = INF, second = INF;
    int label = 0;
    for (int cluster = 0; cluster < state.clusters; ++cluster) {
        double squared = 0;
        for (i64 axis = 0; axis < dimensions; ++axis) {
            const double away = point[axis] - centres[cluster * dimensions + axis];
            squared += __dmul_rn(away, away);
        }
        if (squared < best)
            second = best, best = squared, label = cluster;
        else if (squared < second)
            second = squared;
    }
    state.safe_until[i] = drift + sqrt(second) - sqrt(best);

    const int before = state.labels_plus_one[i] - 1;
    if (label == before) return;
    state.labels_plus_one[i] = label + 1;
    atomicAdd(changed, 1ull);
    for (i64 axis = 0; axis <= dimensions; ++axis) {
        const i64 amount = llrint((axis < dimensions ? point[axis] : 1.0) * state.weights[i]);
        atomicAdd(state.sums + label * (dimensions + 1) + axis, (unsigned long long)amount);
        if (before >= 0)
            atomicAdd(state.sums + before * (dimensions + 1) + axis, (unsigned long long)-amount);
    }
}

KERNEL average(i64 first, i64 last, KMeansState state, double* __restrict__ means) {
    const i64 cluster = first + thread_index(), width = state.dimensions + 1;
    if (cluster >= last) return;
    const i64* sums = (const i64*)state.sums + cluster * width;
    const double mass = (double)sums[width - 1];
    for (i64 axis = 0; axis < width; ++axis)
        means[cluster * width + axis] = sums[axis] / fmax(mass, 1.0);
}
