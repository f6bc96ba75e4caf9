"""The diffusion tool."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

_SECONDS_IN = {"Seconds": 1, "Minutes": 60, "Hours": 3600, "Days": 86_400, "Years": 31_557_600}


class Diffusion(Tool):
    NAME, TITLE, GROUP = "diffusion", "Diffusion", "Simulation"
    PAGE = "diffusion"
    TAGS = "diffusion heat thermal conduction borehole groundwater drawdown aquifer well simulation"
    HELP = """Simulates how heat or groundwater spreads over a raster, such as the drawdown round
    wells. It solves c du/dt = div(k grad u) + q - h (u - ambient), where u is the temperature or
    the head. Each coefficient is a number, or a raster under the advanced parameters.

    Lengths are metres. The duration, k, q, h and the points' rates must share one unit of time.
    Edges and no data are insulated, and a raster of fixed values holds rivers or borders at a
    level.

    With several snapshots, the result plays in the temporal controller."""
    VALUES: ClassVar = {
        "STORED": "Change in what is stored",
        "ADDED": "Added by sources",
        "LOST": "Lost to the ambient and to fixed cells",
        "LOST_TO_FIXED": "Lost to fixed cells alone",
        "STEPS": "Steps taken",
    }
    CARRIES: ClassVar = {"OUTPUT": "INPUT"}

    def declare(self) -> list[p.Parameter]:
        return [
            p.raster(
                "INPUT",
                "Starting values",
                "The raster holds temperatures or heads, and sets the grid.",
            ),
            p.required(
                p.number(
                    "DURATION",
                    "Duration (in the unit of time)",
                    "The coefficients and rates must use the same unit of time.",
                )
            ),
            p.choice(
                "TIME_UNIT",
                "Unit of time",
                "It only names the bands and times the animation. No value is converted.",
                [*_SECONDS_IN],
            ),
            *shared.coefficients(),
            p.source(
                "SOURCE_POINTS",
                "Point sources",
                "These are wells or boreholes.",
                p.POINTS,
                optional=True,
            ),
            p.field(
                "SOURCE_FIELD",
                "Rate field",
                "Each point adds this much in a unit of time. Pumping out is negative.",
                "SOURCE_POINTS",
            ),
            p.number(
                "SNAPSHOTS",
                "Number of snapshots",
                "Each is a band. They are evenly spaced, and the last shows the end.",
                1,
                1,
            ),
            *shared.diffusion_details(),
            p.raster_output("OUTPUT", "Diffusion", "The raster has a band for each snapshot."),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ...compute._arguments.missing_codes import NO_CODE
        from ._diffusion_grid import DiffusionGrid

        job = run.job
        snapshots = run.integer("SNAPSHOTS")
        options = compute.diffusion.DiffusionOptions(
            run.number("DURATION"), run.optional_number("TIME_STEP"), snapshots, NO_CODE
        )
        if not (run.is_set("CONDUCTIVITY") or run.is_set("CONDUCTIVITY_RASTER")):
            raise InputError("There is no conductivity. Set CONDUCTIVITY or CONDUCTIVITY_RASTER.")
        if run.is_set("SOURCE_POINTS") != bool(run.text("SOURCE_FIELD")):
            raise InputError("Point sources need both their layer and the field with their rates.")
        band = run.integer("BAND") if run.is_set("BAND") else None
        grid = DiffusionGrid(*run.raster("INPUT"), band, run.optional_number("MISSING_VALUE"), job)
        given = grid.coefficients(shared.read_coefficients(run))
        fixed = None
        if run.is_set("FIXED_RASTER"):
            fixed = grid.resampled(*run.raster("FIXED_RASTER"), keeps_narrow=True)
        source = run.optional_source("SOURCE_POINTS")
        points = grid.points(source, run.text("SOURCE_FIELD")) if source else None
        medium = compute.diffusion.Medium(**given, fixed=fixed, points=points)

        unit, seconds = [*_SECONDS_IN.items()][run.choice("TIME_UNIT")]
        names = [f"After {_readable(time)} {unit.lower()}" for time in options.times]
        start = shared.start_of(run)
        output = run.raster_output("OUTPUT")
        layout = grid.layout(names, is_double=run.choice("DATA_TYPE") == 1)
        output.require_room(layout, "Give fewer snapshots, or choose another folder")
        with grid.simulation(medium, options) as simulation:
            limits = grid.write(output, layout, simulation)
        budget = simulation.budget
        run.info(
            f"Budget: stored {budget.stored:.10g} = added {budget.added:.10g} - lost "
            f"{budget.lost:.10g}, of which {budget.to_fixed:.10g} to fixed cells."
        )
        interval = options.times[0] * seconds
        caption = names[-1] + (", or as the temporal controller is set" if snapshots > 1 else "")
        legend = limits, start, interval, grid.unit
        subject = f"{run.layer_name('INPUT')}, {_readable(options.times[-1])} {unit.lower()}"
        style = layers.styles.animations.snapshots
        run.present("OUTPUT", style, *legend, subject=subject, caption=caption)
        return {
            "STORED": budget.stored,
            "ADDED": budget.added,
            "LOST": budget.lost,
            "LOST_TO_FIXED": budget.to_fixed,
            "STEPS": simulation.steps,
        }


def _readable(time: float) -> str:
    """Format a time without an exponent for any likely duration, such as 31,557,600 seconds."""
    return f"{time:,.0f}" if 1e5 <= time < 1e18 else f"{time:,.6g}"
