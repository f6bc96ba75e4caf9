// The costly steps of far_field.cu for the CPU, with a target in each lane of a vector.
#include "../../runtime/native/simd_math.h"
#include "tiles.cuh"

#define CHUNK_SAMPLES 2048
#define FLOAT32_TERMS 256
#define MOST_PLANES 9  // Enough for `MOST_FIELDS` in problem.py.

// Divides a chunk's samples into near and far. Chunks come in order, so each goes on where the last
// one ended. Both lists have room for all the samples and one more. A sample is written to both,
// which avoids a branch.
KERNEL separate_in_order(i64 item, i64, const Place* places, const int* samples,
                         const Chunk* chunks, const FarBand* bands, i64* list_offsets, int* near,
                         int* far) {
    const Chunk chunk = chunks[item];
    const FarBand band = bands[chunk.tile];
    i64 near_end = list_offsets[2 * item], far_end = list_offsets[2 * item + 1];
    for (i64 i = chunk.start; i < chunk.stop; ++i) {
        __builtin_prefetch(places + samples[min(i + 32, chunk.stop - 1)]);
        const int sample = samples[i];
        const bool is_far = band.is_far(places[sample]);
        near[near_end] = far[far_end] = sample;
        near_end += !is_far, far_end += is_far;
    }
    list_offsets[2 * item + 2] = near_end, list_offsets[2 * item + 3] = far_end;
}

// Sets each node's Lagrange polynomial, as `lagrange` in far_field.py does.
DEVICE void lagrange(const double* basis, int order, Doubles coordinate, double centre, double half,
                     Doubles (&terms)[MOST_NODES]) {
    Doubles position = (coordinate - centre) / fmax(half, 1e-300), total = {};
    position = position > 1.0 ? splat(1.0) : position < -1.0 ? splat(-1.0) : position;
    for (int node = 0; node < order; ++node) {
        const Doubles gap = position - basis[node];
        total += terms[node] = basis[order + node] / (gap == 0.0 ? splat(1e-100) : gap);
    }
    const Doubles scale = 1.0 / total;
    for (int node = 0; node < order; ++node) terms[node] *= scale;
}

// Evaluates a parent's polynomials at the targets of its child. An item is a child tile.
KERNEL inherit_in_vectors(i64 tile, i64, TileTargets targets, Lattice on_map, const i64* parents,
                          const double* boxes, const double2* parent_sums, const double* basis,
                          i64 order, SumPlanes above, SumPlanes planes, double2* sums) {
    const double* box = boxes + 4 * parents[tile];
    const int size = targets.size();
    Doubles across[MOST_NODES], down[MOST_NODES], lines[MOST_PLANES][MOST_NODES][2];
    Doubles last_y = splat(NOT_A_NUMBER);
    for (int start = 0; start < size; start += LANES<double>) {
        double xs[LANES<double>], ys[LANES<double>];
        for (int lane = 0; lane < LANES<double>; ++lane) {
            const double2 target = targets.at(on_map, tile, min(start + lane, size - 1));
            xs[lane] = target.x, ys[lane] = target.y;
        }
        // Along a row of a raster, the polynomials in x stay the same.
        const Doubles y = load(ys);
        if (!are_equal(y, last_y)) {
            lagrange(basis, order, last_y = y, box[1], box[3], down);
            for (int plane = 0; plane < planes.count; ++plane) {
                const double2* parent =
                    parent_sums + plane * above.stride + parents[tile] * order * order;
                for (int column = 0; column < order; ++column) {
                    const double2* known = parent + column;
                    Doubles sum = {}, total = {};
                    for (int row = 0; row < order; ++row, known += order) {
                        sum = fused(down[row], splat(known->x), sum);
                        total = fused(down[row], splat(known->y), total);
                    }
                    lines[plane][column][0] = sum, lines[plane][column][1] = total;
                }
            }
        }
        lagrange(basis, order, load(xs), box[0], box[2], across);
        for (int plane = 0; plane < planes.count; ++plane) {
            Doubles sum = {}, total = {};
            for (int column = 0; column < order; ++column) {
                sum = fused(across[column], lines[plane][column][0], sum);
                total = fused(across[column], lines[plane][column][1], total);
            }
            for (int lane = 0; lane < min(LANES<double>, size - start); ++lane)
                sums[plane * planes.stride + tile * size + start + lane] = {sum[lane], total[lane]};
        }
    }
}

// Calls `use` with the function that gives weights from squared distances. Float32 comes only with
// the powers 1, 2 and 3.
template <class Real, class Use>
DEVICE void with_weights(double power, Use use) {
    using V = Vector<Real>;
    if (power == 2) return use([](V squared) { return (Real)1 / squared; });
    if (power == 1) return use([](V squared) { return (Real)1 / sqrt(squared); });
    if (power == 3) return use([](V squared) { return (Real)1 / (squared * sqrt(squared)); });
    if constexpr (sizeof(Real) == sizeof(double)) {
        if (power == 4) return use([](V squared) { return 1.0 / (squared * squared); });
        use([=](V squared) { return pow(squared, -power / 2); });
    }
}

