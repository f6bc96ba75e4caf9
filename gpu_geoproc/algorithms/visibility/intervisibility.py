"""The intervisibility tool."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class Intervisibility(Tool):
    NAME, TITLE, GROUP = "intervisibility", "Intervisibility", "Visibility"
    PAGE = "visibility"
    TAGS = "intervisibility line of sight los radio link fresnel clearance network"
    HELP = """Draws a sight line from each observer to each target in its range, and reports whether
    it is clear, its least height over the terrain, and where terrain first blocks it.

    With a frequency it adds the least clearance as a share of the first Fresnel radius. Radio links
    usually need 0.6 or more. The field height_needed gives the height at
    which the target would have that. From 30 to 50,000 MHz it also adds the path's loss in dB, as
    Radio coverage finds it: without scatter, ducting, gases or rain."""
    NAMED_BY: ClassVar = shared.NAMED_BY

    def declare(self) -> list[p.Parameter]:
        frequency = p.number(
            "FREQUENCY_MHZ", "Frequency (MHz)", "For the Fresnel clearance and the loss.", least=0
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
            p.advanced(
                p.number(
                    "FRESNEL_SHARE",
                    "Share of the Fresnel zone",
                    "What height_needed keeps clear, if there is a frequency.",
                    0.6,
                    0,
                    10,
                )
            ),
            p.advanced(
                p.flag("VISIBLE_ONLY", "Visible lines only", "Leaves out the blocked ones.")
            ),
            p.advanced(shared.polarization()),
            *shared.screens(),
            *shared.study_area("Targets outside it are left out."),
            p.sink("OUTPUT", "Sight lines", "In the DEM's CRS.", p.LINES),
            p.report("OUTPUT_HTML", "Of the first 100 lines.", "Path profiles", by_default=False),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ...compute._visibility.radio.model import is_modelled
        from ._links import LinkWriter, own_targets
        from ._profiles import MOST_PROFILES, Profiles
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
            (megahertz > 0) & ~is_modelled(megahertz),
            "have a frequency outside 30 to 50,000 MHz, and their lines get no loss",
            "It is in MHz, so 5.8 GHz is 5800.",
        )

        is_low = targets.features.settings["height"] < 1
        if is_modelled(megahertz).any() and is_low.any():
            run.warn(
                f"{is_low.sum():,} target(s) are under 1 m above the ground, where the radio model "
                f"begins: {targets.named(is_low)}. Give their antennas' height in TARGET_HEIGHT."
            )

        sight = compute.viewshed
        is_one_layer = first.origin.identity.matches(second.origin.identity)
        own = own_targets(observers, targets) if is_one_layer else None
        share = run.number("FRESNEL_SHARE")
        network = sight.Network(
            scene.terrain,
            scene.observers(observers),
            sight.Targets(*scene.cells(targets), **targets.features.settings),
            sight.LinkOptions(
                megahertz, run.flag("SNAP_TO_CELLS"), own, share, shared.polarization_of(run)
            ),
            scene.area,
        )
        scene.report_skipped(
            observers,
            ~network.usable_observers,
            "observer(s) outside the DEM or on cells without data",
        )
        scene.report_skipped(
            targets, ~network.usable_targets, "target(s) outside the DEM or on cells without data"
        )
        scene.report_skipped(targets, network.outside_area, "target(s) outside the study area")
        if network.masked.any():
            run.warn(
                f"{network.masked.sum():,} target(s) lie under a screen that rises above them, and "
                f"count as blocked: {targets.named(network.masked)}. Their height is above the "
                "ground, so for one on a roof add the building's."
            )

        output, profiles = run.outputs.vector("OUTPUT"), None
        if run.is_set("OUTPUT_HTML"):
            names = observers.names, targets.names
            profiles = Profiles(scene.terrain, network, names, share, run.job)
        id_fields = first.field(run.text("OBSERVER_ID")), second.field(run.text("TARGET_ID"))
        writer = LinkWriter(
            scene, (observers, targets), id_fields, share if run.is_set("FREQUENCY_MHZ") else None
        )
        with run.job.stage(0.05, 0.05):
            writer.require_room(output, network, run.flag("VISIBLE_ONLY"), run.job)
        with run.job.stage(0.05, 1):
            writer.write(output, network.blocks(job=run.job), run.flag("VISIBLE_ONLY"), profiles)
        left_out = len(observers.points) * len(targets.points) - writer.count
        run.info(f"{left_out:,} pair(s) were out of range, skipped, or a point with itself.")
        fate = " and left out" * run.flag("VISIBLE_ONLY")
        run.info(f"Of {writer.count:,} line(s), {writer.blocked:,} are blocked{fate}.")
        if writer.tight:
            run.warn(
                f"{writer.tight:,} visible line(s) clear less than {share:g} of the first Fresnel "
                "radius. See the fields fresnel and height_needed."
            )
        if writer.longest > network.straight_range:
            scene.report_straying(network.straight_range)
        scene.report_terrain()
        run.style(output.result, layers.styles.legends.sight_lines)
        run.name(output.result, f"{run.layer_name('OBSERVERS')} to {run.layer_name('TARGETS')}")
        results: dict[str, object] = {"OUTPUT": output.result}
        if profiles:
            results["OUTPUT_HTML"] = run.outputs.write_text("OUTPUT_HTML", profiles.html())
            if profiles.count > MOST_PROFILES:
                run.warn(
                    f"The report shows the first {MOST_PROFILES} of {profiles.count:,} lines. For "
                    "others, run the tool on a selection."
                )
        return results
