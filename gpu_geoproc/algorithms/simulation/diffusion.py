"""The diffusion tool."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

if TYPE_CHECKING:
    from ...compute.diffusion.medium import Coefficient
    from ._diffusion_grid import DiffusionGrid

# Each coefficient has its title, its help and its default.
_COEFFICIENTS = {
    "CONDUCTIVITY": (
        "Conductivity or transmissivity k",
        "Give W/m/K for heat. For groundwater give the transmissivity, such as in m²/day, and not "
        "the hydraulic conductivity.",
        None,
    ),
    "CAPACITY": (
        "Heat capacity or storativity c",
        "Give J/m³/K for heat, or the storativity for groundwater.",
        1.0,
    ),
    "SOURCE": (
        "Source or recharge q (for each m²)",
        "Each m² gains this much in a unit of time.",
        0.0,
    ),
    "LOSS": (
        "Loss or leakance h (for each m²)",
        "It draws cells towards the ambient value, as leakage does.",
        0.0,
    ),
    "AMBIENT": ("Ambient value", "The loss draws cells towards this temperature or head.", 0.0),
}
_SECONDS_IN = {"Seconds": 1, "Minutes": 60, "Hours": 3600, "Days": 86_400, "Years": 31_557_600}
# All other parameters are advanced.
_COMMON = "INPUT DURATION TIME_UNIT CONDUCTIVITY CAPACITY SOURCE_POINTS SOURCE_FIELD SNAPSHOTS"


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
        parameters = [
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
            *(p.number(name, *details) for name, details in _COEFFICIENTS.items()),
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
            p.raster(
                "FIXED_RASTER",
                "Fixed values",
                "Cells where this raster has data, such as a river's, are held at its values.",
                optional=True,
            ),
            *(
                p.raster(
                    f"{name}_RASTER",
                    f"{title}, as a raster",
                    "It overrides the number.",
                    optional=True,
                )
                for name, (title, *_) in _COEFFICIENTS.items()
            ),
            p.number(
                "TIME_STEP", "Time step (in the unit of time)", "If unset, a stable step is chosen."
            ),
            p.band(
                "Band of the starting values",
                "It must be chosen if the raster has several bands.",
                "INPUT",
                None,
            ),
            p.missing_value(),
            shared.start(),
            p.data_type(1),
        ]
        return [
            *(one if one.name() in _COMMON.split() else p.advanced(one) for one in parameters),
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
        given = _coefficients(run, grid)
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


def _coefficients(run: Run, grid: DiffusionGrid) -> dict[str, Coefficient]:
    """Return the medium's coefficients by name.

    No default capacity or ambient value suits the gaps of a raster, so such gaps are refused.
    """

    def of(name: str, needed_by: Coefficient = 0.0) -> Coefficient:
        raster = run.raster(f"{name}_RASTER") if run.is_set(f"{name}_RASTER") else None
        default = _COEFFICIENTS[name][2]
        number = run.optional_number(name) if default is None else run.number(name)
        return grid.coefficient(name.lower(), number, raster, needed_by if number == default else 0)

    loss = of("LOSS")
    return {
        "conductivity": of("CONDUCTIVITY"),
        "capacity": of("CAPACITY", needed_by=1.0),
        "source": of("SOURCE"),
        "loss": loss,
        "ambient": of("AMBIENT", needed_by=loss),
    }


def _readable(time: float) -> str:
    """Format a time without an exponent for any likely duration, such as 31,557,600 seconds."""
    return f"{time:,.0f}" if 1e5 <= time < 1e18 else f"{time:,.6g}"