// Sums one chunk of samples at a tile's targets.
template <class Real>
struct ChunkSums {
    using V = Vector<Real>;
    static constexpr int WIDTH = LANES<Real>;
    static constexpr bool IS_SPLIT = sizeof(Real) == sizeof(float);

    // A sample's offset from the origin, in the weighting's unit of length. In float32, `low` has
    // what rounding took off, so that a difference keeps its precision next to a sample.
    struct Sample {
        Real high[3], low[3], value;
    };

    const Metric& metric;
    const Weighting& weighting;
    const Place* places;
    const int* numbers;
    const int count;
    const SumPlanes planes;
    const double scale = (metric.kind == PLANAR ? 1 : metric.surface.a) / weighting.length;
    const double smoothing = weighting.smoothing / weighting.length;

    Place origin;
    double sample_radius;
    Sample samples[CHUNK_SAMPLES];
    Place lanes[WIDTH];
    int left_out[WIDTH];

    DEVICE void add_to(const TileTargets& targets, const Lattice& located, i64 tile,
                       double2* sums) {
        bool is_gathered = false;
        for (int start = 0, size = targets.size(); start < size; start += WIDTH) {
            const int used = min(WIDTH, size - start);
            const Place* on_earth = nullptr;
            for (int lane = 0; lane < WIDTH; ++lane) {
                const int t = start + min(lane, used - 1);
                const double2 xy = targets.at(located, tile, t);
                lanes[lane] = make_place(metric, xy.x, xy.y);
                left_out[lane] = (int)targets.itself(tile, t);
                if (!isnan(xy.x + xy.y)) on_earth = lanes + lane;
            }
            if (!on_earth) continue;
            if (!is_gathered) gather(*on_earth), is_gathered = true;
            if (metric.kind == PLANAR)
                add_near<2>(targets.own, sums + start, used);
            else if (are_arcs_short())
                add_near<3>(targets.own, sums + start, used);
            else
                for (int lane = 0; lane < used; lane += LANES<double>)
                    add_long_arcs(lane, sums + start + lane, min(used - lane, LANES<double>));
        }
    }

    DEVICE Sample from_origin(const Place& place, double value) const {
        const double offsets[] = {place.x - origin.x, place.y - origin.y, place.z - origin.z};
        Sample sample;
        for (int axis = 0; axis < 3; ++axis) {
            sample.high[axis] = (Real)(offsets[axis] * scale);
            sample.low[axis] = (Real)(offsets[axis] * scale - sample.high[axis]);
        }
        sample.value = (Real)value;
        return sample;
    }

    DEVICE void gather(const Place& target) {
        origin = target;
        double farthest = 0;
        for (int k = 0; k < count; ++k) {
            const int ahead = numbers[min(k + 32, count - 1)];
            __builtin_prefetch(places + ahead);
            __builtin_prefetch(weighting.values + ahead * weighting.fields);
            samples[k] = from_origin(places[numbers[k]], weighting.value(numbers[k], 0));
            farthest = max(farthest, squared_separation(origin, places[numbers[k]]));
        }
        sample_radius = sqrt(farthest);
    }

    DEVICE bool are_arcs_short() const {
        double farthest = 0;
        for (const Place& lane : lanes) farthest = fmax(farthest, squared_separation(origin, lane));
        return sample_radius + sqrt(farthest) <= sqrt(weighting.arcs.short_below);
    }

    // Adds the samples from `start` up to `stop`. Their weights are kept for the further planes.
    template <class Number, class Weigh>
    DEVICE void add_run(int start, int stop, Weigh weigh, double2* sums, int used) const {
        Vector<Number> weights[FLOAT32_TERMS];
        for (int plane = 0; plane < planes.count; ++plane, sums += planes.stride) {
            Vector<Number> sum = {}, total = {};
            for (int k = start; k < stop && !plane; ++k) {
                const Vector<Number> weight = weights[k - start] = weigh(k);
                sum = fused(weight, splat((Number)samples[k].value), sum), total += weight;
            }
            for (int k = start; k < stop && plane; ++k) {
                const double2 values = SumPlanes::values(weighting, numbers[k], plane);
                sum = fused(weights[k - start], splat((Number)values.x), sum);
                total = fused(weights[k - start], splat((Number)values.y), total);
            }
            for (int lane = 0; lane < used; ++lane)
                sums[lane].x += sum[lane], sums[lane].y += total[lane];
        }
    }

