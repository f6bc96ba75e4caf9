"""The diffusion tool."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from qgis.core import QgsProcessingParameterBand, QgsProcessingParameterRasterLayer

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
        "Conductivity k (lengths in m)",
        "W/m/K; for groundwater the transmissivity.",
        None,
    ),
    "CAPACITY": ("Capacity c (lengths in m)", "J/m³/K; for groundwater the storativity.", 1.0),
    "SOURCE": ("Source q (for each m²)", "Such as recharge.", 0.0),
    "LOSS": (
        "Loss h (for each m²)",
        "Draws cells towards the ambient value, as leakage does.",
        0.0,
    ),
    "AMBIENT": ("Ambient value", "What the loss draws cells towards.", 0.0),
}
_SECONDS_IN = {"Seconds": 1, "Minutes": 60, "Hours": 3600, "Days": 86_400, "Years": 31_557_600}
# All other parameters are advanced.
_COMMON = "INPUT DURATION TIME_UNIT CONDUCTIVITY CAPACITY SOURCE_POINTS SOURCE_FIELD SNAPSHOTS"


class Diffusion(Tool):
    NAME, TITLE, GROUP = "diffusion", "Diffusion", "Simulation"
    PAGE = "diffusion"
    TAGS = "diffusion heat thermal conduction borehole groundwater drawdown aquifer well simulation"
    HELP = """Spreads heat or groundwater over a raster, by c du/dt = div(k grad u) + q - h (u -
    ambient). Each coefficient is a number, or a raster under the advanced parameters.

    Lengths are metres. The duration, k, q, h and the points' rates must share one unit of time.
    Edges and no data are insulated, and a raster of fixed values holds rivers or borders at a
    level.

    With several snapshots, the result plays in the temporal controller."""
    VALUES: ClassVar = {
        "STORED": "Change in what is stored",
        "ADDED": "Added by sources",
        "LOST": "Lost to the ambient and to fixed cells",
        "LOST_TO_FIXED": "Of that, lost to fixed cells",
        "STEPS": "Steps taken",
    }
    CARRIES: ClassVar = {"OUTPUT": "INPUT"}

    def declare(self) -> list[p.Parameter]:
        def raster(name: str, title: str, help_text: str) -> p.Parameter:
            layer = QgsProcessingParameterRasterLayer(name, title, optional=name != "INPUT")
            return p.described(layer, help_text)

        band = QgsProcessingParameterBand("BAND", "Band", None, "INPUT", optional=True)
        parameters = [
            raster("INPUT", "Starting values", "Temperatures or heads. It sets the grid."),
            p.required(
                p.number(
                    "DURATION",
                    "Duration (in the unit of time)",
                    "The coefficients have that unit too.",
                )
            ),
            p.choice(
                "TIME_UNIT",
                "Unit of time",
                "It names the bands, and converts nothing.",
                [*_SECONDS_IN],
            ),
            *(p.number(name, *details) for name, details in _COEFFICIENTS.items()),
            p.source(
                "SOURCE_POINTS", "Point sources", "Wells or boreholes.", p.POINTS, optional=True
            ),
            p.field(
                "SOURCE_FIELD",
                "Rate field",
                "What each adds in a unit of time. Pumping out is negative.",
                "SOURCE_POINTS",
            ),
            p.number("SNAPSHOTS", "Snapshots", "Bands at even times. The last is the end.", 1, 1),
            raster("FIXED_RASTER", "Fixed values", "Its cells with data are held at their values."),
            *(
                raster(f"{name}_RASTER", f"{title}, as a raster", "It overrides the number.")
                for name, (title, *_) in _COEFFICIENTS.items()
            ),
            p.number("TIME_STEP", "Time step (in the unit of time)", "By default a stable one."),
            p.described(band, "Of the starting values. Needed if there are several."),
            p.missing_value(),
            shared.start(),
            p.choice("DATA_TYPE", "Data type", p.DATA_TYPE_HELP, ["Float32", "Float64"], 1),
        ]
        return [
            *(one if one.name() in _COMMON.split() else p.advanced(one) for one in parameters),
            p.raster_output("OUTPUT", "Diffusion", "A band for each snapshot."),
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
