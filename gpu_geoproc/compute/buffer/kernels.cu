// Circles, one thread for each vertex. Coordinates are float64 because the output is.
#include "../geodesy/geodesic.cuh"

struct Circles {
    const double2* centres;
    const double* radii;
    const Angle* directions;  // The azimuth of each vertex.
    i64 vertices;
    double2* rings;
};

KERNEL planar_circles(i64 first, i64 last, Circles circles) {
    const i64 i = first + thread_index(), circle = i / circles.vertices;
    if (i >= last) return;
    const double2 centre = circles.centres[circle];
    const double radius = circles.radii[circle];
    const Angle azimuth = circles.directions[i % circles.vertices];
    // Rounded as NumPy rounds, so both back ends give the same bits.
    circles.rings[i] = {centre.x + __dmul_rn(radius, azimuth.s),
                        centre.y + __dmul_rn(radius, azimuth.c)};
}

KERNEL geodesic_circles(i64 first, i64 last, Circles circles, Ellipsoid ellipsoid) {
    const i64 i = first + thread_index(), circle = i / circles.vertices;
    if (i >= last) return;
    const double2 centre = circles.centres[circle];
    double east, latitude;
    geodesic_direct(ellipsoid, reduced_latitude(ellipsoid, centre.y),
                    circles.directions[i % circles.vertices], circles.radii[circle], east,
                    latitude);
    circles.rings[i] = {centre.x + east, latitude};
}