    // Adds the samples on the plane (two axes), or along short geodesics (three).
    template <int AXES>
    void add_near(bool leaves_out, double2* sums, int used) const {
        Real highs[AXES][WIDTH], lows[AXES][WIDTH];
        decltype(V() == V()) own;
        for (int lane = 0; lane < WIDTH; ++lane) {
            const Sample target = from_origin(lanes[lane], 0);
            for (int axis = 0; axis < AXES; ++axis)
                highs[axis][lane] = target.high[axis], lows[axis][lane] = target.low[axis];
            own[lane] = left_out[lane];
        }
        const Real e2 = (Real)(metric.surface.f * (2 - metric.surface.f));
        const Real to_radii = (Real)(1 / scale), origin_z = (Real)origin.z;
        const V smoothed = splat((Real)(smoothing * smoothing));
        const auto squared_to = [&](const Sample& sample) INLINED {
            V squared = AXES == 2 ? smoothed : V{}, gap;
            for (int axis = 0; axis < AXES; ++axis) {
                gap = load(highs[axis]) - sample.high[axis];
                if (IS_SPLIT) gap += load(lows[axis]) - sample.low[axis];
                squared = fused(gap, gap, squared);
            }
            if (AXES == 2) return squared;
            const V rise = gap * to_radii;
            const V middle =
                fused(rise, splat((Real)0.5), splat(origin_z + sample.high[2] * to_radii));
            const V arcs = squared_short_arc(squared * (to_radii * to_radii), rise, middle, e2);
            return fused(arcs, splat((Real)(scale * scale)), smoothed);
        };
        with_weights<Real>(weighting.power, [&](auto weigh) {
            const auto weight_of = [&](int k) INLINED {
                const V weight = weigh(squared_to(samples[k]));
                return leaves_out ? (own == numbers[k] ? V{} : weight) : weight;
            };
            for (int start = 0; start < count; start += FLOAT32_TERMS)
                add_run<Real>(start, min(start + FLOAT32_TERMS, count), weight_of, sums, used);
        });
    }

    // Adds the samples along long geodesics, by the formulas of `squared_distance`, in float64.
    void add_long_arcs(int first, double2* sums, int used) const {
        Doubles x, y, z, own;
        for (int lane = 0; lane < LANES<double>; ++lane) {
            const Place& place = lanes[first + lane];
            x[lane] = place.x, y[lane] = place.y, z[lane] = place.z;
            own[lane] = left_out[first + lane];
        }
        with_weights<double>(weighting.power, [&](auto weigh) {
            const auto weight_of = [&](int k) {
                const Place& sample = places[numbers[k]];
                const Doubles dx = x - sample.x, dy = y - sample.y, dz = z - sample.z;
                Doubles haversine = fused(dx, dx, fused(dy, dy, dz * dz)) / 4.0;
                haversine = haversine > 1.0 ? splat(1.0) : haversine;
                const Doubles sine = sqrt(haversine), cosine = sqrt(1.0 - haversine);
                Doubles arc = 2.0 * angle_of(sine, cosine);
                if (const double f = metric.surface.f) {
                    arc +=
                        flattening_term(arc, 2.0 * sine * cosine, haversine, z, splat(sample.z), f);
                    arc = haversine == 0.0 ? Doubles{} : arc;
                    unsigned opposite =
                        lanes_at_least(splat(weighting.arcs.exact_below), 1.0 - haversine);
                    for (; opposite; opposite &= opposite - 1) {
                        const int lane = __builtin_ctz(opposite);
                        arc[lane] = distance_between(metric, lanes[first + lane], sample) /
                                    metric.surface.a;
                    }
                }
                const Doubles weight = weigh(arc * arc * (scale * scale) + smoothing * smoothing);
                return own == (double)numbers[k] ? Doubles{} : weight;
            };
            for (int start = 0; start < count; start += FLOAT32_TERMS)
                add_run<double>(start, min(start + FLOAT32_TERMS, count), weight_of, sums, used);
        });
    }

    // The arrays are left unset, since clearing them would cost more than a short chunk does.
    ChunkSums(const Metric& metric, const Weighting& weighting, const Place* places,
              const int* numbers, int count, SumPlanes planes)
        : metric(metric),
          weighting(weighting),
          places(places),
          numbers(numbers),
          count(count),
          planes(planes) {}
};

// Adds a chunk of at most CHUNK_SAMPLES to the sums of its tile's targets. An item is a chunk.
KERNEL accumulate_in_vectors(i64 item, i64, Metric metric, Weighting weighting, const Place* places,
                             const int* samples, const Chunk* chunks, TileTargets targets,
                             Lattice located, i64 in_float32, SumPlanes planes, double2* sums) {
    const Chunk chunk = chunks[item];
    const int count = (int)min(chunk.stop - chunk.start, (i64)CHUNK_SAMPLES);
    samples += chunk.start, sums += chunk.tile * targets.size();
    if (in_float32)
        ChunkSums<float>(metric, weighting, places, samples, count, planes)
            .add_to(targets, located, chunk.tile, sums);
    else
        ChunkSums<double>(metric, weighting, places, samples, count, planes)
            .add_to(targets, located, chunk.tile, sums);
}
