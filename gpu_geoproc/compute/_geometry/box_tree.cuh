// A tree of boxes over items in their given order, eight to a node. The edges of a curve follow one
// another, so they need no sorting. Boxes are float32, relative to an origin.
#include "plane.cuh"
#include "scratch.cuh"

struct FloatBox {
    float west, east, south, north;
};

struct EightBoxes {
    float west[8], east[8], south[8], north[8];

    DEVICE void set(int i, FloatBox box) {
        west[i] = box.west, east[i] = box.east, south[i] = box.south, north[i] = box.north;
    }

    DEVICE FloatBox whole() const {
        FloatBox box = {west[0], east[0], south[0], north[0]};
        for (int i = 1; i < 8; ++i)
            box = {min(box.west, west[i]), max(box.east, east[i]), min(box.south, south[i]),
                   max(box.north, north[i])};
        return box;
    }

    // Returns a bit for each of the eight boxes that meets this one.
    DEVICE unsigned meeting(FloatBox box) const {
        unsigned bits = 0;
#if defined(ON_CPU) && defined(__SSE2__)
        for (int i = 0; i < 8; i += 4) {
            const auto load = [i](const float* side) { return _mm_loadu_ps(side + i); };
            bits |=
                _mm_movemask_ps((__m128)((load(west) <= box.east) & (load(east) >= box.west) &
                                         (load(south) <= box.north) & (load(north) >= box.south)))
                << i;
        }
#else
        for (int i = 0; i < 8; ++i)
            bits |= (west[i] <= box.east && east[i] >= box.west && south[i] <= box.north &&
                     north[i] >= box.south)
                    << i;
#endif
        return bits;
    }
};

#define MOST_TREE_LEVELS 10

class BoxTree {
    EightBoxes* levels[MOST_TREE_LEVELS];
    int items, top;
    bool is_filled;
    float margin;
    double2 origin;
    double scale;

   public:
    // Returns the box of a segment, grown by more than float32 and the noder's tolerance can lose.
    DEVICE FloatBox box_of(double2 a, double2 b) const {
        const float ax = (a.x - origin.x) * scale, ay = (a.y - origin.y) * scale;
        const float bx = (b.x - origin.x) * scale, by = (b.y - origin.y) * scale;
        return {min(ax, bx) - margin, max(ax, bx) + margin, min(ay, by) - margin,
                max(ay, by) + margin};
    }

    DEVICE FloatBox box_of(int item) const {
        const EightBoxes& node = levels[0][item / 8];
        const int i = item % 8;
        return {node.west[i], node.east[i], node.south[i], node.north[i]};
    }

    // Makes room for `count` items. Returns false if the arena is too small.
    DEVICE bool reserve(Arena& arena, int count, Bounds bounds, double tolerance) {
        origin = {bounds.west, bounds.south};
        scale = 1 / max(bounds.span(), tolerance);
        margin = 2e-7 + 2 * tolerance * scale;
        items = count, is_filled = false;
        for (top = 0;; ++top) {
            count = max((count + 7) / 8, 1);
            if (!(levels[top] = arena.take<EightBoxes>(count))) return false;
            if (count == 1) return true;
        }
    }

    // Builds the tree, unless that has been done. `box(i)` returns the box of item i.
    template <class BoxOf>
    DEVICE void fill(BoxOf box) {
        for (int level = 0, count = items; level <= top && !is_filled; ++level) {
            EightBoxes* const nodes = levels[level];
            for (int i = 0; i < count; ++i)
                nodes[i / 8].set(i % 8, level ? levels[level - 1][i].whole() : box(i));
            for (int i = count; i % 8 || !i; ++i) nodes[i / 8].set(i % 8, {9, -9, 9, -9});
            count = (count + 7) / 8;
        }
        is_filled = true;
    }

    // Calls `visit` with each item from `first` on whose box meets this one. Returns the number of
    // steps taken.
    template <class Visit>
    DEVICE int search(FloatBox box, int first, Visit visit) const {
        unsigned waiting[MOST_TREE_LEVELS];
        int level = top, node = 0, steps = 0;
        const auto open = [&]() {
            const int skipped = max((first >> 3 * level) - 8 * node, 0);
            waiting[level] = levels[level][node].meeting(box) >> skipped << skipped;
        };
        for (open();;) {
            if (const unsigned bits = waiting[level]) {
                const int child = 8 * node + __ffs(bits) - 1;
                waiting[level] = bits & (bits - 1), ++steps;
                if (level)
                    --level, node = child, open();
                else
                    visit(child);
            } else {
                if (level++ == top) return steps;
                node /= 8;
            }
        }
    }
};
