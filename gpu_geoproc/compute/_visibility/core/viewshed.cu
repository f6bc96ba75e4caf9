// Exact viewsheds: a thread for each cell marches its sight line to each observer in turn.
#include "sight_line.cuh"

struct View {
    bool covered, visible;
    double squared, angle, needed;  // `needed` is the least height above ground that is seen.
};

// Tests one cell from one viewpoint. The march stops once more than `give_up` metres above ground
// would be needed. Without `limits_angles`, only terrain hides the cell. `is_limited` says whether
// the viewpoint may have a least distance, a sector or vertical limits.
DEVICE View view_of(const Patch& patch, const MaxPyramid& pyramid, const Crests& crests,
                    const Ground& ground, const Viewpoint& viewpoint, i64 viewpoint_in_batch,
                    int row, int column, int output, double give_up, double farthest,
                    bool is_limited, bool limits_angles) {
    View view = {};
    if (!viewpoint.range.holds(row, column)) return view;
    view.squared = ground.squared_distance(viewpoint, row, column);
    if (is_too_far(viewpoint, view.squared)) return view;
    if (output == NEAREST && view.squared > farthest) return view;
    if (is_limited &&
        (is_too_near(viewpoint, view.squared) || !is_in_sector(ground, viewpoint, row, column)))
        return view;
    const bool is_own = row == (int)viewpoint.row && column == (int)viewpoint.column;
    // The horizon asks only whether terrain hides the next cell, masked or not.
    if (limits_angles ? !patch.has_target(row, column, viewpoint.target_height)
                      : patch.is_void(row, column))
        return view;
    view.covered = view.visible = true;

    const double foot = patch.ground_at(row, column) - viewpoint.elevation -
                        viewpoint.curvature * view.squared,
                 head = foot + viewpoint.target_height;
    if (limits_angles && (output == ANGLE || (is_limited && has_angle_limits(viewpoint)))) {
        view.angle = vertical_angle(head, view.squared);
        view.visible = is_own || is_within_angles(viewpoint, view.angle);
    }
    if (is_own || (!view.visible && output != HEIGHT)) return view;
    SightLine<false> line(patch, pyramid, ground, viewpoint, row, column,
                          output == HEIGHT ? foot : head,
                          output == HEIGHT ? fmax(head, foot + give_up) : head);
    if (output != HEIGHT) line.ask_only_if_blocked();
    const int crest = line.crest(crests, viewpoint_in_batch);
    if (crest == 0 || line.march<-1>(crest - 1, crest)) line.march<LEVELS - 1>(0, line.n - 1);
    view.visible &= line.rise <= head;
    view.needed = line.rise - foot;
    return view;
}

// Adds a batch of viewpoints to the tally, with a thread for each cell of the window.
KERNEL ROOM_FOR(6) march_viewsheds(i64 first, i64 last, Patch patch, MaxPyramid pyramid,
                                   Crests crests, Ground ground,
                                   const Viewpoint* __restrict__ viewpoints, i64 first_viewpoint,
                                   i64 last_viewpoint, i64 is_limited, Window window, Tally tally) {
    const i64 i = first + thread_index();
    int row, column;
    if (i >= last || !window.place(i, row, column)) return;
    const i64 cell = (row - tally.top) * tally.columns + column - tally.left;
    if (tally.inside && !tally.inside[cell]) return;
    const int output = tally.output;
    float value = tally.values[cell];
    double nearest = tally.squared ? tally.squared[cell] : INF;

    for (i64 number = first_viewpoint; number < last_viewpoint; ++number) {
        const Viewpoint& viewpoint = viewpoints[number];
        // For the horizon, a second round looks at the next cell outward.
        for (int round = 0, r = row, c = column; round < 2; ++round) {
            const View view = view_of(
                patch, pyramid, crests, ground, viewpoint, number - first_viewpoint, r, c, output,
                isnan(value) ? INF : value, tally.areas ? INF : nearest, is_limited, round == 0);
            if (round == 1) value = fmaxf(value, view.covered && !view.visible);
            if (round == 1 || !view.covered) break;
            if (view.visible && tally.areas)
                atomicAdd(tally.areas + number, tally.cell_areas[row - tally.top]);
            if (output == COUNT) value = fmaxf(value, 0.f) + view.visible;
            if (output == HEIGHT) value = fminf(value, (float)view.needed);
            if (output == HORIZON) value = fmaxf(value, 0.f);
            if (!view.visible) break;
            if (tally.seen.words)
                atomicOr(tally.seen.word(number, row, column), 1u << (column & 31));
            if (output == ANGLE) value = fmaxf(value, (float)view.angle);
            if (output == NEAREST &&
                (view.squared < nearest || (view.squared == nearest && viewpoint.number < value)))
                value = (float)viewpoint.number, nearest = view.squared;
            if (output != HORIZON || value == 1) break;
            step_outward(viewpoint, r, c);
        }
    }
    tally.values[cell] = value;
    if (tally.squared) tally.squared[cell] = nearest;
}

KERNEL narrow_tally(i64 first, i64 last, const float* values, i64 none, u8* bytes) {
    const i64 i = first + thread_index();
    if (i < last) bytes[i] = isnan(values[i]) ? (u8)none : (u8)values[i];
}
