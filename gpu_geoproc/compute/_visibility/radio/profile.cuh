// An exact and a quick march along a path's profile. The twin of profiles.py.
#include "../../_raster/ground.cuh"
#include "diffraction.cuh"

struct PathEnd {
    double row, column, ground, elevation;
};

struct PathResult {
    double loss, horizon;  // The horizon's lift: see `diffraction` in model.py.
};

// Marches a path by the definition, in float64 and between any two places.
__device__ __noinline__ PathResult march_exactly(const Patch& patch, const Radio& radio,
                                                 PathEnd start, PathEnd end, double length) {
    if (length == 0) return {0, 0};
    const bool by_rows = fabs(end.row - start.row) >= fabs(end.column - start.column);
    const double from = by_rows ? start.row : start.column, to = by_rows ? end.row : end.column;
    const double side = by_rows ? start.column : start.row, last = by_rows ? end.column : end.row;
    const int sign = to > from ? 1 : -1, line = sign * floor(sign * from);
    const int count = max((int)-floor(-sign * to) - sign * line - 1, 0);
    const double lead = sign * (from - line), steps = fabs(to - from);

    // Returns the elevation of point i, with or without the screens.
    const auto height = [&](int i, bool is_bare) {
        if (i > count) return end.ground;
        double along = side + (i - lead) * (last - side) / steps;
        along = fmin(fmax(along, fmin(side, last)), fmax(side, last));
        const auto cell = [&](int other) {
            const int crossed = line + sign * i;
            const int row = by_rows ? crossed : other, column = by_rows ? other : crossed;
            return is_bare ? patch.ground_at(row, column) : patch.at<double>(row, column);
        };
        const double share = along - (int)along, near = cell((int)along);
        return near + share * (cell((int)along + (share > 0)) - near);
    };

    Diffraction<double, double> path(length, radio);
    Relief<double> relief;
    const double rise = end.elevation - start.elevation;
    double t_before = 0, before = start.ground - start.elevation;
    for (int i = 1; i <= count + 1; ++i) {
        const double t = i > count ? 1 : (i - lead) / steps;
        const double sight = start.elevation + rise * t, above = height(i, true) - sight;
        relief.area += (t - t_before) * (above + before);
        relief.moment +=
            (t - t_before) * (above * (2 * t + t_before) + before * (t + 2 * t_before));
        t_before = t, before = above;
        if (i > count) break;
        const double top = patch.bare ? height(i, false) - sight : above;
        const double over_both = 1 / (t * (1 - t)), over_t = over_both * (1 - t);
        const double over_rest = over_both * t, u = top + path.bulge * t * (1 - t);
        relief.tops.add(u * over_t, u * over_rest);
        relief.ground.add(above * over_t, above * over_rest);
        relief.highest = higher(relief.highest, above);
    }
    relief.area /= 2, relief.moment /= 6;
    const double antenna = start.elevation - start.ground, receiver = end.elevation - end.ground;
    const double loss = path.loss(relief, antenna, receiver, rise, lead, steps, count);
    return {loss, path.horizon};
}

// A patch in float32, laid out as its own heights: the ground; the screens' heights above that, or
// null without any; and what rounding took off the ground, or null if it was float32 already.
struct Layers {
    const float* tables[3];

    DEVICE int count() const { return tables[2] ? 3 : tables[1] ? 2 : 1; }
};

// One end of a path. `base` is its ground in the first of the layers, `lift` is the antenna's
// height above that, and `height` is its height above the true ground.
template <class V>
struct Foot {
    V base, lift, height;
};

#define SUMMED_STEPS 32

// Marches a path in float32, between the centres of cells that lie n steps apart. Each half of the
// path is measured from its own end, since a millimetre counts most beside an antenna.
//
// `points.next()` moves to the next point. There `points.at(layer, origin)` is a layer's height
// less an origin, and `points.inverse(i)` is 1 / i.
template <int LAYERS, class V, class Points>
DEVICE V march_quickly(Diffraction<V, float>& path, Points points, int n, Foot<V> start,
                       Foot<V> end) {
    const V zero = {}, rise = (end.base - start.base) + (end.lift - start.lift);
    const float steps = n;
    const V fall = -rise / steps, bend = path.bulge / (steps * steps);
    Relief<V> relief;
    V gone = zero, left = zero + steps;
    for (int i = 1; i < n;) {
        const bool is_near = i <= n / 2;
        const int stop = min(i + SUMMED_STEPS, is_near ? n / 2 + 1 : n);
        const V origin = is_near ? start.base : end.base, lift = is_near ? start.lift : end.lift;
        const V since = is_near ? zero : zero + steps;
        // Short sums round less. The sum of the running sums gives the moment.
        V sum = zero, sums = zero;
        for (; i < stop; ++i) {
            points.next();
            gone += 1, left -= 1;
            V above = points.at(0, origin) + fused(fall, gone - since, -lift);
            if (LAYERS > 2) above += points.at(2, zero);
            const V top = LAYERS > 1 ? above + points.at(1, zero) : above;
            const V over_gone = points.inverse(i), over_left = points.inverse(n - i);
            relief.tops.add(fused(bend, left, top * over_gone), fused(bend, gone, top * over_left));
            relief.ground.add(above * over_gone, above * over_left);
            relief.highest = higher(relief.highest, above);
            sum += above, sums += sum;
        }
        relief.area += sum, relief.moment += (float)stop * sum - sums;
    }
    relief.tops.from_start *= steps, relief.tops.from_end *= steps;
    relief.tops.product = lower(relief.tops.product * (steps * steps), zero + 1e18f);
    relief.area = (relief.area - (start.height + end.height) / 2) / steps;
    relief.moment -= start.height / 6 + end.height * (steps / 2 - 1.f / 6);
    relief.moment /= steps * steps;
    return path.loss(relief, start.height, end.height, rise, 0, steps, n - 1);
}
