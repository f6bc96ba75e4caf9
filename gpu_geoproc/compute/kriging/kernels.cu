// Ordinary kriging. problem.py has the formulas, and the faults that a variance below 0 stands for.
#include "../_point_search/neighbours.cuh"
#include "../_raster/lattice.cuh"
#include "variogram.cuh"

#define LOCAL_NEIGHBOURS 16
#define LEAST_PIVOT 1e-9
#define SINGULAR (-1.0)
#define CROWDED (-2.0)

// The doubles of workspace that a target with `count` neighbours needs.
#define WORKSPACE(count) ((count) * ((count) + 13) / 2)

// The nearest samples, in order. A key is the distance in whole multiples of the metric's tie, so
// that equal distances stay equal whatever their rounding. The sample that comes first then wins.
struct NearestSamples {
    double *keys, *items;
    int capacity, count;

    DEVICE bool is_before(double key, i64 item, int at, const Tree& tree) const {
        return key < keys[at] || (key == keys[at] && tree.order[item] < tree.order[(i64)items[at]]);
    }

    DEVICE void insert(double key, i64 item, const Tree& tree) {
        if (count == capacity && !is_before(key, item, count - 1, tree)) return;
        int at = count < capacity ? count++ : count - 1;
        for (; at > 0 && is_before(key, item, at - 1, tree); --at)
            keys[at] = keys[at - 1], items[at] = items[at - 1];
        keys[at] = key, items[at] = (double)item;
    }

    // Searches the tree for the neighbours, which are known to lie `within` some distance. Returns
    // how many samples were offered.
    DEVICE i64 find(const Tree& tree, const Variogram& variogram, const Place& target, double limit,
                    double within, bool takes_all, i64 own) {
        const Metric& metric = variogram.metric;
        const auto usable = [&](i64 item) { return own < 0 || tree.order[item] != own; };
        const auto widened = [&](double distance) {
            return distance * (1 + 1e-7) + 2 * metric.tie;
        };
        PointSearch<decltype(usable)> near(tree, metric, target, usable);
        double bound = widened(fmin(limit, within));
        const double ties = 1 / metric.tie;
        i64 offered = 0;
        const auto offer = [&](i64 item) {
            const double distance =
                sqrt(squared_distance(metric, variogram.arcs, target, tree.places[item]));
            if (distance > limit) return;
            insert(rint(distance * ties), item, tree);
            if (++offered > capacity && takes_all) bound = -1;
            if (count == capacity && !takes_all) bound = widened(keys[capacity - 1] * metric.tie);
        };
        if (!takes_all && tree.is_split() && near.make_shortlist(capacity, bound))
            for (int i = 0; i < near.count; ++i) offer(near.items[i]);
        else
            near.for_each_candidate(bound, offer);
        return offered;
    }
};

// Factors the neighbours' correlations as L D L' row by row, and substitutes as it goes.
DEVICE bool solve(const Tree& tree, const Variogram& variogram, const double* values,
                  const Place& target, const NearestSamples& nearest, double* work,
                  WhitenedProducts& products) {
    const int count = nearest.count;
    double *inverse = work, *c = work + count, *ones = c + count, *z = ones + count;
    double* row = z + count;
    products = {0, 0, 0, 0, 0};
    for (int i = 0; i < count; row += i++) {
        const i64 item = (i64)nearest.items[i];
        const Place sample = tree.places[item];
        for (int j = 0; j < i; ++j)
            row[j] = variogram.correlation(
                variogram.squared_lag(sample, tree.places[(i64)nearest.items[j]]));
        const double* above = z + count;
        for (int j = 1; j < i; above += j++) {
            double sum = row[j];
            for (int k = 0; k < j; ++k) sum -= above[k] * row[k];
            row[j] = sum;
        }
        double pivot = 1, ci = variogram.to_target(target, sample), one = 1;
        double zi = values[tree.order[item]];
        for (int j = 0; j < i; ++j) {
            const double factor = row[j] * inverse[j];
            pivot -= factor * row[j], row[j] = factor;
            ci -= factor * c[j], one -= factor * ones[j], zi -= factor * z[j];
        }
        if (!(pivot > LEAST_PIVOT)) return false;
        const double scale = inverse[i] = 1 / pivot;
        c[i] = ci, ones[i] = one, z[i] = zi;
        products.cc += ci * ci * scale, products.c1 += ci * one * scale;
        products.cz += ci * zi * scale, products.ones += one * one * scale;
        products.z1 += zi * one * scale;
    }
    return true;
}

