"""Signal levels by the equations as they are published, one path at a time, in float64."""

from math import acos, cos, exp, hypot, log10, pi, sqrt

import numpy as np


def bullington(x, g, top, end, wavelength, a):
    d, x, g = x[-1], x[1:-1], g[1:-1]
    if not len(x):
        return 0

    def v(x, y):
        return (y - (top * (d - x) + end * x) / d) * np.sqrt(0.002 * d / (wavelength * x * (d - x)))

    b = g + 500 * x * (d - x) / a
    st, sr = ((b - top) / x).max(), ((b - end) / (d - x)).max()
    if st < (end - top) / d:
        worst = v(x, b).max()
    else:
        p = (end - top + sr * d) / (st + sr)
        worst = v(p, top + st * p)
    j = 6.9 + 20 * log10(hypot(worst - 0.1, 1) + worst - 0.1) if worst > -0.78 else 0
    return j + (1 - exp(-j / 6)) * (10 + 0.02 * d)


def first_term(d, t, r, a, f, is_vertical):
    big = 0.036 * (a * f) ** (-1 / 3) * (21**2 + (0.054 / f) ** 2) ** -0.25
    big *= hypot(22, 0.054 / f) if is_vertical else 1
    k = (1 + 1.6 * big**2 + 0.67 * big**4) / (1 + 4.5 * big**2 + 1.53 * big**4)
    x = 21.88 * k * (f / a**2) ** (1 / 3) * d
    loss = 17.6 * x - 11 - 10 * log10(x) if x >= 1.6 else 20 * log10(x) + 5.6488 * x**1.425
    for height in t, r:
        y = 0.9575 * k**2 * (f**2 / a) ** (1 / 3) * height
        gain = 20 * log10(y + 0.1 * y**3)
        if y > 2:
            gain = 17.6 * sqrt(y - 1.1) - 5 * log10(y - 1.1) - 8
        loss -= max(gain, 2 + 20 * log10(big))
    return loss


def spherical_earth(d, t, r, a, f, is_vertical):
    if d >= sqrt(2 * a) * (sqrt(0.001 * t) + sqrt(0.001 * r)):
        return first_term(d, t, r, a, f, is_vertical)
    c, m = (t - r) / (t + r), 250 * d**2 / (a * (t + r))
    q = 2 * sqrt((m + 1) / 3 / m) * cos(pi / 3 + acos(1.5 * c * sqrt(3 * m / (m + 1) ** 3)) / 3)
    d1, d2 = d * (1 + q) / 2, d * (1 - q) / 2
    e = ((t - 500 * d1**2 / a) * d2 + (r - 500 * d2**2 / a) * d1) / d
    n = 17.456 * sqrt(d1 * d2 * 0.2998 / f / d)
    grazing = 500 * (d / (sqrt(t) + sqrt(r))) ** 2
    return 0 if e > n else (1 - e / n) * max(first_term(d, t, r, grazing, f, is_vertical), 0)


def diffraction(x, h, g, antenna, receiver, mhz, refraction=0.25, is_vertical=True):
    """x is in km."""
    d, f, a = x[-1], mhz / 1000, 6371 / (1 - refraction)
    top, end = h[0] + antenna, h[-1] + receiver
    v1 = np.sum(np.diff(x) * (h[1:] + h[:-1]))
    v2 = np.sum(np.diff(x) * (h[1:] * (2 * x[1:] + x[:-1]) + h[:-1] * (x[1:] + 2 * x[:-1])))
    st, sr = (2 * v1 * d - v2) / d**2, (v2 - v1 * d) / d**2
    over = (h - (top * (d - x) + end * x) / d)[1:-1]
    if over.max(initial=0) > 0:
        first, second = (over / x[1:-1]).max(), (over / (d - x[1:-1])).max()
        st, sr = np.array([st, sr]) - over.max() * np.array([first, second]) / (first + second)
    t, r = top - min(st, h[0]), end - min(sr, h[-1])
    excess = spherical_earth(d, t, r, a, f, is_vertical) - bullington(x, 0 * x, t, r, 0.2998 / f, a)
    return bullington(x, g, top, end, 0.2998 / f, a) + max(excess, 0)


def free_space(metres, rise, mhz):
    return 92.45 + 20 * log10(mhz / 1000) + 20 * log10(max(hypot(metres, rise), 1) / 1000)


def height_at(table, row, column):
    """Bilinear. A cell that has no share does not count, even as a void."""
    row, column = round(row, 10), round(column, 10)
    return sum(
        float(table[int(row) + down, int(column) + across]) * share * other
        for down, share in enumerate((1 - row % 1, row % 1))
        for across, other in enumerate((1 - column % 1, column % 1))
        if share * other
    )


def profile(land, start, end):
    """The shares of the way, the ground and the tops, and whether there was a void."""
    start, end = np.array(start, float), np.array(end, float)
    axis = int(abs(end[1] - start[1]) > abs(end[0] - start[0]))
    low, high = sorted((start[axis], end[axis]))
    lines = np.arange(np.floor(low) + 1, np.ceil(high))
    t = np.array([0, *sorted((lines - start[axis]) / (end[axis] - start[axis])), 1])
    h, g, bare = (
        np.array([height_at(table, *(start + share * (end - start))) for share in t])
        for table in (land.ground, land.blocking, land.bare)
    )
    return t, h, g, np.isnan(bare).any()


def losses(land, start, end, antenna, receiver, mhz, metres=None, **others):
    """Free space, diffraction, and whether the path crosses a void."""
    if metres is None:
        metres = hypot(*(np.subtract(end, start) * land.cell[::-1]))
    if not metres:
        return free_space(0, antenna - receiver, mhz), 0, False
    t, h, g, has_void = profile(land, start, end)
    bent = diffraction(t * metres / 1000, h, g, antenna, receiver, mhz, **others)
    return free_space(metres, h[-1] + receiver - h[0] - antenna, mhz), bent, has_void


def level(land, start, end, mhz, dbm, antenna=30, receiver=1.5, aim=None, tilt=None, **others):
    """`aim` and `tilt` are each an angle and a beamwidth. North is up, unless `bearing` and
    `metres` are given."""
    down, across = np.subtract(end, start) * land.cell[::-1]
    bearing = others.pop("bearing", np.degrees(np.arctan2(across, -down)))
    metres, pattern = others.pop("metres", hypot(down, across)), 0
    if aim and metres:
        pattern += 12 * (((bearing - aim[0] + 180) % 360 - 180) / aim[1]) ** 2
    if tilt:
        # The signal leaves towards the receiver, or whatever stands higher before it.
        t, h, g, _ = profile(land, start, end) if metres else ([0, 1], [0, 0], [0, 0], False)
        x, heights = metres * np.array(t[1:]), np.r_[g[1:-1], h[-1] + receiver]
        drops = x**2 * (1 - others.get("refraction", 0.25)) / 2 / 6371e3
        dip = np.degrees(np.arctan2(h[0] + antenna - heights + drops, x)).min()
        pattern += 12 * ((dip - tilt[0]) / tilt[1]) ** 2
    slant, bent, _ = losses(land, start, end, antenna, receiver, mhz, metres, **others)
    return dbm - min(pattern, 30) - slant - bent


def levels(land, start, mhz, dbm, reach=np.inf, **others):
    found = np.full(land.bare.shape, np.nan)
    is_wanted = land.has_target(others.get("receiver", 1.5)) & (land.distances(*start) <= reach)
    for cell in map(tuple, np.argwhere(is_wanted)):
        found[cell] = level(land, start, cell, mhz, dbm, **others)
    return found
