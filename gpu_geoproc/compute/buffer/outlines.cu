// Buffers of any geometry, from WKB to WKB. One thread takes one feature.
#include "../_geometry/region.cuh"
#include "offset_curves.cuh"

struct OutlineInputs {
    WkbRows rows;
    const double* distances;
    const i64* segments;
    const LocalPlane* planes;  // Null for planar buffers.
    i64* is_risky;             // This is set for each row whose buffer geos_faults.py must check.
};

enum { NO_RISK, RISK_INSIDE, RISK_ANYWHERE };

// Returns where a path's buffer could be wrong. Its twin, `_path_risks` in geos_faults.py, gives
// the reasons.
DEVICE int risk_of(const double2* path, int count, bool is_loop, bool goes_inward, double distance,
                   const OutlineStyle& style) {
    const bool is_cut = style.cap == FLAT_CAP || style.join == BEVEL_JOIN;
    const double short_edge = is_cut ? distance : 0.01 * distance;
    double shortest = INF, perimeter = 0;
    for (int i = 1; i < count; ++i) shortest = min(shortest, squared(path[i] - path[i - 1]));
    if (is_loop || goes_inward) {
        for (int i = 1; i < count; ++i) perimeter += length_of(path[i] - path[i - 1]);
        const double twice_area = fabs(signed_area(path, count)), band = distance * perimeter;
        if (is_loop && twice_area <= 2 * band) return RISK_ANYWHERE;
        if (twice_area <= band) return RISK_INSIDE;
    }
    return shortest < short_edge * short_edge ? RISK_INSIDE : NO_RISK;
}

// Returns whether nothing inside a ring is as far as the distance from it, by GEOS's test: a
// triangle's incircle, or any other ring's box. `length` counts its repeated points too.
DEVICE bool is_too_narrow(Drawing& drawing, const double2* ring, int count, i64 length,
                          double distance) {
    Bounds box;
    for (int i = 0; i < count; ++i) box.cover(ring[i]);
    if (length > 4) return 2 * distance > min(box.east - box.west, box.north - box.south);
    double perimeter = 0;
    for (int i = 1; i < count; ++i) perimeter += length_of(ring[i] - ring[i - 1]);
    const double radius = fabs(signed_area(ring, count)) / perimeter;
    if (fabs(radius - distance) < 1e-14 * box.farthest()) drawing.fail(IN_DOUBT);
    return radius < distance;
}

// Draws the curves of one feature, and gives the number of its parts.
DEVICE int draw_feature(Drawing& drawing, const OutlineInputs& features, i64 row,
                        const OutlineStyle& style, int& risk) {
    const LocalPlane* const plane = features.planes ? features.planes + row : nullptr;
    const double distance = fabs(features.distances[row]);
    const bool grows = features.distances[row] > 0;
    OffsetCurves curves(drawing, style, plane, distance, features.segments[row]);
    WkbReader reader(features.rows, row);
    int parts = 0;
    for (; !drawing.failure && reader.next_part(); ++parts) {
        bool has_vanished = !grows && reader.kind != WKB_POLYGON;
        for (unsigned ring = 0; ring < reader.paths && !drawing.failure; ++ring) {
            const i64 length = reader.path_length();
            Arena brief = drawing.arena;
            double2 *const path = brief.take<double2>(length), *spare = brief.take<double2>(length);
            if (!spare) return drawing.fail(NEEDS_ROOM), parts;
            const int count = reader.read_path(length, path);
            const bool is_closed = count >= 4 && path[0] == path[count - 1];
            if (!count || (reader.kind == WKB_POLYGON && !is_closed) ||
                (reader.kind == WKB_LINE && length < 2))
                return drawing.fail(IN_DOUBT), parts;
            if (has_vanished) continue;
            for (int i = 0; i < count && plane; ++i) path[i] = plane->from_map(path[i]);
            const bool is_shell = ring == 0, is_loop = is_closed && reader.kind == WKB_LINE;
            const bool goes_inward = reader.kind == WKB_POLYGON && is_shell != grows;
            if (style.follows_geos)
                risk = max(risk, risk_of(path, count, is_loop, goes_inward, distance, style));
            if (!is_closed) {
                count == 1 ? curves.round_point(*path) : curves.round_line(path, count, spare);
                continue;
            }

            // A ring without area has no direction that can be trusted.
            const double area = signed_area(path, count);
            const bool is_narrow = (style.follows_geos || style.join == ROUND_JOIN) &&
                                   is_too_narrow(drawing, path, count, length, distance);
            const int inward = area < 0 ? -1 : 1;
            const bool needs_direction =
                reader.kind == WKB_POLYGON || (is_narrow && style.skips_narrow_loops);
            Bounds box;
            for (int i = 0; i < count; ++i) box.cover(path[i]);
            if (needs_direction && fabs(area) <= 1e-14 * count * box.span() * box.farthest())
                drawing.fail(IN_DOUBT);
            if (reader.kind == WKB_LINE) {
                for (int hand = 1; hand >= -1; hand -= 2)
                    if (!(needs_direction && hand == inward))
                        curves.beside_ring(path, count, hand, hand, spare);
                continue;
            }
            if (goes_inward && is_narrow)
                has_vanished = is_shell;
            else
                curves.beside_ring(path, count, goes_inward ? inward : -inward,
                                   is_shell ? -inward : inward, spare);
        }
    }
    if (!reader.is_sound) drawing.fail(IN_DOUBT);
    return parts;
}

KERNEL buffer_features(i64 first, i64 last, const i64* items, OutlineInputs features,
                       OutlineStyle style, Scratch scratch, Polygons out) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const double distance = features.distances[items[i]];
    Drawing drawing(scratch, i);
    int risk = NO_RISK;
    const int parts = draw_feature(drawing, features, items[i], style, risk);
    Region region(drawing);
    region.find();
    if (style.follows_geos && !drawing.failure) {
        // GEOS starts again on a coarser grid if it cannot node the curves, which shows.
        if (drawing.has_snapped) drawing.fail(IN_DOUBT);
        // Rounding would shape a buffer this thin.
        if (fabs(distance) <= 1e-10 * drawing.bounds.farthest()) drawing.fail(IN_DOUBT);
        // Some versions of GEOS keep only the largest piece of one part, and buffer parts singly.
        if (distance > 0 && (parts == 1 ? region.shell_count > 1 : region.winds_backwards()))
            drawing.fail(IN_DOUBT);
    }
    const bool has_inside = distance > 0 ? region.has_holes() : region.shell_count > 0;
    features.is_risky[items[i]] = risk == RISK_ANYWHERE || (risk == RISK_INSIDE && has_inside);
    if (!drawing.failure) region.sort_from_the_east();
    region.write(out, i);
}
