// Unions and differences of polygons. One item is one result.
#include "polygons.cuh"
#include "region.cuh"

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
