"""Free-space and delta-Bullington loss in NumPy. The twin of diffraction.cuh.

The numbers in brackets are equations of Recommendation ITU-R P.1812-6 (2021), section 4.3 and
Attachment 1, which applies P.526. The symbols and units are its own: d, x and the effective Earth
radius a in km, heights in m, and f in GHz. A profile lies along the last axis, with both its ends.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ..._arguments.public import public
from ..._arrays import Array, as_floats, as_values, require_finite

Polarization = Literal["vertical", "horizontal"]
POLARIZATIONS: tuple[Polarization, ...] = ("vertical", "horizontal")
LEAST_MHZ, MOST_MHZ = 30, 50_000

_EARTH_KM, _FLAT_EARTH_KM = 6371, 1e12
# Each kind of ground has a relative permittivity, and a conductivity in S/m.
_LAND, _SEA = (22, 0.003), (80, 5)
# The equations divide by an antenna's height, and take the logarithm of the distance.
_LEAST_HEIGHT, _LEAST_KM = 1e-6, 1e-3


@public
@dataclass(frozen=True)
class PathOptions:
    """The radio link over one profile.

    Parameters
    ----------
    frequency_mhz : float
        The frequency, from 30 to 50,000.
    antenna_height, receiver_height : float, default 30 and 1.5
        The heights in metres above the ground, at the profile's first and last point.
    refraction : float, default 0.25
        1 - 1/k, for an Earth of k times 6,371 km.
    polarization : {"vertical", "horizontal"}
        The polarization matters near the ground, at low frequencies.
    sea_share : float, default 0
        The part of the path that lies over sea, from 0 to 1.

    Examples
    --------
    >>> PathOptions(900, antenna_height=45).receiver_height
    1.5
    """

    frequency_mhz: float
    antenna_height: float = 30.0
    receiver_height: float = 1.5
    refraction: float = 0.25
    polarization: Polarization = "vertical"
    sea_share: float = 0.0

    def __post_init__(self) -> None:
        check_frequencies(as_floats(self.frequency_mhz))
        check_polarization(self.polarization)
        for what, value, low, high in (
            ("antenna height", self.antenna_height, 0, 1e6),
            ("receiver height", self.receiver_height, 0, 1e6),
            ("refraction", self.refraction, -1000, 1),
            ("share of sea", self.sea_share, 0, 1),
        ):
            if not low <= value <= high:
                raise InputError(f"The {what} is {value:g}. Give from {low} to {high:,.0f}.")


@dataclass(frozen=True)
class PathLoss:
    """A path's loss and its terms, in dB.

    Attributes
    ----------
    free_space : float
        The loss over the straight line between the antennas.
    diffraction : float
        P.1812's Ld50: `bullington`, plus any excess of `spherical_earth` over `smooth_bullington`.
    bullington, smooth_bullington, spherical_earth : float
        P.1812's Lbulla, Lbulls and Ldsph.
    """

    free_space: float
    diffraction: float
    bullington: float
    smooth_bullington: float
    spherical_earth: float

    @property
    def total(self) -> float:
        return self.free_space + self.diffraction


@public
def path_loss(
    distances: ArrayLike, ground: ArrayLike, options: PathOptions, clutter: ArrayLike = 0.0
) -> PathLoss:
    """Compute the median loss over one terrain profile: free space and P.1812's diffraction.

    Parameters
    ----------
    distances : array_like
        The distances of two or more points along the path, in metres, rising from the
        transmitter's.
    ground : array_like
        The points' elevations in metres.
    options : PathOptions
        The frequency and the antennas' heights.
    clutter : array_like, default 0
        The metres of trees or buildings on each point. Those at the two ends do not count.

    Returns
    -------
    PathLoss
        The total and its terms.

    Examples
    --------
    >>> loss = path_loss([0, 4000, 5000], [0, 80, 0], PathOptions(900))
    >>> round(loss.free_space, 1), round(loss.diffraction, 1), round(loss.total, 1)
    (105.5, 45.2, 150.7)
    """
    metres = require_finite(as_floats(distances), "distances")
    if metres.ndim != 1 or len(metres) < 2 or (np.diff(metres) <= 0).any():
        raise InputError("A profile needs two or more distances, each greater than the last.")
    h = as_values(ground, len(metres), "elevations")
    if ((cover := as_values(clutter, len(h), "clutter heights")) < 0).any():
        raise InputError(f"A clutter height is {cover.min():g}. Give metres above the ground.")
    link = RadioLink(
        np.array(h[0] + options.antenna_height),
        np.array(h[-1] + options.receiver_height),
        np.array(options.frequency_mhz / 1000),
        effective_radius(options.refraction),
        options.polarization,
        options.sea_share,
    )
    *terms, _ = diffraction((metres - metres[0]) / 1000, h, h + cover, link)
    free_space_db = free_space(metres[-1] - metres[0], link.end - link.start, link.f)
    return PathLoss(float(free_space_db), *map(float, terms))


def is_modelled(megahertz: Array) -> Array:
    return (megahertz >= LEAST_MHZ) & (megahertz <= MOST_MHZ)


def check_frequencies(megahertz: Array) -> None:
    if len(wrong := megahertz[~is_modelled(megahertz)]):
        raise InputError(
            f"A frequency is {wrong[0]:g} MHz, and the model holds from {LEAST_MHZ} to "
            f"{MOST_MHZ:,}. Give MHz, so 5800 for 5.8 GHz."
        )


def check_polarization(polarization: str) -> None:
    if polarization not in POLARIZATIONS:
        raise InputError(f"The polarization is '{polarization}'. Choose vertical or horizontal.")


def effective_radius(refraction: ArrayLike) -> Array:
    """Return the effective Earth radius in km, for a refraction of 1 - 1/k."""
    return _EARTH_KM / np.maximum(1 - as_floats(refraction), _EARTH_KM / _FLAT_EARTH_KM)


@dataclass(frozen=True)
class RadioLink:
    """The antennas and the radio settings of some profiles, with a value for each profile.

    `start` and `end` are the antennas' elevations, `f` is in GHz, and `a` is the effective Earth
    radius in km.
    """

    start: Array
    end: Array
    f: Array
    a: Array
    polarization: Polarization
    sea_share: float = 0.0


def free_space(metres: Array, rise: Array, f: Array) -> Array:
    """Return the free-space loss in dB by (8), with 92.45 for its rounded constant of 92.4."""
    return 92.45 + 20 * np.log10(f * np.maximum(np.hypot(metres, rise) / 1000, _LEAST_KM))


def diffraction(x: Array, h: Array, g: Array, link: RadioLink) -> tuple[Array, ...]:
    """Return Ld50 (39), Lbulla, Lbulls, Ldsph and the horizon's lift.

    `h` is the ground, and `g` the ground with clutter.

    The lift is the metres by which the ray that grazes the transmitter's horizon passes over the
    receiver, or 0 if that is in sight. The signal leaves the antenna along that ray.
    """
    first, last = _smooth_ground(x, h, link.start, link.end)
    t, r = np.maximum([link.start - first, link.end - last], _LEAST_HEIGHT)  # (37)
    actual, lift = _bullington(x, g[..., 1:-1], link.start, link.end, link)
    smooth, _ = _bullington(x, np.zeros(1), t, r, link)
    sphere = _spherical_earth(x[..., -1], t, r, link)
    return actual + np.maximum(sphere - smooth, 0), actual, smooth, sphere, lift


def _path_maximum(values: Array) -> Array:
    """Return each profile's maximum, or -inf for a path between neighbouring cells.

    Such a path has no inner point, and so nothing in its way.
    """
    return values.max(axis=-1, initial=-np.inf)


def _bullington(
    x: Array, inner: Array, start: Array, end: Array, link: RadioLink
) -> tuple[Array, Array]:
    """Return the Bullington loss over the `inner` points' heights, and the horizon's lift."""
    d = x[..., -1]
    wavelength = 0.2998 / link.f
    gone, left = x[..., 1:-1], x[..., -1:] - x[..., 1:-1]
    product = gone * left
    slope = (end - start) / d  # (14)
    # Heights are taken above the straight line between the antennas, so the slopes of (13) and (17)
    # are against that line too.
    above = inner + product * (500 / link.a[..., None]) - start[..., None] - slope[..., None] * gone
    from_start, from_end = _path_maximum(above / gone), _path_maximum(above / left)
    clear = _path_maximum(above / np.sqrt(product))  # (15)
    # This is (19), with the Bullington point of (18) put in.
    blocked = np.sqrt(np.maximum(from_start, 0) * np.maximum(from_end, 0))
    v = np.where(from_start < 0, clear, blocked) * np.sqrt(0.002 * d / wavelength)
    edge = np.maximum(v, -0.78) - 0.1
    j = np.where(v > -0.78, 6.9 + 20 * np.log10(np.hypot(edge, 1) + edge), 0)  # (12)
    return j + (1 - np.exp(-j / 6)) * (10 + 0.02 * d), d * np.maximum(from_start, 0)  # (21)


def _smooth_ground(x: Array, h: Array, start: Array, end: Array) -> tuple[Array, Array]:
    """Fit a straight surface to the ground, and return its elevations at both ends."""
    d, before, after = x[..., -1], x[..., :-1], x[..., 1:]
    low = h[..., :-1]
    high = h[..., 1:]
    step = after - before
    v1 = (step * (high + low)).sum(axis=-1)  # (83)
    v2 = (step * (high * (2 * after + before) + low * (after + 2 * before))).sum(axis=-1)  # (84)
    first, last = (2 * v1 * d - v2) / d**2, (v2 - v1 * d) / d**2  # (85), (86)

    gone = x[..., 1:-1]
    above = h[..., 1:-1] - start[..., None] - ((end - start) / d)[..., None] * gone  # (87d)
    highest, from_start, from_end = (
        np.maximum(_path_maximum(values), 0)
        for values in (above, above / gone, above / (x[..., -1:] - gone))
    )  # (87a) to (87c)
    lowering = highest / np.maximum(from_start + from_end, 1e-300)  # (88)
    first, last = first - lowering * from_start, last - lowering * from_end
    return np.minimum(first, h[..., 0]), np.minimum(last, h[..., -1])  # (89)


def _spherical_earth(d: Array, t: Array, r: Array, link: RadioLink) -> Array:
    """Return the spherical-Earth loss Ldsph, for antennas `t` and `r` metres above that surface."""
    a = link.a
    is_beyond_horizon = d >= np.sqrt(2 * a) * (np.sqrt(0.001 * t) + np.sqrt(0.001 * r))  # (22)
    c, m = (t - r) / (t + r), 250 * d**2 / (a * (t + r))  # (24d), (24e)
    # (24c). The sine is its cosine's equal, and keeps its digits on a nearly flat Earth.
    angle = np.arcsin((1.5 * c * np.sqrt(3 * m / (m + 1) ** 3)).clip(-1, 1))
    q = (2 * np.sqrt((m + 1) / (3 * m)) * np.sin(angle / 3)).clip(-1 + 1e-15, 1 - 1e-15)
    d1, d2 = d * (1 + q) / 2, d * (1 - q) / 2  # (24a), (24b)
    clearance = ((t - 500 * d1**2 / a) * d2 + (r - 500 * d2**2 / a) * d1) / d  # (23)
    needed = 17.456 * np.sqrt(d1 * d2 * 0.2998 / link.f / d)  # (25)
    radius = np.where(is_beyond_horizon, a, 500 * (d / (np.sqrt(t) + np.sqrt(r))) ** 2)  # (26)
    loss = _first_term(d, t, r, radius, link.f, admittance(link.f, link.polarization))
    if link.sea_share:
        at_sea = _first_term(d, t, r, radius, link.f, admittance(link.f, link.polarization, _SEA))
        loss += link.sea_share * (at_sea - loss)  # (28)
    within = np.maximum(1 - clearance / needed, 0) * np.maximum(loss, 0)  # (27)
    return np.where(is_beyond_horizon, loss, within)


def admittance(f: Array, polarization: Polarization, soil: tuple[float, float] = _LAND) -> Array:
    """Return the surface admittance factor K of (29), for a radius of 1 km."""
    permittivity, loss = soil[0], 18 * soil[1] / f
    horizontal = 0.036 / np.cbrt(f) / np.sqrt(np.hypot(permittivity - 1, loss))
    return horizontal * (np.hypot(permittivity, loss) if polarization == "vertical" else 1)


def _first_term(d: Array, t: Array, r: Array, a: Array, f: Array, factor: Array) -> Array:
    """Return the first-term spherical-Earth diffraction loss, by (30) to (36)."""
    k = factor / np.cbrt(a)
    beta = (1 + 1.6 * k**2 + 0.67 * k**4) / (1 + 4.5 * k**2 + 1.53 * k**4)  # (30)
    x = 21.88 * beta * np.cbrt(f / a**2) * d  # (31)
    far, near = 11 + 10 * np.log10(x) - 17.6 * x, -20 * np.log10(x) - 5.6488 * x**1.425
    b = 0.9575 * beta**2 * np.cbrt(f**2 / a) * np.stack([t, r])  # (32), (35)
    over = np.maximum(b, 2) - 1.1
    high, low = 17.6 * np.sqrt(over) - 5 * np.log10(over) - 8, 20 * np.log10(b + 0.1 * b**3)
    gains = np.maximum(np.where(b > 2, high, low), 2 + 20 * np.log10(k))  # (34)
    return -np.where(x >= 1.6, far, near) - gains.sum(axis=0)  # (33), (36)
