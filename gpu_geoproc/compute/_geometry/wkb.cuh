// Reads and writes little-endian well-known binary. Nothing is read past the end of a row.
#include "plane.cuh"

enum { WKB_POINT = 1, WKB_LINE, WKB_POLYGON, WKB_MULTIPOLYGON = 6, WKB_COLLECTION };

// Row i is the bytes from starts[i], sizes[i] of them.
struct WkbRows {
    const void* data;
    const i64 *starts, *sizes;
};

// Walks the points, lines and polygons of one geometry, however they are nested.
class WkbReader {
    const unsigned char *at, *end;
    i64 geometries_left = 1;
    int vertex_bytes = 16;
    // Inside a multipoint, multiline or multipolygon, these hold the kind of its parts and how many
    // are left.
    int member_kind = 0;
    unsigned members_left = 0;

    DEVICE unsigned word() {
        unsigned value = 0;
        is_sound &= end - at >= 4;
        if (is_sound) memcpy(&value, at, 4), at += 4;
        return value;
    }

   public:
    bool is_sound = true;  // False after bad bytes, another type, or a number out of range.
    bool has_empty_collection = false;
    int kind = 0;
    unsigned paths = 0;  // The current part's number of rings, or 1 for a point or a line.

    DEVICE WkbReader(const WkbRows& rows, i64 row)
        : at((const unsigned char*)rows.data + rows.starts[row]), end(at + rows.sizes[row]) {}

    // Moves to the next part, and returns whether there is one. The caller must have read all the
    // paths of the part before.
    DEVICE bool next_part() {
        while (is_sound && geometries_left-- > 0) {
            is_sound = at < end && *at++ == 1;
            const unsigned code = word(), iso = code & 0x3fffffff, flags = code >> 30;
            const unsigned extras = iso / 1000 | flags;
            kind = iso % 1000;
            vertex_bytes = 16 + 8 * (extras & 1) + 4 * (extras & 2);
            is_sound &= kind >= WKB_POINT && kind <= WKB_COLLECTION && extras < 4;
            is_sound &= !flags || iso < 1000;  // Z and M have two notations, which do not mix.
            if (members_left) --members_left, is_sound &= kind == member_kind;
            if (kind <= WKB_POLYGON) {
                paths = kind == WKB_POLYGON ? word() : 1;
                return is_sound;
            }
            const unsigned members = word();
            geometries_left += members;
            has_empty_collection |= !members;
            if (kind != WKB_COLLECTION) member_kind = kind - WKB_POLYGON, members_left = members;
        }
        return false;
    }

    // Returns how many vertices the next path has. `read_path` must follow.
    DEVICE i64 path_length() {
        const i64 count = kind == WKB_POINT ? 1 : word();
        is_sound &= count * vertex_bytes <= end - at;
        return is_sound ? count : 0;
    }

    // Reads a path without its repeated points, and returns how many are left.
    DEVICE int read_path(i64 count, double2* points) {
        int kept = 0;
        for (; count > 0; --count, at += vertex_bytes) {
            double2 point;
            memcpy(&point, at, 16);
            is_sound &= fabs(point.x) < 1e100 && fabs(point.y) < 1e100;
            if (!kept || !(point == points[kept - 1])) points[kept++] = point;
        }
        return is_sound ? kept : 0;
    }
};

class WkbWriter {
    unsigned char* at;

   public:
    DEVICE WkbWriter(void* data, i64 start) : at((unsigned char*)data + start) {}
    DEVICE void word(unsigned value) { memcpy(at, &value, 4), at += 4; }
    DEVICE void header(int kind, unsigned count) { *at++ = 1, word(kind), word(count); }
    DEVICE void point(double2 value) { memcpy(at, &value, 16), at += 16; }
};
