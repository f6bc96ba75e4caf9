// What one vehicle does in each of a step's three phases. cpu.py has the rules, and pieces.py the
// meaning of the tables. A bit says whether a cell is taken.
#include "../../runtime/kernels/common.cuh"

#define WAITING -1
#define ARRIVED -2
#define WHOLE_SPEED 65536
#define TICKS 2520

struct RoadLink {
    int first, cells, lanes, limit, entry, turn, turns, previous;
};

struct Scenario {
    const RoadLink* links;
    const int *ways, *departures, *leaders;
    i64 slowdown, key;
};

// `cell` and `limit` repeat what follows from the others, so that most steps need no link.
struct Fleet {
    int *cell, *limit, *link, *left, *leg, *entered, *arrived;
    u8 *lane, *speed;
    unsigned long long *exits, *clock;
};

// Hashes a vehicle and a count by SplitMix64, as `_random_bits` in cpu.py does.
DEVICE unsigned long long traffic_draw(i64 key, i64 vehicle, i64 count) {
    unsigned long long bits = ((count << 32) + vehicle) * 0x9E3779B97F4A7C15ull + key;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
    return bits ^ bits >> 31;
}

DEVICE int top_speed(int limit) { return (limit + WHOLE_SPEED - 1) >> 16; }

DEVICE int sped_up(int speed, int limit, unsigned long long bits) {
    return min(speed + 1, (limit + (int)(bits & 0xffff)) >> 16);
}

DEVICE int slowed(int speed, int slowdown, unsigned long long bits) {
    return speed - ((speed > 0) & ((int)(bits >> 16 & 0xffffff) < slowdown));
}

// Returns a vehicle's ticket for a claim. It beats every ticket of an earlier step, so claims are
// never cleared.
DEVICE unsigned long long ticket_of(unsigned long long bits, i64 vehicle, i64 second) {
    return (unsigned long long)(second + 1) << 42 | bits >> 50 << 28 | vehicle;
}

// Returns the occupancy bits of 32 cells, from this one on.
DEVICE unsigned bits_from(const unsigned* taken, int cell) {
    const unsigned* word = taken + (cell >> 5);
    return ((unsigned long long)word[1] << 32 | word[0]) >> (cell & 31);
}

// Counts the free cells from this one on, up to `most`, which is under 32.
DEVICE int free_cells(const unsigned* taken, int cell, int most) {
    return __ffs(bits_from(taken, cell) | 1u << most) - 1;
}

DEVICE void toggle_cell(unsigned* taken, int cell) {
    atomicXor(taken + (cell >> 5), 1u << (cell & 31));
}

// Follows a vehicle's route, or its random turns, from the end of its link on.
struct WayAhead {
    const Scenario& scenario;
    i64 vehicle;
    int link, leg, lane;

    // Moves to the next link, or returns false at the destination.
    DEVICE bool next() {
        int choice = ++leg;
        if (!scenario.departures) {
            const RoadLink& from = scenario.links[link];
            choice = from.turn +
                     ((traffic_draw(scenario.key + 1, vehicle, leg) >> 32) * from.turns >> 32);
        }
        link = scenario.ways[choice];
        if (link < 0) return false;
        lane = min(lane, own().lanes - 1);
        return true;
    }

    DEVICE const RoadLink& own() const { return scenario.links[link]; }
    DEVICE int first_cell() const { return own().first + lane * own().cells; }
};

// Counts the free cells, up to `most`, ahead of a vehicle that would stand in `cell`, `side` lanes
// from its own.
DEVICE int gap_ahead(const Scenario& scenario, const Fleet& fleet, const unsigned* taken, i64 i,
                     int cell, int side, int most) {
    const int left = fleet.left[i];
    int gap = free_cells(taken, max(cell + 1, 0), min(left, most));
    if (left >= most || gap < left) return gap;
    WayAhead way = {scenario, i, fleet.link[i], fleet.leg[i], fleet.lane[i] + side};
    while (way.next()) {
        const int cells = way.own().cells;
        const int more = free_cells(taken, way.first_cell(), min(cells, most - gap));
        gap += more;
        if (more < cells || gap == most) return gap;
    }
    return most;
}

DEVICE bool is_free_behind(const RoadLink* links, const unsigned* taken, int link, int lane,
                           int place, int reach) {
    while (true) {
        const int count = min(place, reach), start = links[link].first + lane * links[link].cells;
        if (free_cells(taken, start + place - count, count) < count) return false;
        reach -= count, link = links[link].previous;
        if (!reach || link < 0 || lane >= links[link].lanes) return true;
        place = links[link].cells;
    }
}

