"""A diffusion's rasters and point sources, read onto one grid, and its snapshots."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ...compute._arguments.missing_codes import without_codes
from ...compute._arrays import Array, paired
from ...compute._raster.counts import CellCount
from ...compute._raster.resampling import MaximumResampler, NearestResampler
from ...compute.diffusion import DiffusionOptions, Medium, PointSources, Simulation
from ...compute.diffusion.medium import Coefficient
from ...compute.geodesy.unit_checks import are_degrees
from ...compute.grid import Grid, Window
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.origin import RasterOrigin
from ...layers.raster.ground import ground_of, mapping_onto, positions_on
from ...layers.raster.source import RasterSource
from ...layers.raster.writer import Band, CellType, RasterLayout
from ...layers.vector import geometry
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..base.naming import features_named
from ..base.outputs import RasterOutput
from ._parameters import CoefficientParameters

Reader = Callable[[Window], Array]


class DiffusionGrid:
    """The raster of starting values, onto whose grid the other inputs are brought."""

    def __init__(
        self,
        origin: RasterOrigin,
        space: CoordinateSpace,
        band: int | None,
        missing_value: float | None,
        job: Job,
    ) -> None:
        self._space = space
        self._missing_value = missing_value
        self._job = job
        if band is None and (last := len(origin.uses_nodata)) > 1:
            raise InputError(
                f"{space.owner} has {last:,} bands. Set BAND to the one to start from: {last} to "
                "run on from the last snapshot of a result."
            )
        source = RasterSource(origin, 1 if band is None else band, job)
        self._grid = source.grid
        self.unit = source.unit
        if not space.crs.isValid():
            if are_degrees(source.grid.bounds):
                space.require_crs(": its coordinates look like degrees")
            job.monitor.warn(f"{space.owner} has no CRS, so its map units are taken as metres.")
        self._place = source.grid, ground_of(source.grid, space, job.monitor, "raster")
        self._gaps: dict[str, tuple[CellCount, float]] = {}
        self._point_ids = np.zeros(0, np.int64)
        self._start = self._reader(source, space.owner)

    def _reader(self, source: RasterSource, owner: str) -> Reader:
        given = self._missing_value
        monitor = self._job.monitor
        return lambda window: without_codes(source.read(window), owner, given, monitor)

    def resampled(
        self, origin: RasterOrigin, space: CoordinateSpace, *, keeps_narrow: bool = False
    ) -> Reader:
        """Return a reader of a raster's first band on this grid, with NaN where it has no data.

        With `keeps_narrow`, data that miss a cell's centre still give that cell a value.
        """
        source = RasterSource(origin, 1, self._job)
        read = self._reader(source, space.owner)
        to_source = mapping_onto(source.grid, space, self._grid, self._space)
        if source.grid == self._grid and not to_source:
            return read
        self._job.monitor.info(
            f"{space.owner} is on another grid. Each cell takes its value at the cell's centre."
        )
        most_cells = self._job.memory // 256
        at_centres = NearestResampler(self._grid, source.grid, read, most_cells, to_source)
        if not (keeps_narrow and self._is_coarser_than(source.grid, to_source)):
            return at_centres
        anywhere = MaximumResampler(
            self._grid,
            source.grid,
            lambda window: read(window)[None],
            1,
            source.dtype,
            most_cells,
            to_source,
        )

        def with_narrow(window: Window) -> Array:
            values = at_centres(window)
            return np.where(np.isnan(values), anywhere(window)[0], values)

        return with_narrow

    def _is_coarser_than(self, other: Grid, to_other: Callable[[Array], Array] | None) -> bool:
        """Return whether a line of the other grid's cells could pass between two centres."""
        rows, columns = np.array([0, 0, 1]), np.array([0, 1, 0])
        centres = paired(
            *self._grid.centres(rows + self._grid.rows // 2, columns + self._grid.columns // 2)
        )
        places = np.column_stack(other.position(*(to_other(centres) if to_other else centres).T))
        return bool(np.linalg.norm(places[1:] - places[0], axis=1).max() > 1.01)

    def coefficients(self, given: Mapping[str, CoefficientParameters]) -> dict[str, Coefficient]:
        """Return the medium's coefficients by name.

        No default capacity or ambient value suits the gaps of a raster, so such gaps are refused.
        """
        loss = self._coefficient(given["loss"])
        return {
            "conductivity": self._coefficient(given["conductivity"]),
            "capacity": self._coefficient(given["capacity"], needed_by=1.0),
            "source": self._coefficient(given["source"]),
            "loss": loss,
            "ambient": self._coefficient(given["ambient"], needed_by=loss),
        }

    def _coefficient(
        self, given: CoefficientParameters, needed_by: Coefficient = 0.0
    ) -> Coefficient:
        """Return a coefficient: the raster if there is one, with the number where it has no data.

        If the number is only a default, it may not fill a gap where `needed_by` is above 0, and
        such a gap is refused.
        """
        name, number = given.name, given.number
        if not given.is_default:
            needed_by = 0.0
        if given.raster is None:
            return np.nan if number is None else number
        read = self.resampled(*given.raster)
        if number is None:
            return read
        gaps = CellCount()
        self._gaps[name] = gaps, number

        def filled(window: Window) -> Array:
            values = read(window)
            if not (is_gap := np.isnan(values)).any():
                return values
            is_used = is_gap & ~np.isnan(self._start(window))
            need = needed_by(window) if callable(needed_by) else np.asarray(needed_by)
            if (is_used & (need > 0)).any():
                raise InputError(
                    f"The {name} raster has no data in some cells that need it. Set "
                    f"{name.upper()} to the number for those. If that is {number:g}, put it in "
                    "the raster with Fill NoData cells."
                )
            gaps.add(window, is_used)
            return np.where(is_gap, np.float64(number), values.astype(np.float64))

        return filled

    def points(self, source: VectorInput, field: str) -> PointSources:
        """Read the point sources, with their rates from `field`."""
        source.require_points()
        with self._job.stage(0, 0):
            batch = source.read([field])
        rates = source.required_numbers(batch.columns[0], field)
        xyz = geometry.single_points(batch.geometries, batch.ids, source.title)
        self._point_ids = batch.ids
        places = positions_on(self._grid, self._space, source.points_on(self._space, xyz))
        return PointSources(*places, rates)

    @contextmanager
    def simulation(self, medium: Medium, options: DiffusionOptions) -> Iterator[Simulation]:
        """Read the rasters, and yield the simulation ready to run."""

        def named(rows: Array) -> str:
            return features_named(self._point_ids[rows])

        with Simulation(self._start, medium, options, self._place, self._job, named) as simulation:
            for name, (gaps, number) in self._gaps.items():
                if gaps.count:
                    self._job.monitor.warn(
                        f"The {name} raster has no data in {gaps.count:,} cell(s), which take "
                        f"{number:g}."
                    )
            yield simulation

    def layout(self, names: list[str], is_double: bool) -> RasterLayout:
        bands = [Band(name, self.unit) for name in names]
        return RasterLayout(self._grid, self._space.crs, CellType.real(is_double), bands)

    def write(
        self, output: RasterOutput, layout: RasterLayout, simulation: Simulation
    ) -> tuple[float, float]:
        """Run the simulation into the raster, and return the least and greatest value written."""
        low, high = np.inf, -np.inf
        with output.open(layout) as raster:
            for number, window, values in simulation.run():
                low = np.fmin.reduce(values, None, initial=low)
                high = np.fmax.reduce(values, None, initial=high)
                raster.write(window, values, first_band=number + 1)
        return float(low), float(high)
