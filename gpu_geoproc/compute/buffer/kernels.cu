// The rings of circles. Coordinates are float64 because the output is.
#include "../geodesy/geodesic.cuh"

struct Circles {
    const double2* centres;
    const double* radii;
    const Angle* directions;  // The azimuth of each vertex.
    i64 vertices;
    double2* rings;
};

// One thread takes one vertex.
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

// One thread takes a vertex of the eastern half, from north to south, and its mirror in the west.
// A ring starts and ends in the east, and runs clockwise.
KERNEL geodesic_circles(i64 first, i64 last, Circles circles, Ellipsoid ellipsoid) {
    const i64 quarter = circles.vertices / 4, lap = 4 * quarter;
    const i64 i = first + thread_index(), circle = i / (2 * quarter + 1);
    if (i >= last) return;
    const i64 from_north = i % (2 * quarter + 1);
    const i64 eastern = (3 * quarter + from_north) % lap, western = 3 * quarter - from_north;
    const double2 centre = circles.centres[circle];
    double east, latitude;
    geodesic_direct(ellipsoid, reduced_latitude(ellipsoid, centre.y), circles.directions[eastern],
                    circles.radii[circle], east, latitude);
    double2* const ring = circles.rings + circle * circles.vertices;
    ring[western] = {centre.x - east, latitude};
    ring[eastern] = {centre.x + east, latitude};
    if (eastern == 0) ring[lap] = ring[0];
}
