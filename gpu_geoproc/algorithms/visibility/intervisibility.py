"""The intervisibility tool."""

from __future__ import annotations

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

_USUAL_MHZ = 25, 300_000


class Intervisibility(Tool):
    NAME, TITLE, GROUP = "intervisibility", "Intervisibility", "Visibility"
    TAGS = "intervisibility line of sight los radio link fresnel clearance network"
    HELP = """Draws a sight line from each observer to each target in its range, and reports whether
    it is clear, its least height over the terrain, and where terrain first blocks it.

    With a frequency it adds the least clearance as a share of the first Fresnel radius. Radio links
    usually need 0.6 or more, and a refraction of 0.25."""

    def declare(self) -> list[p.Parameter]:
        frequency = p.number(
            "FREQUENCY_MHZ", "Frequency (MHz)", "For the Fresnel clearance.", least=0
        )
        return [
            *shared.dem(),
            shared.observers(),
            p.source(
                "TARGETS",
                "Targets",
                "May be the observers' layer; a point is not paired with itself.",
                p.POINTS,
            ),
            *shared.observer_settings("TARGETS"),
            p.data_defined(frequency, "OBSERVERS"),
            p.advanced(
                p.flag(
                    "SNAP_TO_CELLS",
                    "Snap to cell centres",
                    "Makes the result agree with Viewshed.",
                    True,
                )
            ),
            *shared.observer_details("By default the feature id."),
            p.advanced(
                p.field("TARGET_ID", "Target id field", "By default the feature id.", "TARGETS")
            ),
            p.sink("OUTPUT", "Sight lines", "In the DEM's CRS.", p.LINES),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._links import own_targets, write_links
        from ._scene import Scene

        scene, settings = Scene(shared.Dem.of(run), run.job), shared.settings_of(run)
        settings["frequency"] = run.setting("FREQUENCY_MHZ")
        heights = {"height": settings.pop("target_height")}
        spacing = run.optional("OBSERVER_SPACING")
        first, second = run.source("OBSERVERS"), run.source("TARGETS")
        observers = scene.read(first, run.names("OBSERVER_ID"), settings, spacing)
        targets = scene.read(second, run.names("TARGET_ID"), heights, spacing)
        megahertz = observers.features.settings["frequency"]
        scene.report(
            observers,
            (megahertz < _USUAL_MHZ[0]) | (megahertz > _USUAL_MHZ[1]),
            "have a frequency far from those of radio links",
            "It is in MHz, so 5.8 GHz is 5800.",
        )

        sight = compute.viewshed
        is_one_layer = first.origin.identity.matches(second.origin.identity)
        own = own_targets(observers, targets) if is_one_layer else None
        network = sight.Network(
            scene.terrain,
            scene.observers(observers),
            sight.Targets(*scene.cells(targets), **targets.features.settings),
            sight.LinkOptions(megahertz, run.flag("SNAP_TO_CELLS"), own),
        )
        scene.report_skipped(
            observers,
            ~network.usable_observers,
            "observer(s) outside the DEM or on cells without data",
        )
        scene.report_skipped(
            targets, ~network.usable_targets, "target(s) outside the DEM or on cells without data"
        )

        output = run.outputs.vector("OUTPUT")
        id_fields = first.field(run.text("OBSERVER_ID")), second.field(run.text("TARGET_ID"))
        with run.job.stage(0.05, 1):
            blocks = network.blocks(job=run.job)
            totals = write_links(
                output, scene, (observers, targets), id_fields, blocks, run.is_set("FREQUENCY_MHZ")
            )
        left_out = len(observers.points) * len(targets.points) - totals.count
        run.info(f"{left_out:,} pair(s) were out of range, skipped, or a point with itself.")
        if totals.over_voids:
            scene.report_voids(f"The field over_void marks these {totals.over_voids:,} line(s).")
        if totals.longest > network.straight_range:
            scene.report_straying(network.straight_range)
        run.style(output.result, layers.styles.sight_lines)
        return {"OUTPUT": output.result}
