"""Independent answers: the definitions, computed the slow and obvious way in float64."""

import numpy as np
import shapely
from pyproj import Geod

WGS84 = Geod(ellps="WGS84")
MEAN_RADIUS = (2 * WGS84.a + WGS84.b) / 3
SPHERE = Geod(a=MEAN_RADIUS, f=0)


def distances(first, second, kind="planar"):
    first, second = np.asarray(first, float)[:, None], np.asarray(second, float)[None]
    x1, y1, x2, y2 = np.broadcast_arrays(
        first[..., 0], first[..., 1], second[..., 0], second[..., 1]
    )
    if kind == "planar":
        return np.hypot(x2 - x1, y2 - y1)
    return (WGS84 if kind == "geodesic" else SPHERE).inv(x1, y1, x2, y2)[2]


def idw(table, values, power=2, neighbours=0, radius=None, min_points=1, smoothing=0):
    """Estimates from a table of distances (infinite for unused samples), and the allowed errors."""
    values = np.asarray(values, float)
    used = np.isfinite(table) & (table <= (np.inf if radius is None else radius))
    if 0 < neighbours < table.shape[1]:
        used &= table <= np.sort(table)[:, neighbours - 1, None] + 1e-6
    lengths = np.where(used, np.hypot(table, smoothing), np.inf)
    nearest = lengths.min(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        weights = np.where(nearest == 0, lengths == 0, (nearest / lengths) ** power) * used
        weights /= weights.sum(axis=1, keepdims=True)
    middle = np.median(values)
    estimates = np.where(
        used.sum(axis=1) >= min_points, middle + weights @ (values - middle), np.nan
    )
    allowed = np.minimum(1e-5 * np.ptp(values), 1e-4 * weights @ np.abs(values - middle))
    return estimates, allowed + 4e-16 * np.abs(values).max()


def assert_idw(found, expected, allowed):
    np.testing.assert_array_equal(np.isnan(np.ravel(found)), np.isnan(expected))
    excess = np.abs(np.ravel(found) - expected) / allowed
    assert not (excess > 1).any(), f"up to {np.nanmax(excess):.2f} times the tolerance"


def lowered(dem, eye, squared_distances, refraction=0.13, radius=MEAN_RADIUS):
    """Heights above the eye's elevation; refraction 1 means no curvature."""
    return dem.astype(float) - (1 - refraction) * squared_distances / (2 * radius) - eye


def needed_heights(relative, row, column, cells=None, first_obstacle=False, ground=None):
    """The least height above each cell at which it is seen, from `lowered` heights. With
    `first_obstacle`, a march ends once its cell is hidden, so only the sign is right. With
    `ground`, the cells' own heights are those, and `relative` has the tops that block."""
    rows, columns = np.indices(relative.shape).reshape(2, -1) if cells is None else cells
    needed, own = np.zeros(len(rows)), (relative if ground is None else ground)[rows, columns]
    for table, origin, ends in (
        (relative, (row, column), (rows, columns)),
        (relative.T, (column, row), (columns, rows)),
    ):
        steps, sideways = ends[0] - origin[0], ends[1] - origin[1]
        heights, width = table.ravel(), table.shape[1]
        # Cells that are equally many lines away are taken together, a few lines at a time.
        order = np.argsort(steps, kind="stable")
        for far in np.split(order, np.flatnonzero(np.diff(steps[order])) + 1):
            length, direction, first = abs(steps[far[0]]), np.sign(steps[far[0]]), 1
            while first < length and len(far := far[needed[far] == 0] if first_obstacle else far):
                step = np.arange(first, min(first + 1 + 12_000 // len(far), length))[:, None]
                position, first = step * sideways[far], first + len(step)
                whole = position // length
                rest = position - whole * length
                before = (origin[0] + step * direction) * width + origin[1] + whole
                a, b = heights[before], heights[before + (rest > 0)]
                terrain = a + (b - a) * rest / length
                highest = np.fmax.reduce((terrain - 1e-6) * length / step)
                needed[far] = np.fmax(needed[far], highest - own[far])
    needed[np.isnan(own)] = np.nan
    return needed.reshape(relative.shape) if cells is None else needed


def grid_distances(shape, row, column, width, height):
    rows, columns = np.indices(shape)
    return np.hypot((rows - row) * height, (columns - column) * width)


def fractal(rows, columns, relief=200.0, seed=0):
    """Rough terrain with this standard deviation."""
    frequency = np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(columns))
    frequency[0, 0] = np.inf
    random = np.random.default_rng(seed)
    noise = random.normal(size=frequency.shape) + 1j * random.normal(size=frequency.shape)
    heights = np.fft.irfft2(noise / frequency**2, (rows, columns))
    return (heights * relief / heights.std() + 5 * relief).astype(np.float32)


def unit_vectors(lonlat):
    lon, lat = np.radians(lonlat).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def ground_distance(lonlat, vertices):
    """Metres from each point to the nearest of many vertices."""
    from scipy.spatial import cKDTree

    count = min(len(vertices), 24)
    _, nearest = cKDTree(unit_vectors(vertices)).query(
        unit_vectors(lonlat), list(range(1, count + 1))
    )
    lon, lat = np.repeat(lonlat, count, axis=0).T
    return WGS84.inv(lon, lat, *vertices[nearest.ravel()].T)[2].reshape(-1, count).min(axis=1)


def outline(shape, step):
    """Points every `step` along the edges as drawn, without those on the seam or along a pole."""
    lines = shape.boundary if shapely.get_dimensions(shape) == 2 else shape
    points = shapely.get_coordinates(shapely.segmentize(lines, step) if lines.length else lines)
    if shapely.get_dimensions(shape) == 2:
        points = points[
            (np.abs(np.abs(points[:, 0]) - 180) > 1e-6) & (np.abs(points[:, 1]) < 90 - 1e-6)
        ]
    return points


def assert_geodesic_buffer(result, source, distance, segments=5, samples=400):
    """The result's boundary, and points on both sides of it, against true distances."""
    assert result.is_valid
    reach, random = abs(distance), np.random.default_rng(0)
    near, far = reach * (np.cos(np.pi / 4 / segments) - 1e-3), reach * (1 + 1e-3)
    vertices = outline(source, min(reach / 111e3 / 60, 0.5))
    if not result.is_empty:
        xmin, ymin, xmax, ymax = result.bounds
        assert xmin >= -180 and xmax <= 180 and ymin >= -90 and ymax <= 90
        edge = outline(result, result.length / 2000)
        if len(edge):
            measured = ground_distance(random.permutation(edge)[: 3 * samples], vertices)
            assert measured.min() >= near, measured.min() / reach
            assert measured.max() <= far, measured.max() / reach

    lon, lat = random.choice(vertices, samples).T
    steps = random.uniform(0, 360, samples), random.uniform(0, 2 * reach, samples)
    probes = np.column_stack(WGS84.fwd(lon, lat, *steps)[:2])
    measured = ground_distance(probes, vertices)
    within = np.zeros(samples, bool)
    if shapely.get_dimensions(source) == 2:
        for lap in (-360, 0, 360):
            within |= shapely.contains_xy(source, probes[:, 0] + lap, probes[:, 1])
    expected = within | (measured < reach) if distance > 0 else within & (measured > reach)
    decisive = (measured < near) | (measured > far)
    np.testing.assert_array_equal(
        shapely.contains_xy(result, *probes.T)[decisive], expected[decisive]
    )


def differing_areas(found, expected):
    """The rows that are invalid, or off by over 1e-9 of the area beyond the rounding of
    coordinates. Overlays of nearly equal shapes can fail, so that is also judged by their areas
    and by how far their outlines stray."""
    found, expected = np.asarray(found), np.asarray(expected)
    last_place = np.spacing(np.nan_to_num(np.abs(shapely.bounds(expected))).max(axis=1))
    allowed = 1e-9 * shapely.area(expected) + 4 * last_place * shapely.length(expected)
    is_same = shapely.is_valid(found) & (
        abs(shapely.area(found) - shapely.area(expected)) <= allowed
    )
    for row in np.flatnonzero(is_same & (allowed > 0) & shapely.is_valid(expected)):
        pair = found[row], expected[row]
        is_same[row] = (
            shapely.symmetric_difference(*pair).area <= allowed[row]
        ) or shapely.hausdorff_distance(*pair) * pair[1].length <= allowed[row]
    return np.flatnonzero(~is_same)


def assert_same_areas(found, expected):
    assert differing_areas(found, expected).tolist() == []


def have_false_holes(buffers, shapes, distance):
    """Whether a hole is nearer to its feature than chords of 5 segments explain. Before 3.14, GEOS
    leaves one in a small closed line."""
    parts, rows = shapely.get_parts(buffers, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    is_near = shapely.dwithin(rings, shapes[rows[part]], 0.97 * distance)
    return np.isin(np.arange(len(shapes)), rows[part][is_near & (np.diff(part, prepend=-1) == 0)])


def strips_and_joins(points, distance, options):
    """The buffer of a line without round caps, from its definition. A round join has as many steps
    as GEOS gives it. Vertices are rounded to a billionth of the distance, which is robust."""
    origin = np.array(points[0], float)
    points = (points - origin) @ [1, 1j]
    points = points[np.append(True, np.diff(points) != 0)]
    if len(points) > 3 and points[0] == points[-1]:
        points = np.append(points, points[1])
    ahead = np.diff(points) / np.abs(np.diff(points)) * distance
    left = 1j * ahead * (options.side != "right")
    right = -1j * ahead * (options.side != "left")
    starts, ends = points[:-1].copy(), points[1:].copy()
    if options.cap == "square":
        starts[0], ends[-1] = starts[0] - ahead[0], ends[-1] + ahead[-1]
    pieces = list(np.column_stack([starts + left, ends + left, ends + right, starts + right]))
    for at, turn in enumerate(np.angle(ahead[1:] / ahead[:-1])):
        if abs(turn) > np.pi - 1e-12:  # Turning straight back, both sides are the outer one.
            turn = np.pi if options.side == "right" else -np.pi
        before, after = (right if turn > 0 else left)[at : at + 2]
        half, corner = abs(turn) / 2, [before, after]
        if options.join == "round":
            steps = max(1, int(abs(turn) / (np.pi / 2 / options.segments) + 0.5))
            corner = before * np.exp(1j * np.linspace(0, turn, steps + 1))
        elif options.join == "mitre" and half:
            on = min(np.tan(half), (options.mitre_limit - np.cos(half)) / np.sin(half))
            corner += [before + on * ahead[at], after - on * ahead[at + 1]]
        if before:
            pieces.append(points[at + 1] + np.append(0, corner))
    hulls = [shapely.multipoints(np.column_stack([z.real, z.imag])).convex_hull for z in pieces]
    union = shapely.union_all([hull for hull in hulls if hull.area], grid_size=1e-9 * distance)
    return shapely.transform(shapely.from_wkb(union.wkb), lambda xy: xy + origin)


def drawn_edges(shape):
    """(n, 2, 2), with a point as an edge of no length."""
    if shapely.get_type_id(shape) > 3:
        return np.concatenate([drawn_edges(part) for part in shape.geoms])
    if shape.geom_type == "Polygon":
        return drawn_edges(shapely.MultiLineString(list(shapely.get_rings(shape))))
    points = shapely.get_coordinates(shape)
    points = points.repeat(2, axis=0) if len(points) == 1 else points
    return np.stack([points[:-1], points[1:]], axis=1)


def least_geodesic(first, second, geod=WGS84):
    """Between shapes in degrees. Every pair of edges is sampled as drawn, and again ever more
    densely round its nearest samples."""
    from shapely.affinity import translate

    if any(translate(first, lap).intersects(second) for lap in (-360, 0, 360)):
        return 0.0
    e, f = drawn_edges(first), drawn_edges(second)
    e, f = e.repeat(len(f), axis=0), np.tile(f, (len(e), 1, 1))
    steps = [np.linspace(-1, 1, 9 if (s[:, 0] != s[:, 1]).any() else 1) for s in (e, f)]
    offsets = np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 2)
    shares, width = np.full((len(e), 2), 0.5), 0.5
    longest = 112e3 * sum(np.hypot(*(s[:, 1] - s[:, 0]).T) for s in (e, f))
    while True:
        t = (shares[:, None] + width * offsets).clip(0, 1)
        a, b = (s[:, :1] + t[..., n, None] * (s[:, 1:] - s[:, :1]) for n, s in enumerate((e, f)))
        lengths = geod.inv(a[..., 0], a[..., 1], b[..., 0], b[..., 1])[2]
        best, least = lengths.argmin(axis=1), lengths.min(axis=1)
        if width * longest.max() < 1:
            return least.min()
        may_win = least - width * longest <= least.min()
        shares, width = t[np.arange(len(e)), best][may_win], width / 2.5
        e, f, longest = e[may_win], f[may_win], longest[may_win]


def distances_to_shapes(lonlat, shapes):
    """Metres from each point to the nearest of detailed shapes. Their edges are cut short, and
    `least_geodesic` measures those that a sphere puts among the nearest."""
    step = 0.1
    edges = np.vstack([drawn_edges(shape) for shape in shapely.segmentize(shapes, step)])
    middles, found = unit_vectors(edges.mean(axis=1)), np.zeros(len(lonlat))
    for row, point in enumerate(shapely.points(lonlat)):
        if not shapely.intersects(shapes, point).any():
            cosines = (middles @ unit_vectors(lonlat[row : row + 1])[0]).clip(-1, 1)
            reach = 1.012 * np.arccos(cosines.max()) + np.radians(step)
            near = shapely.multilinestrings(edges[cosines >= np.cos(reach)])
            found[row] = least_geodesic(point, near)
    return found


def heat(table, radii, weights=1, kernel="quartic", decay=0):
    """The sum of raw kernels over a table of distances, and NaN where none reaches."""
    t = table / radii
    shape = {
        "quartic": (1 - t**2) ** 2,
        "triangular": 1 - (1 - decay) * t,
        "uniform": np.ones(t.shape),
        "triweight": (1 - t**2) ** 3,
        "epanechnikov": 1 - t**2,
    }[kernel]
    return np.where((t <= 1).any(axis=1), (shape * weights * (t <= 1)).sum(axis=1), np.nan)
