// Reads polygons from WKB into a drawing.
#include "drawing.cuh"
#include "wkb.cuh"

// Draws the rings of the reader's polygon, so that the winding number inside is `weight`. With a
// weight of 0 each ring counts 1 on its left, however it runs.
DEVICE void draw_polygon(Drawing& drawing, WkbReader& reader, int weight) {
    for (unsigned ring = 0; ring < reader.paths && reader.is_sound && !drawing.failure; ++ring) {
        const i64 length = reader.path_length();
        if (length > drawing.room - drawing.point_count) return drawing.fail(NEEDS_ROOM);
        double2* const points = drawing.points + drawing.point_count;
        const int count = reader.read_path(length, points);
        drawing.has_contact |= count < 4 || !(points[0] == points[count - 1]);
        drawing.point_count += count;
        const bool is_on_right = (signed_area(points, count) < 0) == (ring == 0);
        drawing.close_ring(!weight ? -1 : is_on_right ? weight : -weight);
    }
}
