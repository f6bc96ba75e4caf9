// Traffic on a GPU, with a thread for each vehicle and three launches for each step. The first
// `skipped` vehicles have arrived.
#include "rules.cuh"

KERNEL copy_cells(i64 first, i64 last, const unsigned* __restrict__ taken,
                  unsigned* __restrict__ before) {
    const i64 i = first + thread_index();
    if (i < last) before[i] = taken[i];
}

KERNEL change_lanes(i64 first, i64 last, Scenario scenario, Fleet fleet, i64 skipped, i64 side,
                    const unsigned* __restrict__ before, unsigned* __restrict__ taken) {
    const i64 i = first + thread_index();
    if (i < last) change_lane(scenario, fleet, skipped + i, side, before, taken);
}

KERNEL choose_speeds(i64 first, i64 last, Scenario scenario, Fleet fleet, i64 skipped, i64 second,
                     const unsigned* __restrict__ taken, unsigned long long* __restrict__ claims) {
    const i64 i = first + thread_index();
    if (i < last) choose_speed(scenario, fleet, skipped + i, second, taken, claims);
}

KERNEL move_vehicles(i64 first, i64 last, Scenario scenario, Fleet fleet, i64 skipped, i64 second,
                     unsigned* __restrict__ taken, const unsigned long long* __restrict__ claims) {
    const i64 i = first + thread_index();
    if (i < last) move_vehicle(scenario, fleet, skipped + i, second, taken, claims);
}