// Kriges from the nearest samples, with a thread for each `run` of targets. Past LOCAL_NEIGHBOURS,
// each thread has its part of `workspaces`.
KERNEL krige_nearest(i64 first, i64 last, Scatter scatter, Tree tree, Variogram variogram,
                     const double* __restrict__ values, i64 capacity, i64 takes_all, double limit,
                     Lattice located, const i64* __restrict__ own, i64 columns, i64 size, i64 run,
                     double* workspaces, i64 workspace_stride, double* __restrict__ estimates,
                     double* __restrict__ variances) {
    if (first + thread_index() >= last) return;
    const i64 item = scatter.item(first + thread_index());
    const auto krige = [&](double* work) {
        NearestSamples nearest = {work, work + capacity, (int)capacity, 0};
        Place before = {};
        for (i64 i = item * run; i < min((item + 1) * run, size); ++i) {
            const i64 row = i / columns, column = i % columns;
            const double x = located.x.at(0, row, column), y = located.y.at(0, row, column);
            estimates[i] = variances[i] = NOT_A_NUMBER;
            if (isnan(x + y)) continue;
            const Place target = make_place(variogram.metric, x, y);
            // The last target's neighbours are no farther from this one than by the step between.
            double within = INF;
            if (nearest.count == capacity && !takes_all)
                within = nearest.keys[capacity - 1] * variogram.metric.tie +
                         sqrt(squared_distance(variogram.metric, variogram.arcs, before, target));
            before = target, nearest.count = 0;
            const i64 offered =
                nearest.find(tree, variogram, target, limit, within, takes_all, own ? own[i] : -1);
            WhitenedProducts products;
            if (takes_all && offered > capacity)
                variances[i] = CROWDED;
            else if (!solve(tree, variogram, values, target, nearest, work + 2 * capacity,
                            products))
                variances[i] = SINGULAR;
            else if (nearest.count)
                products.write(estimates + i, variances + i);
        }
    };
    double local[WORKSPACE(LOCAL_NEIGHBOURS)];
    if (workspaces)
        krige(workspaces + item * workspace_stride);
    else
        krige(local);
}

// Kriges from all samples. `whitening` is the inverse of L, and `duals` holds the inverse of the
// correlations times the ones and the values, for each sample. `correlations` has a column for each
// target. It and `whitening` are null where no variance is wanted.
KERNEL krige_all(i64 first, i64 last, Variogram variogram, const Place* __restrict__ places,
                 i64 count, const double2* __restrict__ duals, double ones, double z1,
                 const double* __restrict__ whitening, Lattice located, i64 columns, i64 size,
                 double* correlations, double* __restrict__ estimates,
                 double* __restrict__ variances) {
    const i64 i = first + thread_index(), row = i / columns, column = i % columns;
    if (i >= last) return;
    const double x = located.x.at(0, row, column), y = located.y.at(0, row, column);
    estimates[i] = variances[i] = NOT_A_NUMBER;
    if (isnan(x + y)) return;

    const Place target = make_place(variogram.metric, x, y);
    WhitenedProducts products = {0, 0, 0, ones, z1};
    for (i64 sample = 0; sample < count; ++sample) {
        const double c = variogram.to_target(target, places[sample]);
        products.c1 += c * duals[sample].x, products.cz += c * duals[sample].y;
        if (whitening) correlations[sample * size + i] = c;
    }
    // Eight rows share each correlation that is read. Their entries past the diagonal are 0.
    for (i64 top = 0; whitening && top < count; top += 8) {
        double sums[8] = {};
        for (i64 k = 0; k < min(top + 8, count); ++k) {
            const double c = correlations[k * size + i];
#pragma unroll
            for (int r = 0; r < 8; ++r)
                sums[r] += whitening[min(top + r, count - 1) * count + k] * c;
        }
#pragma unroll
        for (int r = 0; r < 8; ++r) products.cc += top + r < count ? sums[r] * sums[r] : 0.0;
    }
    products.write(estimates + i, variances + i);
}
