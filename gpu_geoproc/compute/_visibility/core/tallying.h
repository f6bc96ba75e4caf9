// Adds one viewpoint's sweep to a tally within its limits, a run of a row at a time.
#include "envelope.h"

#define RUN_CELLS 512

struct TallyWriter {
    const Patch& patch;
    const Ground& ground;
    const Viewpoint& viewpoint;
    const SweepResult& result;
    const double2* meridians;  // See SweepScratch.
    const Tally& tally;
    const i64 number;  // This is the viewpoint's index in the launch.
    const int eye_column = (int)viewpoint.column;

    // Adds a part of a row, and returns the number of its visible cells.
    i64 add_row(int row, int left, int right) const {
        // Along a row the distance grows away from the viewpoint, up to half way round the world.
        const int widest = max(eye_column - left, right - 1 - eye_column);
        const bool wraps = ground.meridian && widest * fabs(ground.width) > 180;
        if (!wraps && viewpoint.max_distance < INF) {
            const int reach = columns_within(row, widest);
            left = max(left, eye_column - reach), right = min(right, eye_column + reach + 1);
        }
        i64 visible = 0;
        for (int start = left; start < right; start += RUN_CELLS) {
            const int count = min(right - start, RUN_CELLS);
            unsigned char covered[RUN_CELLS];
            mark_targets(row, start, count, covered);
            const int nearest = min(max(eye_column, start), start + count - 1);
            if (wraps ||
                (viewpoint.min_distance > 0 && is_too_near(viewpoint, squared(row, nearest))))
                for (int i = 0; i < count; ++i) covered[i] &= is_in_range(row, start + i);
            if (viewpoint.azimuth_span < 360) mark_sector(row, start, count, covered);
            visible += tally.output == COUNT && !has_angle_limits(viewpoint)
                           ? add_counts(row, start, count, covered)
                           : add_values(row, start, count, covered);
        }
        return visible;
    }

    DEVICE double squared(int row, int column) const {
        return ground.squared_distance(viewpoint, row, column);
    }

    DEVICE bool is_in_range(int row, int column) const {
        const double distance = squared(row, column);
        return !is_too_far(viewpoint, distance) && !is_too_near(viewpoint, distance);
    }

    // Returns how many columns to each side of the viewpoint's are not too far, or -1.
    DEVICE int columns_within(int row, int most) const {
        int least = -1;
        while (least < most) {
            const int middle = (least + most + 1) / 2;
            if (is_too_far(viewpoint, squared(row, eye_column + middle)))
                most = middle - 1;
            else
                least = middle;
        }
        return least;
    }

    DEVICE void mark_targets(int row, int start, int count, unsigned char* __restrict__ out) const {
        if (patch.masks)
            for (int i = 0; i < count; ++i)
                out[i] = patch.has_target(row, start + i, viewpoint.target_height);
        else
            for (int i = 0; i < count; ++i) out[i] = 1;
        if (!tally.inside) return;
        const auto* inside = (const unsigned char*)tally.inside + cell_of(row, start);
        for (int i = 0; i < count; ++i) out[i] &= inside[i];
    }

    // The side of the sector's two edges decides, except for cells so close to one that the
    // azimuth must.
    DEVICE void mark_sector(int row, int start, int count, unsigned char* covered) const {
        double2 first, last;
        sincospi(viewpoint.azimuth_start / 180, &first.x, &first.y);
        sincospi((viewpoint.azimuth_start + viewpoint.azimuth_span) / 180, &last.x, &last.y);
        const bool is_wide = viewpoint.azimuth_span > 180;
        const double down = row - viewpoint.row;
        const i64 origin = min((i64)eye_column, result.window.left);
        for (int i = 0, column = start; i < count; ++i, ++column) {
            const double across = column - eye_column;
            double east = across * viewpoint.east_per_column + down * viewpoint.east_per_row;
            double north = across * viewpoint.north_per_column + down * viewpoint.north_per_row;
            if (ground.meridian) {
                const double2 half = meridians[column - origin], place = ground.meridian[row];
                east = place.x * 2 * half.x * half.y;
                north =
                    viewpoint.cos_latitude * (place.y - viewpoint.z) -
                    viewpoint.sin_latitude * (place.x * (1 - 2 * half.x * half.x) - viewpoint.axis);
            }
            const double past = east * first.y - north * first.x;
            const double short_of = north * last.x - east * last.y;
            const bool is_close =
                min(fabs(past), fabs(short_of)) <= 1e-7 * (fabs(east) + fabs(north)) + 1e-7;
            const double inside = is_wide ? max(past, short_of) : min(past, short_of);
            covered[i] &= is_close ? is_in_sector(ground, viewpoint, row, column) : inside > 0;
        }
    }

