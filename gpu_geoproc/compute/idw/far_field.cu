// The steps down the tree of far_field.py, which has the method. `sums` holds the `SumPlanes` of
// each tile's targets.
#include "tiles.cuh"

#define BATCH 256

// Divides samples into near and far, with a warp for each chunk. A first launch without lists
// counts the far samples into `list_offsets`. In the second, that array says where each chunk's
// near and far samples go.
KERNEL separate(i64 first, i64 last, const Place* __restrict__ places,
                const int* __restrict__ samples, const Chunk* __restrict__ chunks,
                const FarBand* __restrict__ bands, i64* list_offsets, int* __restrict__ near,
                int* __restrict__ far) {
    const i64 item = first + thread_index() / WARP;
    if (item >= last) return;
    const Chunk chunk = chunks[item];
    const FarBand band = bands[chunk.tile];
    i64 far_count = 0;
    for (i64 i = chunk.start + lane(); i - lane() < chunk.stop; i += WARP) {
        const int sample = samples[min(i, chunk.stop - 1)];
        const bool is_far = band.is_far(places[sample]) && i < chunk.stop;
        const unsigned votes = __ballot_sync(WHOLE_WARP, is_far);
        const i64 far_before = far_count + __popc(votes & ((1u << lane()) - 1));
        if (far && is_far)
            far[list_offsets[2 * item + 1] + far_before] = sample;
        else if (far && i < chunk.stop)
            near[list_offsets[2 * item] + i - chunk.start - far_before] = sample;
        far_count += __popc(votes);
    }
    if (!far && lane() == 0) list_offsets[item] = far_count;
}

// Sets terms that are proportional to the nodes' Lagrange polynomials at a position in -1..1, and
// returns their sum. Each is its node's weight times the gaps to all the other nodes, which is the
// barycentric formula without its divisions.
DEVICE double lagrange(const double* basis, int order, double position,
                       double (&terms)[MOST_NODES]) {
    position = fmin(fmax(position, -1.0), 1.0);
    double before = 1, after = 1, total = 0;
    for (int node = 0; node < order; before *= position - basis[node++])
        terms[node] = basis[order + node] * before;
    for (int node = order - 1; node >= 0; after *= position - basis[node--])
        total += terms[node] *= after;
    return total;
}

// Evaluates each parent's polynomials at its child's targets. One thread takes a column of them,
// which share their x, and so reduces the polynomials to one variable once.
KERNEL inherit(i64 first, i64 last, TileTargets targets, Lattice on_map,
               const i64* __restrict__ parents, const double* __restrict__ boxes,
               const double2* __restrict__ parent_sums, const double* __restrict__ basis, i64 order,
               SumPlanes above, SumPlanes planes, double2* __restrict__ sums) {
    const i64 i = first + thread_index(), tile = i / targets.width;
    if (i >= last) return;
    const int top = i % targets.width;
    const double* box = boxes + 4 * parents[tile];
    const double x = (targets.at(on_map, tile, top).x - box[0]) / fmax(box[2], 1e-300);
    const double per_y = 1 / fmax(box[3], 1e-300);
    double across[MOST_NODES], down[MOST_NODES];
    const double across_total = lagrange(basis, order, x, across);
    for (i64 plane = 0; plane < planes.count; ++plane) {
        const double2* known = parent_sums + plane * above.stride + parents[tile] * order * order;
        double2 lines[MOST_NODES];
        for (int row = 0; row < order; ++row) {
            double2 line = {0, 0};
            for (int column = 0; column < order; ++column, ++known)
                line.x += across[column] * known->x, line.y += across[column] * known->y;
            lines[row] = line;
        }
        for (int t = top; t < targets.size(); t += targets.width) {
            const double y = (targets.at(on_map, tile, t).y - box[1]) * per_y;
            const double scale = 1 / (across_total * lagrange(basis, order, y, down));
            double2 total = {0, 0};
            for (int row = 0; row < order; ++row)
                total.x += down[row] * lines[row].x, total.y += down[row] * lines[row].y;
            sums[plane * planes.stride + tile * targets.size() + t] = {total.x * scale,
                                                                       total.y * scale};
        }
    }
}

