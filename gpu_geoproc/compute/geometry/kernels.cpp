// Unions of polygons, and a quick proof of validity. One thread takes one result.
#include "region.cuh"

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

// Result i is where the weights of the rows that cover a place sum to 1 or more. Its rows run from
// groups[i] to groups[i + 1].
KERNEL unite(i64 first, i64 last, const i64* items, WkbRows rows, const i64* groups,
             const i64* weights, Scratch scratch, Polygons out) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    Drawing drawing(scratch, i);
    for (i64 row = groups[items[i]]; row < groups[items[i] + 1] && !drawing.failure; ++row) {
        if (!rows.sizes[row]) continue;
        WkbReader reader(rows, row);
        while (!drawing.failure && reader.next_part()) {
            if (reader.kind != WKB_POLYGON) drawing.fail(IN_DOUBT);
            draw_polygon(drawing, reader, weights[row]);
        }
        if (!reader.is_sound) drawing.fail(IN_DOUBT);
    }
    Region region(drawing);
    region.find();
    region.write(out, i);
}

// Whether no rings touch, and each has the inside on one hand and the outside on the other.
DEVICE bool is_plain_area(Drawing& drawing) {
    drawing.node(true);
    if (drawing.has_contact || !drawing.edge_count) return false;
    if (drawing.edges[drawing.edge_count - 1].to == 0) return !drawing.failure;  // One ring.
    Windings windings(drawing);
    windings.find();
    for (int edge = 0; edge < drawing.edge_count && !drawing.failure; ++edge)
        if (windings.right_of(2 * edge + (drawing.edges[edge].weight < 0)) != 1) return false;
    return !drawing.failure;
}

// A row's verdict is 1 if it is certainly valid, has no empty part, and has parts of one kind.
KERNEL prove_valid(i64 first, i64 last, const i64* items, WkbRows rows, Scratch scratch,
                   i64* verdicts) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    WkbReader reader(rows, items[i]);
    int parts = 0, kind = 0;
    for (; reader.next_part(); ++parts) {
        Drawing drawing(scratch, i);
        bool is_valid = !drawing.failure && (!parts || reader.kind == kind);
        kind = reader.kind;
        if (is_valid && kind == WKB_POLYGON) {
            draw_polygon(drawing, reader, 1);
            is_valid = reader.is_sound && is_plain_area(drawing);
        } else if (is_valid) {
            const i64 length = reader.path_length();
            if (length > drawing.room) drawing.fail(NEEDS_ROOM);
            is_valid = !drawing.failure && reader.read_path(length, drawing.points) >= kind;
        }
        verdicts[i] = drawing.failure;
        if (!is_valid) return;
    }
    verdicts[i] = reader.is_sound && parts;
    if (verdicts[i] && parts > 1 && kind == WKB_POLYGON) {
        Drawing drawing(scratch, i);
        for (WkbReader again(rows, items[i]); !drawing.failure && again.next_part();)
            draw_polygon(drawing, again, 1);
        if (!is_plain_area(drawing)) verdicts[i] = drawing.failure;
    }
}
