"""The tool Choose observer sites, which picks the few candidates that together cover the most."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared
from . import _siting_parameters as siting_parameters


class Siting(Tool):
    NAME, TITLE, GROUP = "siting", "Choose observer sites", "Visibility"
    PAGE = "studies"
    TAGS = "siting site selection tower mast camera lookout coverage greedy visibility radio"
    HELP = """Chooses the few of many candidates that together see the most ground, or the most of
    the places that you give as the demand. Without candidates it shortlists cells that see much.

    Each step takes the candidate that adds the most demand in sight. That greedy choice is not
    always the optimum, but it adds at least 63% of what the best set of its size would.

    To site radio masts, set a threshold in dBm, a frequency and a power under Advanced
    Parameters. It then covers by signal level in place of sight, as Radio coverage finds it, and
    heights that are left as they are become those of radio: 30 m and 1.5 m."""
    VALUES: ClassVar = {"SITE_COUNT": "Sites chosen", "SHARE_SEEN": "Share of the demand in sight"}
    NAMED_BY: ClassVar = shared.NAMED_BY

    def declare(self) -> list[p.Parameter]:
        on_top = p.flag(
            "TARGET_ON_TOP",
            "Targets stand on top of obstacles and the surface model",
            "Use this for fires in a forest. Otherwise what lies under them counts as unseen.",
        )
        return [
            *shared.dem(),
            shared.curvature(),
            p.source(
                "CANDIDATES",
                "Candidate sites",
                "If unset, cells that see much are shortlisted.",
                p.POINTS,
                p.LINES,
                optional=True,
            ),
            *siting_parameters.siting_goals(),
            *siting_parameters.siting_heights(),
            shared.spacing(),
            *map(p.advanced, siting_parameters.siting_by_signal()),
            *shared.screens(),
            p.advanced(on_top),
            *shared.study_area("Only demand inside it counts, and the shortlist keeps to it."),
            p.sink(
                "OUTPUT",
                "Sites",
                "Each site gets its rank, the demand it adds, and the share so far.",
                p.POINTS,
            ),
            p.raster_output(
                "OUTPUT_COVERAGE",
                "Coverage",
                "Each cell counts the observers who see it.",
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from . import _siting_inputs as inputs
        from . import _siting_outputs as outputs
        from ._antennas import warn_of_receiver_settings
        from ._points import as_observers
        from ._scene import read_scene, report_terrain

        job = run.job
        scene = read_scene(shared.SceneParameters.of(run), job)
        given = siting_parameters.SitingParameters.of(run)
        target_height = given.settings["target_height"].value
        by_signal = given.threshold is not None
        if by_signal:
            warn_of_receiver_settings(target_height, given.threshold, job.monitor)
        if not (on_top := run.flag("TARGET_ON_TOP")):
            scene = scene.with_mask_count(target_height)
        count = run.integer("COUNT") if run.is_set("COUNT") else None
        share = run.optional_number("SHARE")
        demand = inputs.read_demand(
            scene, run.optional_source("DEMAND"), run.text("WEIGHT_FIELD"), job
        )
        existing, given = inputs.read_existing(scene, given, job)
        options = compute.viewshed.SitingOptions(
            count,
            1 if share is None else share,
            demand.points,
            as_observers(scene, existing.points) if existing else None,
            target_on_top=on_top,
        )
        start = 0.02 if given.candidates else 0.3
        with job.stage(0, start):
            candidates = inputs.read_candidates(scene, demand, given, options, job)
        options = replace(options, signal=inputs.signal_options(given, candidates, existing))

        observers = as_observers(scene, candidates.points)
        with job.stage(start, start + 0.03), (existing or candidates).points.naming_unplaced():
            search = compute.viewshed.Search(scene.terrain, observers, options, demand.area, job)
        outputs.warn_of_unusable_observers(search, candidates, existing, job.monitor)
        with job.stage(start + 0.03, 0.9):
            sites = search.run(job)
        outputs.report_sites(sites, search, count, share, job.monitor)
        outputs.warn_of_uncovered_demand(demand, sites, search, job.monitor)
        report_terrain(scene.terrain, job.monitor)

        output = run.vector_output("OUTPUT")
        legends = layers.styles.legends
        subject = f"{sites.share:.0%} {'served' if by_signal else 'in sight'}"
        if run.is_set("OUTPUT_COVERAGE"):
            target = run.raster_output("OUTPUT_COVERAGE")
            with job.stage(0.9, 1):
                outputs.write_coverage(target, scene, search, sites, job)
            caption = "Served by" if by_signal else "Seen by"
            run.present(
                "OUTPUT_COVERAGE", legends.sites, by_signal, subject=subject, caption=caption
            )
        rank_field = outputs.write_sites(output, scene, candidates.points, search, sites)
        run.present("OUTPUT", legends.ranks, rank_field, subject=subject)
        return {"SITE_COUNT": len(sites.added), "SHARE_SEEN": sites.share}