// Returns one target's sums over some samples, for one plane.
__device__ __noinline__ double2 sum_in_float64(const Metric& metric, const Weighting& weighting,
                                               const Place* places, const int* samples, int count,
                                               const Place& target, i64 itself, i64 plane) {
    const double scale = 1 / (weighting.length * weighting.length);
    const double smoothing = weighting.smoothing * weighting.smoothing;
    double2 sums = {0, 0};
    for (int k = 0; k < count; ++k) {
        const int sample = samples[k];
        if (sample == itself) continue;
        const double squared = squared_distance(metric, weighting.arcs, target, places[sample]);
        const double weight = inverse_power((squared + smoothing) * scale, weighting.power);
        const double2 values = SumPlanes::values(weighting, sample, plane);
        sums.x += weight * values.x, sums.y += weight * values.y;
    }
    return sums;
}

// Adds a chunk of samples to its tile's sums, with a block for each chunk and a thread for each
// target. `sums` is one plane.
KERNEL accumulate_float64(i64 first, i64, Metric metric, Weighting weighting,
                          const Place* __restrict__ places, const int* __restrict__ samples,
                          const Chunk* __restrict__ chunks, TileTargets targets, Lattice located,
                          i64 plane, double* sums) {
    const Chunk chunk = chunks[first + blockIdx.x];
    for (int t = threadIdx.x; t < targets.size(); t += blockDim.x) {
        const double2 xy = targets.at(located, chunk.tile, t);
        if (isnan(xy.x + xy.y)) continue;
        const double2 added = sum_in_float64(
            metric, weighting, places, samples + chunk.start, (int)(chunk.stop - chunk.start),
            make_place(metric, xy.x, xy.y), targets.itself(chunk.tile, t), plane);
        atomicAdd(sums + 2 * (chunk.tile * targets.size() + t), added.x);
        atomicAdd(sums + 2 * (chunk.tile * targets.size() + t) + 1, added.y);
    }
}

// Splits each coordinate into two floats, so that a difference keeps its precision next to a
// sample.
DEVICE float4 split(double x, double y) {
    const float high_x = (float)x, high_y = (float)y;
    return {high_x, (float)(x - high_x), high_y, (float)(y - high_y)};
}

// `squared_to(k)` gives the squared distance to sample k of a batch, with the smoothing.
template <class Measure, class Weigh>
DEVICE float2 sum_weighted(const float2* values, const int* numbers, int count, int itself,
                           Measure squared_to, Weigh weigh) {
    float2 sums = {0, 0};
#pragma unroll 4
    for (int k = 0; k < count; ++k) {
        const float weight = itself >= 0 && numbers[k] == itself ? 0.f : weigh(squared_to(k));
        sums.x += weight * values[k].x, sums.y += weight * values[k].y;
    }
    return sums;
}

template <class Measure>
DEVICE float2 sum_batch(const float2* values, const int* numbers, int count, int itself,
                        float exponent, Measure squared_to) {
    if (exponent == -1)
        return sum_weighted(values, numbers, count, itself, squared_to,
                            [](float squared) { return __fdividef(1, squared); });
    return sum_weighted(values, numbers, count, itself, squared_to, [&](float squared) {
        return squared > 0 ? powf(squared, exponent) : (float)INF;
    });
}

