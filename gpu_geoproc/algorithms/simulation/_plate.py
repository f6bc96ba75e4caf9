"""Reads a diffusion's rasters and points onto one grid, and writes its snapshots."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ...compute.arrays import Array
from ...compute.diffusion import DiffusionOptions, Medium, PointSources, Simulation
from ...compute.diffusion.medium import Coefficient
from ...compute.diffusion.pieces import FIXED, VOID
from ...compute.grid import Window
from ...compute.missing_codes import likely_code
from ...compute.raster.counts import CellCount
from ...compute.raster.resampling import Nearest
from ...layers.crs import Space
from ...layers.destinations.target import Target
from ...layers.origin import RasterOrigin
from ...layers.raster.ground import ground_of, mapping_onto, positions_on
from ...layers.raster.source import RasterSource, code_warning
from ...layers.raster.writer import Band, CellType, RasterLayout, open_raster, room_problem
from ...layers.vector import geometry
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError, OutputError
from ...runtime.job import Job
from ..base.naming import features_named

Reader = Callable[[Window], Array]


class Plate:
    def __init__(self, origin: RasterOrigin, space: Space, band: int | None, job: Job) -> None:
        self._space, self._job = space, job
        source = RasterSource(origin, 1 if band is None else band, job)
        if band is None and (last := len(origin.uses_nodata)) > 1:
            job.monitor.warn(
                f"{space.owner} has {last:,} bands, and the run starts from band 1. To run on from "
                f"the last snapshot of a result, set BAND to {last}."
            )
        self._grid, self.unit = source.grid, source.unit
        if not space.crs.isValid():
            job.monitor.warn(f"{space.owner} has no CRS, so its map units are taken as metres.")
        self.place = source.grid, ground_of(source.grid, space, job.monitor, "raster")
        self._codes: dict[str, float] = {}
        self._gaps: dict[str, tuple[CellCount, float]] = {}
        self._point_ids = np.zeros(0, np.int64)
        self.start = self._watched(source.read, space.owner)

    def _watched(self, read: Reader, owner: str) -> Reader:
        def watched(window: Window) -> Array:
            values = read(window)
            if code := likely_code(values):
                self._codes[owner] = code
            return values

        return watched

    def layer(self, origin: RasterOrigin, space: Space) -> Reader:
        """Its first band, with NaN where it has none."""
        source = RasterSource(origin, 1, self._job)
        read = self._watched(source.read, space.owner)
        to_source = mapping_onto(source.grid, space, self._grid, self._space)
        if source.grid == self._grid and not to_source:
            return read
        self._job.monitor.info(
            f"{space.owner} is on another grid. Each cell takes its value at the cell's centre."
        )
        return Nearest(self._grid, source.grid, read, self._job.memory // 256, to_source)

    def coefficient(
        self, name: str, number: float | None, raster: tuple[RasterOrigin, Space] | None
    ) -> Coefficient:
        """The number stands in where the raster has no data."""
        if raster is None:
            return np.nan if number is None else number
        read = self.layer(*raster)
        if number is None:
            return read
        self._gaps[name] = (gaps := CellCount()), number

        def filled(window: Window) -> Array:
            values = read(window)
            if not (is_gap := np.isnan(values)).any():
                return values
            gaps.add(window, is_gap & ~np.isnan(self.start(window)))
            return np.where(is_gap, np.float64(number), values.astype(np.float64))

        return filled

    def points(self, source: VectorInput, field: str) -> PointSources:
        source.require_points()
        with self._job.stage(0, 0):
            batch = source.read([field])
        rates = source.required_numbers(batch.columns[0], field)
        if (is_unknown := np.isnan(rates)).any():
            self._warn_of_points(batch.ids[is_unknown], "have no rate")
        xyz = geometry.single_points(batch.geometries, batch.ids, source.title)[~is_unknown]
        self._point_ids = batch.ids[~is_unknown]
        places = positions_on(self._grid, self._space, source.points_on(self._space, xyz))
        return PointSources(*places, rates[~is_unknown])

    def _warn_of_points(self, ids: Array, problem: str) -> None:
        if len(ids):
            self._job.monitor.warn(
                f"{len(ids):,} point source(s) {problem}, and add nothing: {features_named(ids)}."
            )

    @contextmanager
    def simulation(self, medium: Medium, options: DiffusionOptions) -> Iterator[Simulation]:
        """Ready to run."""
        with Simulation(self.start, medium, options, self.place, self._job) as simulation:
            if medium.fixed is not None and not simulation.counts["fixed"]:
                self._job.monitor.warn(
                    "The raster of fixed values fixes no cell. Check that it overlaps the starting "
                    "values, and its CRS. Rasterise what is narrower than a cell on their grid."
                )
            yield simulation

    def report(self, simulation: Simulation) -> None:
        """Once it has read the rasters."""
        counts, kinds = simulation.counts, simulation.assembler.point_kinds
        if len(kinds) and (kinds == VOID).all():
            raise InputError("No point source lies on the raster's data. Check both CRSs.")
        self._warn_of_points(self._point_ids[kinds == VOID], "lie off the raster's data")
        self._warn_of_points(self._point_ids[kinds == FIXED], "lie in fixed cells")
        warn = self._job.monitor.warn
        for owner, code in self._codes.items():
            warn(code_warning(owner, code, "a number"))
        for name, (gaps, number) in self._gaps.items():
            if gaps.count:
                warn(
                    f"The {name} raster has no data in {gaps.count:,} cell(s), which take "
                    f"{number:g}."
                )
        if counts["lost"]:
            warn(
                f"{counts['lost']:,} cell(s) have no conductivity, and become insulated no data. "
                "Give a number for them in CONDUCTIVITY."
            )
        if counts["unheld"]:
            warn(
                f"{counts['unheld']:,} fixed cell(s) have no starting value, and stay insulated no "
                "data. To hold them, fill them in the starting raster."
            )
        self._job.monitor.info(
            f"{counts['free']:,} cell(s) are free, and {counts['fixed']:,} fixed."
        )

    def layout(
        self, target: Target, names: list[str], is_double: bool, record: dict[str, str]
    ) -> RasterLayout:
        bands, crs = [Band(name, self.unit) for name in names], self._space.crs
        layout = RasterLayout(self._grid, crs, CellType.real(is_double), bands, record)
        if problem := room_problem(target, layout):
            raise OutputError(f"{problem}. Give fewer snapshots, or choose another folder.")
        return layout

    def write(
        self, target: Target, layout: RasterLayout, simulation: Simulation
    ) -> tuple[float, float]:
        """Gives the least and the greatest value of all the snapshots."""
        low, high = np.inf, -np.inf
        with open_raster(target, layout, self._job) as raster:
            for number, window, values in simulation.run():
                low, high = (
                    np.fmin.reduce(values, None, initial=low),
                    np.fmax.reduce(values, None, initial=high),
                )
                raster.write(window, values, first_band=number + 1)
        return float(low), float(high)