    DEVICE i64 cell_of(int row, int column) const {
        return (row - tally.top) * tally.columns + column - tally.left;
    }

    DEVICE int add_counts(int row, int start, int count, const unsigned char* covered) const {
        const auto* seen = (const unsigned char*)result.seen + result.index(row, start);
        float* __restrict__ values = tally.values + cell_of(row, start);
        int visible = 0;
        for (int i = 0; i < count; ++i) {
            const int sees = seen[i] & covered[i];
            const float before = values[i], after = (before > 0 ? before : 0.f) + sees;
            values[i] = covered[i] ? after : before;
            visible += sees;
        }
        for (int i = 0; i < count && visible && tally.seen.words;) {
            unsigned* word = tally.seen.word(number, row, start + i);
            const int shift = (start + i) & 31, length = min(32 - shift, count - i);
            unsigned bits = 0;
            for (int bit = 0; bit < length; ++bit)
                bits |= (unsigned)(seen[i + bit] & covered[i + bit]) << bit;
            *word |= bits << shift;
            i += length;
        }
        return visible;
    }

    DEVICE int add_values(int row, int start, int count, const unsigned char* covered) const {
        const i64 found = result.index(row, start), cell = cell_of(row, start);
        float* __restrict__ values = tally.values + cell;
        const int output = tally.output;
        if (output == HEIGHT) {
            const float* needed = result.needed + found;
            for (int i = 0; i < count; ++i)
                values[i] = covered[i] ? fminf(values[i], needed[i]) : values[i];
        } else if (output == COUNT || output == HORIZON) {
            for (int i = 0; i < count; ++i)
                values[i] = covered[i] ? fmaxf(values[i], 0.f) : values[i];
        }

        int visible = 0;
        const bool* seen = result.seen + found;
        for (int i = 0, column = start; i < count; ++i, ++column) {
            if (!(seen[i] & covered[i])) continue;
            if (output == ANGLE || has_angle_limits(viewpoint)) {
                const double head =
                    lowered_ground(patch, ground, viewpoint, row, column) + viewpoint.target_height;
                const double angle = vertical_angle(head, squared(row, column));
                const bool is_own = row == (int)viewpoint.row && column == eye_column;
                if (!is_own && !is_within_angles(viewpoint, angle)) continue;
                if (output == ANGLE) values[i] = fmaxf(values[i], (float)angle);
            }
            ++visible;
            if (tally.seen.words) *tally.seen.word(number, row, column) |= 1u << (column & 31);
            if (output == COUNT) values[i] += 1;
            if (output == HORIZON && hides_next(row, column)) values[i] = 1;
            if (output == NEAREST) {
                const double distance = squared(row, column), nearest = tally.squared[cell + i];
                if (distance < nearest || (distance == nearest && viewpoint.number < values[i]))
                    values[i] = (float)viewpoint.number, tally.squared[cell + i] = distance;
            }
        }
        return visible;
    }

    DEVICE bool hides_next(int row, int column) const {
        step_outward(viewpoint, row, column);
        return result.window.holds(row, column) && !result.seen[result.index(row, column)] &&
               !patch.is_void(row, column) && is_in_range(row, column) &&
               is_in_sector(ground, viewpoint, row, column);
    }
};
