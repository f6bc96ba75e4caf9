// One geodesic problem for each thread. `given` has four rows of `count` and `found` two.
#include "metric.cuh"

KERNEL solve_direct(i64 first, i64 last, Ellipsoid ellipsoid, i64 count,
                    const double* __restrict__ given, double* __restrict__ found) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    double east;
    geodesic_direct(ellipsoid, reduced_latitude(ellipsoid, given[count + i]),
                    from_degrees(given[2 * count + i]), given[3 * count + i], east,
                    found[count + i]);
    found[i] = wrap_longitude(given[i] + east);
}

KERNEL solve_inverse(i64 first, i64 last, Ellipsoid ellipsoid, i64 count,
                     const double* __restrict__ given, double* __restrict__ found) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    found[count + i] =
        geodesic_inverse<true>(ellipsoid, reduced_latitude(ellipsoid, given[count + i]),
                               reduced_latitude(ellipsoid, given[3 * count + i]),
                               given[2 * count + i] - given[i], found + i);
}

KERNEL make_places(i64 first, i64 last, Metric metric, const double* __restrict__ points,
                   Place* __restrict__ places) {
    const i64 i = first + thread_index();
    if (i < last) places[i] = make_place(metric, points[2 * i], points[2 * i + 1]);
}