// The float32 form of `accumulate_float64`, for low powers, where it adds under 2e-6 to a weight's
// error. On the Earth it serves short arcs, and a batch with a longer one is summed in float64.
KERNEL accumulate_float32(i64 first, i64, Metric metric, Weighting weighting,
                          const Place* __restrict__ places, const int* __restrict__ samples,
                          const Chunk* __restrict__ chunks, TileTargets targets, Lattice located,
                          i64 plane, double* sums) {
    __shared__ float4 positions[BATCH];
    __shared__ float2 heights[BATCH], values[BATCH];
    __shared__ int numbers[BATCH];
    const Chunk chunk = chunks[first + blockIdx.x];
    if (chunk.start == chunk.stop) return;
    const bool is_planar = metric.kind == PLANAR;
    // A target may lie off the Earth, so there a sample is the origin.
    const double2 corner = targets.at(located, chunk.tile, 0);
    const Place origin = is_planar ? Place{corner.x, corner.y} : places[samples[chunk.start]];
    const double scale = (is_planar ? 1 : metric.surface.a) / weighting.length;
    const float root = (float)(weighting.smoothing / weighting.length), smoothing = root * root;
    const float exponent = (float)(-weighting.power / 2);
    // No product is fused, so that a target on a sample is split into the very same floats.
    const auto across = [&](const Place& place) {
        return split(__dmul_rn(place.x - origin.x, scale), __dmul_rn(place.y - origin.y, scale));
    };
    const auto up = [&](const Place& place) -> float2 {
        const float4 parts = split(__dmul_rn(place.z - origin.z, scale), 0);
        return {parts.x, parts.y};
    };

    for (i64 start = chunk.start; start < chunk.stop; start += BATCH) {
        const int count = (int)min((i64)BATCH, chunk.stop - start);
        __syncthreads();
        for (int k = threadIdx.x; k < count; k += blockDim.x) {
            const int sample = numbers[k] = samples[start + k];
            positions[k] = across(places[sample]);
            if (!is_planar) heights[k] = up(places[sample]);
            const double2 pair = SumPlanes::values(weighting, sample, plane);
            values[k] = {(float)pair.x, (float)pair.y};
        }
        __syncthreads();
        for (int t = threadIdx.x; t < targets.size(); t += blockDim.x) {
            const double2 xy = targets.at(located, chunk.tile, t);
            if (isnan(xy.x + xy.y)) continue;
            const Place place = make_place(metric, xy.x, xy.y);
            const float4 target = across(place);
            const int itself = (int)targets.itself(chunk.tile, t);
            const auto flat = [&](int k, float rest) {
                const float4 sample = positions[k];
                const float dx = (sample.x - target.x) + (sample.y - target.y);
                const float dy = (sample.z - target.z) + (sample.w - target.w);
                return dx * dx + (dy * dy + rest);
            };
            double2 added;
            if (is_planar) {
                const float2 batch = sum_batch(values, numbers, count, itself, exponent,
                                               [&](int k) { return flat(k, smoothing); });
                added = {batch.x, batch.y};
            } else {
                const float2 height = up(place);
                const float f = (float)metric.surface.f, z = (float)place.z;
                const float from_radii = (float)scale, to_radii = 1 / from_radii;
                float longest = 0;
                const float2 batch =
                    sum_batch(values, numbers, count, itself, exponent, [&](int k) {
                        const float dz = (heights[k].x - height.x) + (heights[k].y - height.y);
                        const float chord = flat(k, dz * dz) * (to_radii * to_radii),
                                    rise = dz * to_radii;
                        longest = fmaxf(longest, chord);
                        const float arc = squared_short_arc(chord, rise, z + rise / 2, f * (2 - f));
                        return arc * (from_radii * from_radii) + smoothing;
                    });
                added = {batch.x, batch.y};
                if (longest > (float)weighting.arcs.short_below)
                    added = sum_in_float64(metric, weighting, places, samples + start, count, place,
                                           itself, plane);
            }
            atomicAdd(sums + 2 * (chunk.tile * targets.size() + t), added.x);
            atomicAdd(sums + 2 * (chunk.tile * targets.size() + t) + 1, added.y);
        }
    }
}

// Divides sum(w z) by sum(w). Where a weight overflowed, the target is on or next to a sample. The
// far ones then weigh nothing, and the near ones are summed again with relative weights.
KERNEL finish(i64 first, i64 last, Metric metric, Weighting weighting,
              const Place* __restrict__ places, const int* __restrict__ near,
              const i64* __restrict__ offsets, TileTargets targets, Lattice located,
              SumPlanes planes, const double2* __restrict__ sums, i64 columns, i64 size,
              double* __restrict__ out) {
    const i64 i = first + thread_index(), tile = i / targets.size();
    if (i >= last) return;
    const int t = i % targets.size();
    const double2 xy = targets.at(located, tile, t);
    out += targets.row(tile, t) * columns + targets.column(tile, t);
    for (i64 field = 0; field < weighting.fields; ++field) {
        const double2 pair = sums[(field + 1) / 2 * planes.stride + i];
        double sum = field % 2 || !field ? pair.x : pair.y, total = sums[i].y;
        if (isnan(xy.x + xy.y)) {
            total = NOT_A_NUMBER;
        } else if (!isfinite(sum) || !isfinite(total)) {
            const Place target = make_place(metric, xy.x, xy.y);
            RelativeWeights weights;
            sum = 0;
            for (i64 k = offsets[tile]; k < offsets[tile + 1]; ++k) {
                if (near[k] == targets.itself(tile, t)) continue;
                const double distance = distance_between(metric, target, places[near[k]]);
                weights.add(distance * distance, 1.0, weighting);
                sum = weights.with(sum, weighting.value(near[k], field));
            }
            total = weights.total;
        }
        out[field * size] = weighting.restore(sum / total, field);
    }
}
