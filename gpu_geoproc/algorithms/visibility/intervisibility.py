"""The tool Intervisibility, which tests the sight lines between observers and targets."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared
from . import _radio_parameters as radio_parameters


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
            "FREQUENCY_MHZ",
            "Frequency (MHz)",
            "It adds the Fresnel clearance and the loss.",
            least=0,
        )
        return [
            *shared.dem(),
            shared.curvature(),
            shared.observers(),
            p.source(
                "TARGETS",
                "Targets",
                "This may be the observers' layer. A point is not paired with itself.",
                p.POINTS,
            ),
            *shared.observer_settings("TARGETS"),
            p.data_defined(frequency, "OBSERVERS"),
            p.advanced(
                p.flag(
                    "SNAP_TO_CELLS",
                    "Snap to cell centres",
                    "This makes the result agree with Viewshed.",
                    True,
                )
            ),
            *shared.observer_details("If unset, the feature id is used."),
            p.advanced(
                p.field(
                    "TARGET_ID", "Target id field", "If unset, the feature id is used.", "TARGETS"
                )
            ),
            p.advanced(
                p.number(
                    "FRESNEL_SHARE",
                    "Share of the Fresnel zone to keep clear",
                    "With a frequency, the field height_needed allows for this clearance.",
                    0.6,
                    0,
                    10,
                )
            ),
            p.advanced(p.flag("VISIBLE_ONLY", "Visible lines only", "Blocked lines are left out.")),
            p.advanced(radio_parameters.polarization()),
            *shared.screens(),
            *shared.study_area("Targets outside it are left out."),
            p.sink("OUTPUT", "Sight lines", "Each pair gets a line, in the DEM's CRS.", p.LINES),
            p.report(
                "OUTPUT_HTML",
                "Path profiles",
                "The report draws the terrain under the first 100 lines.",
                by_default=False,
            ),
        ]

    def execute(self, run: Run) -> None:
        from . import _links
        from ._points import as_observers, read_points
        from ._profiles import MOST_PROFILES, ProfileCharts, profile_page
        from ._scene import read_scene, report_terrain
        from ._warnings import warn_of_blind_observers, warn_of_long_sight_lines

        job = run.job
        scene = read_scene(shared.SceneParameters.of(run), job)
        settings = shared.read_observer_settings(run) | {
            "frequency": run.data_defined("FREQUENCY_MHZ")
        }
        heights = {"height": settings.pop("target_height")}
        spacing = run.optional_number("OBSERVER_SPACING")
        first, second = run.source("OBSERVERS"), run.source("TARGETS")
        observers = read_points(
            scene, first, run.field_names("OBSERVER_ID"), settings, job, spacing
        )
        targets = read_points(scene, second, run.field_names("TARGET_ID"), heights, job, spacing)
        ends = _links.SightLineEnds(observers, targets)
        _links.warn_of_radio_limits(ends, job.monitor)
        share = run.number("FRESNEL_SHARE")
        warn_of_blind_observers(scene, observers, job.monitor)

        is_one_layer = first.origin.identity.matches(second.origin.identity)
        network = compute.viewshed.Network(
            scene.terrain,
            as_observers(scene, observers),
            compute.viewshed.Targets(*scene.positions(targets.xy), **targets.settings),
            compute.viewshed.LinkOptions(
                frequency_mhz=observers.settings["frequency"],
                snap=run.flag("SNAP_TO_CELLS"),
                own=ends.own_targets() if is_one_layer else None,
                fresnel_share=share,
                polarization=radio_parameters.read_polarization(run),
            ),
            scene.area,
        )
        _links.warn_of_unusable_ends(ends, network, job.monitor)

        output = run.vector_output("OUTPUT")
        table = _links.LinkTable(
            first.field(run.text("OBSERVER_ID")),
            second.field(run.text("TARGET_ID")),
            share if run.is_set("FREQUENCY_MHZ") else None,
            run.flag("VISIBLE_ONLY"),
        )
        charts = None
        if run.is_set("OUTPUT_HTML"):
            charts = ProfileCharts(scene.terrain, network, observers.names, targets.names, share)
        with job.stage(0.05, 0.05):
            _links.require_room(output, network, table, job)
        with job.stage(0.05, 1):
            blocks = network.blocks(job=job)
            summary = _links.write_links(output, blocks, scene, ends, table, charts)
        _links.report_links(summary, ends, table, job.monitor)
        if summary.longest > network.straight_range:
            warn_of_long_sight_lines(network.straight_range, job.monitor)
        report_terrain(scene.terrain, job.monitor)
        subject = f"{run.layer_name('OBSERVERS')} to {run.layer_name('TARGETS')}"
        run.present("OUTPUT", layers.styles.legends.sight_lines, subject=subject)
        if charts:
            written = summary.count - summary.blocked if table.visible_only else summary.count
            run.write_report("OUTPUT_HTML", profile_page(summary.profiles, written))
            if written > MOST_PROFILES:
                run.warn(
                    f"The report shows the first {MOST_PROFILES} of {written:,} lines. For "
                    "others, run the tool on a selection."
                )
