// Measures separations in float32, with a proven bound on the error. A GeForce runs float64 at 1/64
// speed, so searches reject with these, and measure only what is left in float64.
//
// A place is moved and scaled so that the tree's coordinates lie within 1, and each coordinate is
// split into a head and a tail, which together miss it by under u^2 of its size, with u = 2^-24.
// The difference d of a and b, as (head - head) + (tail - tail), is then off by under
// 2 u |d| + 4 u^2 (|a| + |b|). Summing three squares adds 1.5 u to the length. So a rough
// separation is within 4 u of the true one, plus 7 u^2 (1 + q) if q is the query's largest
// coordinate. The margins below are over twice those, which covers their own rounding.
#include "../geodesy/metric.cuh"

#define ROUGH_SHARE 1e-6f   // 17 u
#define ROUGH_SLACK 6e-14f  // 17 u^2
// The square of a separation up to this is finite. A query that is farther out than a thousandth
// of it is given this slack, so that it rejects nothing and is sure of nothing.
#define ROUGH_MOST 1e18f

struct alignas(8) SplitPlace {
    float heads[3], tails[3];
};

struct alignas(16) SplitBox {
    SplitPlace low, high;  // An empty box has infinite heads, and tails of 0.
};

// How places are brought within 1 of the origin. The scale is a power of two.
struct RoughFrame {
    double x, y, scale;
    i64 is_planar;

    DEVICE SplitPlace split(double east, double north, double up) const {
        const double scaled[] = {(east - x) * scale, (north - y) * scale, up * scale};
        SplitPlace place;
        for (int axis = 0; axis < 3; ++axis) {
            const float head = place.heads[axis] = (float)scaled[axis];
            place.tails[axis] = fabsf(head) < ROUGH_MOST ? (float)(scaled[axis] - head) : 0.0f;
        }
        return place;
    }

    DEVICE SplitBox split(const double (&low)[3], const double (&high)[3]) const {
        return {split(low[0], low[1], low[2]), split(high[0], high[1], high[2])};
    }
};

DEVICE float rough_step(const SplitPlace& from, const SplitPlace& to, int axis) {
    return (to.heads[axis] - from.heads[axis]) + (to.tails[axis] - from.tails[axis]);
}

DEVICE float rough_gap(const SplitBox& a, const SplitBox& b, int axis) {
    return max(max(rough_step(a.high, b.low, axis), rough_step(b.high, a.low, axis)), 0.0f);
}

DEVICE float rough_square_between(const SplitBox& a, const SplitBox& b) {
    const float x = rough_gap(a, b, 0), y = rough_gap(a, b, 1), z = rough_gap(a, b, 2);
    return x * x + y * y + z * z;
}

// A place to measure from. Its methods take and give "squares": rough squared separations.
class RoughQuery {
    double scale;
    bool is_planar;

    DEVICE float scaled(double separation) const {
        return fminf((float)(separation * scale), ROUGH_MOST);
    }
    DEVICE float raised(float separation) const { return separation * (1 + ROUGH_SHARE) + slack; }

    template <class Step>
    DEVICE float summed(Step step) const {
        const float x = step(0), y = step(1);
        if (is_planar) return x * x + y * y;
        const float z = step(2);
        return x * x + y * y + z * z;
    }

   public:
    SplitPlace at;
    float slack;

    DEVICE RoughQuery(const RoughFrame& frame, const Place& place)
        : scale(frame.scale),
          is_planar(frame.is_planar),
          at(frame.split(place.x, place.y, place.z)) {
        const float size = fmaxf(fmaxf(fabsf(at.heads[0]), fabsf(at.heads[1])), fabsf(at.heads[2]));
        slack = ROUGH_SLACK * (1 + size);
        if (!(size < ROUGH_MOST / 1000)) at = {}, slack = ROUGH_MOST;
    }

    DEVICE float square_to(const SplitPlace& place) const {
        return summed([&](int axis) { return rough_step(at, place, axis); });
    }

    DEVICE float square_to(const SplitBox& box) const {
        return summed([&](int axis) { return rough_gap({at, at}, box, axis); });
    }

    // Whether the query is too far from the tree for float32 to tell anything.
    DEVICE bool is_lost() const { return slack == ROUGH_MOST; }

    // Returns a square that no place within this separation exceeds.
    DEVICE float at_most(double separation) const {
        const float most = raised(scaled(separation));
        return most * most;
    }

    // Returns a square below which every place is within this separation.
    DEVICE float surely_below(double separation) const {
        const float least = max(scaled(separation) * (1 - ROUGH_SHARE) - slack, 0.0f);
        return least * least;
    }

    // Returns the square of `factor` times a place's separation plus `extra`, rounded upward, given
    // that place's own square. `extra` is scaled already.
    DEVICE float stretched(float square, float factor, float extra) const {
        const float most = raised(raised(sqrt(square)) * factor + extra);
        return most * most;
    }

    DEVICE float extra_for(double separation) const { return scaled(separation); }
};
