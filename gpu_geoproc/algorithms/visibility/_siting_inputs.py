"""Reads a siting's demand, existing observers and candidates, or shortlists cells as candidates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from qgis.core import Qgis

from ...compute import viewshed
from ...compute._arrays import paired
from ...compute._visibility.core.bitmaps import Bitmaps
from ...compute._visibility.radio.plan import check_range
from ...compute._visibility.siting import store
from ...compute._visibility.siting.demand import PlacedDemand, require_room
from ...compute._visibility.siting.shortlist import likely_viewpoints
from ...compute._visibility.terrain.area import StudyArea, area_on
from ...compute.grid import Window
from ...compute.radio import Antennas, SignalOptions
from ...layers.raster.study_area import polygon_area
from ...layers.vector.shapes import in_id_order
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ._antennas import checked_antennas, join_antennas
from ._parameters import PointSettings
from ._points import ScenePoints, map_points, read_points, require_constant
from ._scene import Scene
from ._siting_parameters import SitingParameters
from ._warnings import warn_of_blind_observers, warn_of_short_range

_SHORTLIST_DIRECTIONS = 16
_LEAST_SHORTLISTED = 1024
_SHORTLISTED_FOR_EACH_SITE = 4


@dataclass(frozen=True)
class Stations:
    """The candidates or the existing observers, with their antennas if they cover by radio."""

    points: ScenePoints
    antennas: Antennas | None


@dataclass(frozen=True)
class SitingDemand:
    """What the sites should cover: the `points` if there are any, or else the ground of `area`."""

    area: StudyArea | None
    points: viewshed.DemandPoints | None = None
    features: ScenePoints | None = None
    """The features behind `points`, for naming them in messages."""
    is_weighted: bool = False

    def describe(self, amount: float) -> str:
        """Return an amount of this demand with its unit, for a message."""
        if not self.points:
            return f"{amount / 1e6:,.6g} km²"
        return f"a weight of {amount:,.10g}" if self.is_weighted else f"{amount:,.10g} feature(s)"


def read_demand(
    scene: Scene, source: VectorInput | None, weight_field: str, job: Job
) -> SitingDemand:
    """Read a layer of demand points or polygons. Without one, the demand is all the ground."""
    if source and source.kind != Qgis.GeometryType.Polygon:
        return _read_demand_points(scene, source, weight_field, job)
    if weight_field:
        raise InputError(
            "A weight field needs demand points, since polygons count by their area. Use "
            "Centroids first, or leave the field unset."
        )
    if not source:
        return SitingDemand(scene.area)
    with job.stage(0, 0):
        polygons = polygon_area(source, scene.terrain.grid, scene.space, job)
    return SitingDemand(polygons & scene.area if scene.area else polygons)


def _read_demand_points(scene: Scene, source: VectorInput, field: str, job: Job) -> SitingDemand:
    source.require_kind([Qgis.GeometryType.Point], "Use Points along geometry first")
    read = read_points(scene, source, [field] if field else [], {}, job)
    weights = source.required_numbers(read.labels, field) if field else 1.0
    # The points of one feature share its weight.
    _, features, counts = np.unique(read.features.ids, return_inverse=True, return_counts=True)
    weights = weights / counts[features]
    if (is_negative := weights < 0).any():
        raise InputError(f"The weight is below 0 in {read.named(is_negative)}. Give 0 or more.")
    read.warn_skipped(job.monitor, np.isnan(weights), "demand point(s) without a weight")
    points = viewshed.DemandPoints(*scene.positions(read.xy), np.nan_to_num(weights))
    return SitingDemand(scene.area, points, read, is_weighted=bool(field))


def read_existing(
    scene: Scene, given: SitingParameters, job: Job
) -> tuple[Stations | None, SitingParameters]:
    """Return any existing observers, and the parameters with the gaps that those fill."""
    if not given.existing:
        return None, given
    own = given.settings | {"height": given.existing_height}
    points = read_points(scene, given.existing, [], own, job, given.spacing)
    antennas = None
    if given.threshold is not None:
        antennas = checked_antennas(points, own, "existing transmitter", job.monitor)
    settings = _fill_from_existing(given.settings, points, given.candidates, job.monitor)
    warn_of_blind_observers(scene, points, job.monitor)
    return Stations(points, antennas), replace(given, settings=settings)


def _fill_from_existing(
    settings: PointSettings, existing: ScenePoints, candidates: VectorInput | None, monitor: Monitor
) -> PointSettings:
    """Return the candidates' settings, with constants for the fields that they lack.

    Each constant is the existing observers' median, except that the antennas send all round.
    """
    constants = {}
    for key, setting in settings.items():
        if not setting.formula or (candidates and candidates.has_fields_of(setting)):
            continue
        values = np.sort(existing.settings[key])
        median = values[(np.count_nonzero(~np.isnan(values)) - 1) // 2]
        value = {"azimuth": np.nan, "beamwidth": 360}.get(key, median)
        constants[key] = replace(setting, value=float(value), formula=None)
    if constants:
        taken = (f"{s.title} {s.value:g}".replace("nan", "unset") for s in constants.values())
        monitor.info(
            f"The candidates lack some fields, and are like the existing observers: "
            f"{'; '.join(taken)}."
        )
    return settings | constants


def read_candidates(
    scene: Scene,
    demand: SitingDemand,
    given: SitingParameters,
    options: viewshed.SitingOptions,
    job: Job,
) -> Stations:
    """Read and check the layer of candidates with all its fields, or else make a shortlist."""
    if source := given.candidates:
        points = read_points(
            scene, source, [], given.settings, job, given.spacing, will_be_written=True
        )
        points = points[in_id_order(points.features)]  # The first wins a tie.
    else:
        points = _shortlist(scene, demand, given, options, job)
    antennas = None
    if given.threshold is not None:
        antennas = checked_antennas(points, given.settings, "candidate", job.monitor)
    if source:
        warn_of_blind_observers(scene, points, job.monitor)
    return Stations(points, antennas)


def signal_options(
    given: SitingParameters, candidates: Stations, existing: Stations | None
) -> SignalOptions | None:
    """Return the options for covering by signal level, or None to cover by sight."""
    if given.threshold is None:
        return None
    antennas = [part.antennas for part in (candidates, existing) if part and part.antennas]
    return SignalOptions(
        given.threshold, join_antennas(antennas), given.receiver_gain, given.polarization
    )


def _shortlist(
    scene: Scene,
    demand: SitingDemand,
    given: SitingParameters,
    options: viewshed.SitingOptions,
    job: Job,
) -> ScenePoints:
    """Return cells with a high visibility index, within range of the demand, as the candidates.

    This is slow, so whatever the search would refuse afterwards is refused first.
    """
    settings = given.settings
    require_constant(settings, "Give candidates, or plain numbers")
    index = viewshed.IndexOptions(
        directions=_SHORTLIST_DIRECTIONS,
        max_distance=settings["max_distance"].value,
        height=settings["height"].value,
        target_height=settings["target_height"].value,
        refraction=settings["refraction"].value,
        curvature=scene.curvature,
    )
    warn_of_short_range(scene, index.max_distance, job.monitor)
    window = _demand_window(scene, demand, index.target_height, job)
    least = max(_LEAST_SHORTLISTED, _SHORTLISTED_FOR_EACH_SITE * (options.count or 0))
    area = _area_in_range(scene, demand, index.max_distance)
    viewpoints, each = likely_viewpoints(scene.terrain, index.max_distance, least, area)
    if given.threshold is not None and len(viewpoints):
        check_range(viewpoints)
    words = each * Bitmaps.of_ranges(viewpoints, window).size
    store.require_room(words, job.memory * store.SHARE_OF_BUDGET)
    cells = viewshed.shortlist(
        scene.terrain, index, least, target_on_top=options.target_on_top, area=area, job=job
    )
    job.monitor.info(f"The shortlist has {len(cells[0]):,} cells.")
    return map_points(paired(*scene.terrain.grid.centres(*cells)), settings)


def _demand_window(scene: Scene, demand: SitingDemand, target_height: float, job: Job) -> Window:
    """Return the window that holds the demand, or refuse the demand as the search would."""
    area = area_on(scene.terrain.grid, demand.area)
    if demand.points:
        return PlacedDemand(scene.terrain, demand.points, area, target_height, job).demand.window
    require_room(area.window, job)
    return area.window


def _area_in_range(scene: Scene, demand: SitingDemand, max_distance: float) -> StudyArea:
    """Return the part of the study area from which the demand may be in range."""
    terrain = scene.terrain
    whole = area_on(terrain.grid, scene.area)
    window = demand.area.window if demand.area else whole.window
    if demand.features:
        rows, columns = scene.positions(demand.features.xy)
        if (inside := whole.window.holds(rows + 0.5, columns + 0.5)).any():
            window = Window.around(rows[inside], columns[inside])
    sizes = terrain.ground.cell_sizes(np.arange(terrain.grid.rows))
    across, down = (int(min(max_distance / max(size.min(), 1e-3), 2**31)) for size in sizes)
    return replace(whole, window=window.grown(down, across) & whole.window)
