// The march along one sight line.
//
// float32 is used only to prove, with a margin over its rounding, that a crossing or a whole
// stretch of them lies under the line, or that a crossing blocks it. Every other crossing is
// evaluated in float64, by the definition.
#include "shortcuts.cuh"
#include "sight.cuh"

// A line from the eye to the cell at ring n, m cells along it. See octants.py for x and y. One end
// is raised over whatever blocks it: the far one, or with RAISES_EYE the eye's.
template <bool RAISES_EYE>
struct SightLine {
    const Patch& patch;
    const MaxPyramid& pyramid;
    const Ground& ground;
    const Viewpoint& viewpoint;
    int eye_row, eye_column, row_per_x, column_per_x, row_per_y, column_per_y, n, m;
    // `rise` is the moving end's height above the eye's elevation, and `fixed` the other end's.
    double rise, fixed, give_up;
    float per_n, base, climb, bulge;  // Terrain under base + t (climb + t bulge) cannot block.
    float doubt = (float)INF;  // Terrain that is this much higher than that blocks for certain.

    DEVICE SightLine(const Patch& patch, const MaxPyramid& pyramid, const Ground& ground,
                     const Viewpoint& viewpoint, int row, int column, double rise, double give_up,
                     double fixed = 0)
        : patch(patch),
          pyramid(pyramid),
          ground(ground),
          viewpoint(viewpoint),
          eye_row((int)viewpoint.row),
          eye_column((int)viewpoint.column),
          fixed(fixed),
          give_up(give_up) {
        const int down = row - eye_row, across = column - eye_column;
        const int row_sign = down < 0 ? -1 : 1, column_sign = across < 0 ? -1 : 1;
        const bool rings_are_rows = abs(down) > abs(across);
        n = max(abs(down), abs(across)), m = min(abs(down), abs(across));
        row_per_x = rings_are_rows ? row_sign : 0, row_per_y = row_sign - row_per_x;
        column_per_y = rings_are_rows ? column_sign : 0, column_per_x = column_sign - column_per_y;
        per_n = 1.f / n;
        // Lowering is convex, so a crossing is lowered by at least its own point's drop.
        const float south = down * (float)viewpoint.least_height,
                    east = across * (float)viewpoint.least_width;
        bulge = (float)viewpoint.curvature * (south * south + east * east);
        aim(rise);
    }

    DEVICE void aim(double new_rise) {
        rise = new_rise, climb = (float)(RAISES_EYE ? fixed - rise : rise);
        const float start = (float)(RAISES_EYE ? viewpoint.elevation + rise : viewpoint.elevation);
        base = start - 2e-6f * (fabsf(start) + fabsf(climb) + bulge);
    }

    // Lets the march end, with an infinite rise, at terrain that clearly blocks. On a plane `bulge`
    // is exact, and two cells are lowered on average by at most a quarter of their step's drop more
    // than a point between them.
    DEVICE void ask_only_if_blocked() {
        if (ground.meridian) return;
        const float step = fmaxf((float)viewpoint.least_width, (float)viewpoint.least_height);
        doubt = 6e-6f * (fabsf(base) + fabsf(climb) + bulge) + 2 * (float)TOLERANCE +
                (float)viewpoint.curvature * step * step / 3;
    }

    DEVICE int row(int x, int y) const { return eye_row + x * row_per_x + y * row_per_y; }
    DEVICE int column(int x, int y) const {
        return eye_column + x * column_per_x + y * column_per_y;
    }
    DEVICE float safe_height(float t) const { return base + t * (climb + t * bulge); }

    // Returns floor(x m / n) and its remainder. The products may wrap; their small difference does
    // not.
    DEVICE int line_at(int x, int& rest) const {
        int y = (int)(x * per_n * m);
        rest = (int)((unsigned)x * m - (unsigned)y * n);
        while (rest < 0) rest += n, --y;
        while (rest >= n) rest -= n, ++y;
        return y;
    }

    // Tests the crossing part / whole of the way from cell (x, y) to (x2, y2), at along / total of
    // the line. Returns false to give up.
    DEVICE bool cross(int x, int y, int x2, int y2, int part, int whole, int along, int total) {
        const float near = patch.at<float>(row(x, y), column(x, y));
        const float far = patch.at<float>(row(x2, y2), column(x2, y2));
        const float terrain = near + __fdividef(part, whole) * (far - near);
        const float error = 2e-6f * (fabsf(near) + fabsf(far));
        const float safe = safe_height(__fdividef(along, total));
        if (terrain + error < safe) return true;
        if (terrain - error > safe + doubt) return rise = INF, false;

        const double a = lowered(patch, ground, viewpoint, row(x, y), column(x, y));
        const double b = lowered(patch, ground, viewpoint, row(x2, y2), column(x2, y2));
        const double needed = RAISES_EYE ? fixed + rise_to_clear(a - fixed, b - fixed, part, whole,
                                                                 total - along, total)
                                         : rise_to_clear(a, b, part, whole, along, total);
        if (needed > rise) aim(needed);
        return rise <= give_up;
    }

    // Returns the ring most likely to block, or 0.
    DEVICE int crest(const Crests& crests, i64 viewpoint_in_batch) const {
        const int octant = (row_per_x + row_per_y < 0) + 2 * (column_per_x + column_per_y < 0) +
                           4 * (row_per_x != 0);
        const int ray = min((int)(m * per_n * (int)crests.rays), (int)crests.rays - 1);
        return crests.of_ray(viewpoint_in_batch, octant,
                             ray)[min((n - 1) / (int)crests.band, BANDS - 1)];
    }

    // Marches inward over the crossings beyond ring `inner`, up to ring `outer`.
    template <int LEVEL>
    DEVICE bool march(int inner, int outer) {
        if constexpr (LEVEL < 0) {
            int rest, y = line_at(outer, rest);
            for (int x = outer; x > inner; --x) {
                if (!cross(x, y, x, y + (rest > 0), rest, n, x, n)) return false;
                if (rest > 0 && rest < m && !cross(x, y, x - 1, y, rest, m, y, m)) return false;
                rest -= m;
                if (rest < 0) rest += n, --y;
            }
        } else {
            for (int stop = outer, start; stop > inner; stop = start) {
                start = (stop - 1) & -STRIDE(LEVEL);
                if (!is_clear<LEVEL>(start, stop) && !march<LEVEL - 1>(start, stop)) return false;
            }
        }
        return true;
    }

    template <int LEVEL>
    DEVICE bool is_clear(int start, int stop) const {
        int rest;
        const int y1 = line_at(start, rest);
        int y2 = line_at(stop, rest);
        y2 += rest > 0;
        const int top = (min(row(start, y1), row(stop, y2)) - (int)patch.top) / STRIDE(LEVEL);
        const int left =
            (min(column(start, y1), column(stop, y2)) - (int)patch.left) / STRIDE(LEVEL);
        const float summit = pyramid.tables[LEVEL][top * pyramid.columns[LEVEL] + left];
        const float lowest = bulge > 0 ? __fdividef(-climb, 2 * bulge) : climb > 0 ? 0.f : 1.f;
        return summit + 2e-7f * fabsf(summit) <
               safe_height(fminf(fmaxf(lowest, start * per_n), stop * per_n));
    }
};
