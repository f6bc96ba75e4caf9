// Proves geometries valid quickly, and finds their boxes. One thread takes one geometry.
#include "polygons.cuh"
#include "windings.cuh"

// Returns whether no rings touch, and each has the inside on one hand and the outside on the other.
DEVICE bool is_plain_area(Drawing& drawing) {
    drawing.node(true);
    if (drawing.has_contact || !drawing.edge_count) return false;
    if (drawing.lone_ring) return !drawing.failure;
    Windings windings(drawing);
    windings.find();
    for (int edge = 0; edge < drawing.edge_count && !drawing.failure; ++edge)
        if (windings.right_of(2 * edge + (drawing.edges[edge].weight < 0)) != 1) return false;
    return !drawing.failure;
}

// The verdict is the kind of its parts if a geometry is certainly valid, has no empty part, and has
// parts of one kind. Otherwise it is 0, or why the drawing failed.
DEVICE int verdict_on(const WkbRows& rows, i64 row, const Scratch& scratch, i64 slot, Bounds& box) {
    WkbReader reader(rows, row);
    int parts = 0, kind = 0;
    for (; reader.next_part(); ++parts) {
        Drawing drawing(scratch, slot);
        if (drawing.failure || (parts && reader.kind != kind)) return drawing.failure;
        kind = reader.kind;
        if (kind == WKB_POLYGON) {
            draw_polygon(drawing, reader, 1);
            if (!reader.is_sound || !is_plain_area(drawing)) return drawing.failure;
        } else {
            const i64 length = reader.path_length();
            if (length > drawing.room) return NEEDS_ROOM;
            drawing.point_count = reader.read_path(length, drawing.points);
            if (drawing.point_count < (kind == WKB_LINE ? 2 : 1)) return 0;
        }
        for (int i = 0; i < drawing.point_count; ++i) box.cover(drawing.points[i]);
    }
    if (!reader.is_sound || reader.has_empty_collection) return 0;
    if (parts < 2 || kind != WKB_POLYGON) return kind;
    Drawing drawing(scratch, slot);
    for (WkbReader again(rows, row); !drawing.failure && again.next_part();)
        draw_polygon(drawing, again, 1);
    return is_plain_area(drawing) ? kind : drawing.failure;
}

KERNEL survey(i64 first, i64 last, const i64* items, WkbRows rows, Scratch scratch, i64* verdicts,
              double* boxes) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    Bounds box;
    verdicts[i] = verdict_on(rows, items[i], scratch, i, box);
    const double sides[] = {box.west, box.east, box.south, box.north};
    for (int side = 0; side < 4; ++side) boxes[4 * i + side] = sides[side];
}
