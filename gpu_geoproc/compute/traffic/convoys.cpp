// The three phases of a step on a CPU, where branches that cannot be predicted would take most of
// the time. An item is a convoy: a block of consecutive vehicles. A loop without branches settles
// those that stay within their link, and lists the few others for the full rules.
#include "rules.cuh"

#define CONVOY 1024

struct Convoy {
    int first, stop, count = 0, listed[CONVOY];

    DEVICE Convoy(i64 number, i64 skipped, i64 due)
        : first(skipped + number * CONVOY), stop(min(skipped + (number + 1) * CONVOY, due)) {}

    // Lists the vehicles for which `is_kept` holds: among all with OF_ALL, or else among those
    // listed.
    template <bool OF_ALL, class Test>
    DEVICE void sift(Test is_kept) {
        const int all = OF_ALL ? stop - first : count, start = first;
        // A store whose address waits for a test would hold up the loads of the next tests.
        bool stays[CONVOY];
        for (int k = 0; k < all; ++k) stays[k] = is_kept(OF_ALL ? start + k : listed[k]);
        int kept = 0;
        for (int k = 0; k < all; ++k)
            listed[kept] = OF_ALL ? start + k : listed[k], kept += stays[k];
        count = kept;
    }
};

KERNEL change_convoy_lanes(i64 first, i64 last, Scenario scenario, Fleet fleet, i64 skipped,
                           i64 due, i64 side, const unsigned* before, unsigned* taken) {
    Convoy convoy(first, skipped, due);
    convoy.sift<true>([=](int i) {
        const int cell = fleet.cell[i], wish = min(fleet.speed[i] + 1, top_speed(fleet.limit[i]));
        const bool may_be_blocked =
            (free_cells(before, max(cell + 1, 0), wish) < wish) | (fleet.left[i] < wish);
        return (cell >= 0) & may_be_blocked;
    });
    convoy.sift<false>([=](int i) {
        const int top = top_speed(fleet.limit[i]), wish = min(fleet.speed[i] + 1, top);
        return has_room_beside(scenario.links[fleet.link[i]], before, fleet.cell[i], fleet.left[i],
                               fleet.lane[i] + side, side, top, wish);
    });
    for (int k = 0; k < convoy.count; ++k)
        change_lane(scenario, fleet, convoy.listed[k], side, before, taken);
}

KERNEL choose_convoy_speeds(i64 first, i64 last, Scenario scenario, Fleet fleet, i64 skipped,
                            i64 due, i64 second, const unsigned* taken,
                            unsigned long long* claims) {
    Convoy convoy(first, skipped, due);
    convoy.sift<true>([=](int i) {
        const unsigned long long bits = traffic_draw(scenario.key, i, second);
        const int cell = fleet.cell[i], old = fleet.speed[i];
        const int gap = free_cells(taken, max(cell + 1, 0), sped_up(old, fleet.limit[i], bits));
        const int is_within = (cell >= 0) & (gap < fleet.left[i]);
        fleet.speed[i] = old + ((slowed(gap, scenario.slowdown, bits) - old) & -is_within);
        return !is_within & (cell != ARRIVED);
    });
    for (int k = 0; k < convoy.count; ++k)
        choose_speed(scenario, fleet, convoy.listed[k], second, taken, claims);
}

KERNEL move_convoys(i64 first, i64 last, Scenario scenario, Fleet fleet, i64 skipped, i64 due,
                    i64 second, unsigned* taken, const unsigned long long* claims) {
    Convoy convoy(first, skipped, due);
    convoy.sift<true>([=](int i) {
        const int cell = fleet.cell[i], speed = fleet.speed[i], left = fleet.left[i];
        const int is_within = (cell >= 0) & (speed <= left), moved = speed & -is_within;
        // One word of 64 bits holds both cells. Without a move, its two toggles undo each other.
        unsigned long long word;
        unsigned* place = taken + (max(cell, 0) >> 5);
        memcpy(&word, place, 8);
        word ^= (1ull ^ 1ull << moved) << (cell & 31);
        memcpy(place, &word, 8);
        fleet.cell[i] = cell + moved, fleet.left[i] = left - moved;
        return !is_within & (cell != ARRIVED);
    });
    for (int k = 0; k < convoy.count; ++k)
        move_vehicle(scenario, fleet, convoy.listed[k], second, taken, claims);
}