// Returns whether the lane exists, and its cells beside the vehicle are free within the link. One
// read of the occupancy bits tells.
DEVICE bool has_room_beside(const RoadLink& link, const unsigned* taken, int cell, int left,
                            int lane, int side, int top, int wish) {
    const bool has_lane = (unsigned)lane < (unsigned)link.lanes;
    const int behind = min(link.cells - 1 - left, top), span = behind + 1 + min(left, wish);
    return has_lane &
           (free_cells(taken, cell + has_lane * side * link.cells - behind, span) == span);
}

// `before` is a copy of `taken`, from which all decide at once.
DEVICE void change_lane(const Scenario& scenario, const Fleet& fleet, i64 i, int side,
                        const unsigned* before, unsigned* taken) {
    const int cell = fleet.cell[i], lane = fleet.lane[i] + side;
    if (cell < 0) return;
    const int top = top_speed(fleet.limit[i]), wish = min(fleet.speed[i] + 1, top);
    if (gap_ahead(scenario, fleet, before, i, cell, 0, wish) == wish) return;
    const RoadLink& link = scenario.links[fleet.link[i]];
    const int left = fleet.left[i], place = link.cells - 1 - left,
              beside = cell + side * link.cells;
    if (!has_room_beside(link, before, cell, left, lane, side, top, wish)) return;
    if (gap_ahead(scenario, fleet, before, i, beside, side, wish) < wish) return;
    if (!is_free_behind(scenario.links, before, fleet.link[i], lane, place, top)) return;
    toggle_cell(taken, cell), toggle_cell(taken, beside);
    fleet.cell[i] = beside, fleet.lane[i] = lane;
}

DEVICE void choose_speed(const Scenario& scenario, const Fleet& fleet, i64 i, i64 second,
                         const unsigned* taken, unsigned long long* claims) {
    const int cell = fleet.cell[i];
    if (cell < 0) {
        const int leader = scenario.leaders[i];
        if (cell == ARRIVED || (leader >= 0 && fleet.cell[leader] == WAITING)) return;
    }
    const unsigned long long bits = traffic_draw(scenario.key, i, second);
    const int wish = sped_up(fleet.speed[i], fleet.limit[i], bits);
    const int gap = gap_ahead(scenario, fleet, taken, i, cell, 0, wish);
    const int speed = slowed(gap, scenario.slowdown, bits);
    fleet.speed[i] = speed;
    // A vehicle without a route whose turn is blocked draws again, or full blocks would lock each
    // other for good.
    if (!scenario.departures && wish && !gap && !fleet.left[i]) ++fleet.leg[i];
    int beyond = speed - fleet.left[i];
    if (beyond <= 0) return;
    WayAhead way = {scenario, i, fleet.link[i], fleet.leg[i], fleet.lane[i]};
    for (; beyond > 0 && way.next(); beyond -= way.own().cells)
        atomicMax(claims + way.own().entry + way.lane, ticket_of(bits, i, second));
}

DEVICE void move_vehicle(const Scenario& scenario, const Fleet& fleet, i64 i, i64 second,
                         unsigned* taken, const unsigned long long* claims) {
    const int speed = fleet.speed[i], start = fleet.cell[i];
    if (start == ARRIVED || !speed) return;
    int moved = min(speed, fleet.left[i]), left = fleet.left[i] - moved, cell = start + moved;
    if (moved < speed) {
        const unsigned long long ticket =
            ticket_of(traffic_draw(scenario.key, i, second), i, second);
        WayAhead way = {scenario, i, fleet.link[i], fleet.leg[i], fleet.lane[i]};
        while (moved < speed && cell != ARRIVED) {
            const int from = way.link;
            const bool goes_on = way.next();
            if (goes_on && claims[way.own().entry + way.lane] != ticket) break;
            const unsigned long long ticks = TICKS * second + TICKS * (moved + 1) / speed;
            if (from < 0)
                fleet.entered[i] = second + 1;
            else
                atomicAdd(fleet.exits + from, 1ull), atomicAdd(fleet.clock + from, ticks);
            fleet.link[i] = way.link, fleet.leg[i] = way.leg, fleet.lane[i] = way.lane;
            if (goes_on) {
                const int along = min(speed - moved, way.own().cells);
                atomicAdd(fleet.clock + way.link, 0 - ticks);
                moved += along, left = way.own().cells - along, cell = way.first_cell() + along - 1;
                fleet.limit[i] = way.own().limit;
            } else {
                ++moved, cell = ARRIVED, fleet.arrived[i] = second + 1;
            }
        }
        fleet.speed[i] = moved;
    }
    if (start >= 0) toggle_cell(taken, start);
    if (cell >= 0) toggle_cell(taken, cell);
    fleet.cell[i] = cell, fleet.left[i] = left;
}
