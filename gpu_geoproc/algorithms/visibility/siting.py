"""The siting tool."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

_RARELY_SET = "CURVATURE", "EXISTING", "SHARE"
_GREEDY = (
    "Each site is the one that adds the most to those before it. That greedy choice is not always "
    "the optimum: another set of the same size may see more."
)


class Siting(Tool):
    NAME, TITLE, GROUP = "siting", "Site observers", "Visibility"
    TAGS = "siting site selection tower mast camera lookout coverage greedy visibility location"
    HELP = """Chooses the few of many candidates that together see the most ground, or the most of
    some demand points. Without candidates it makes a shortlist of cells that see much.

    Each step takes the candidate that adds the most demand in sight. That greedy choice is not
    always the optimum, but it adds at least 63% of what the best set of its size would."""
    VALUES: ClassVar = {"SITE_COUNT": "Sites chosen", "SHARE_SEEN": "Share of the demand in sight"}

    def declare(self) -> list[p.Parameter]:
        places = p.POINTS, p.LINES
        existing = p.number(
            "EXISTING_HEIGHT",
            "Height of existing observers (m)",
            "Unset, the observer height.",
            least=0,
        )
        parameters = [
            *shared.dem(),
            p.source(
                "CANDIDATES",
                "Candidates",
                "By default a shortlist of cells.",
                *places,
                optional=True,
            ),
            p.source(
                "DEMAND",
                "Demand",
                "Points or polygons to be seen. By default all the ground.",
                p.POINTS,
                p.POLYGONS,
                optional=True,
            ),
            p.field("WEIGHT_FIELD", "Weight field", "Of demand points. By default 1.", "DEMAND"),
            p.source(
                "EXISTING",
                "Existing observers",
                "What they see is covered.",
                *places,
                optional=True,
            ),
            p.number("COUNT", "Number of sites", "Unset means no limit.", least=1, whole=True),
            p.number("SHARE", "Stop at this share", "Of the demand: 0.9 for 90%.", None, 0, 1),
            *(
                setting
                if setting.name() == "TARGET_HEIGHT"
                else p.data_defined(setting, "CANDIDATES")
                for setting in shared.reach()
            ),
            p.advanced(p.data_defined(existing, "EXISTING")),
            shared.spacing(),
            *shared.screens(),
            *shared.study_area("Only demand inside it counts, and the shortlist keeps to it."),
            p.sink("OUTPUT", "Sites", "Adds rank, added and share.", p.POINTS),
            p.raster_output(
                "OUTPUT_COVERAGE", "Coverage", "How many observers see each cell.", optional=True
            ),
        ]
        return [p.advanced(one) if one.name() in _RARELY_SET else one for one in parameters]

    def execute(self, run: Run) -> dict[str, object]:
        from ._scene import Scene
        from ._siting import Study

        sight, job = compute.viewshed, run.job
        scene, settings = Scene(shared.Dem.of(run), job), shared.settings_of(run)
        scene.watch_masking(run.number("TARGET_HEIGHT"))
        count = run.integer("COUNT") if run.is_set("COUNT") else None
        share, spacing = run.optional("SHARE"), run.optional("OBSERVER_SPACING")
        study = Study(scene, run.optional_source("DEMAND"), run.text("WEIGHT_FIELD"), job)
        existing = None
        if source := run.optional_source("EXISTING"):
            own = (
                {"height": run.setting("EXISTING_HEIGHT")} if run.is_set("EXISTING_HEIGHT") else {}
            )
            existing = scene.read(source, [], settings | own, spacing)
        options = sight.SitingOptions(
            count,
            1 if share is None else share,
            study.points,
            scene.observers(existing) if existing else None,
        )
        with job.stage(0, start := 0.02 if run.is_set("CANDIDATES") else 0.3):
            if source := run.optional_source("CANDIDATES"):
                candidates = study.read_candidates(source, settings, spacing)
            else:
                candidates = study.shortlist(settings, count)

        observers = scene.observers(candidates, are_checked=candidates.source is not None)
        with job.stage(start, start + 0.03):
            search = sight.Search(scene.terrain, observers, options, study.area, job)
        lost, off = ~search.placed.usable, "outside the DEM or on cells without data"
        scene.report_skipped(candidates, lost[: search.count], f"candidate(s) {off}")
        if existing:
            scene.report_skipped(existing, lost[search.count :], f"existing observer(s) {off}")
        scene.report_straying(search.placed.straight_range())
        with job.stage(start + 0.03, 0.9):
            sites = search.run(job)

        chosen, seen = len(sites.added), sites.share
        if existing:
            run.info(
                f"The existing observers see {sites.at_start / sites.total:.2%} of the demand."
            )
        run.info(f"With {chosen:,} site(s), {seen:.2%} of the demand is in sight. {_GREEDY}")
        if not chosen and sites.reaches(options.share):
            run.warn("The existing observers already see the share that was asked for.")
        if not sites.reaches(options.share) and chosen != count and (count or share):
            run.warn(f"Stopped at {chosen:,} site(s), since no other candidate adds any demand.")
        study.report(search, sites)
        scene.report_afterwards(search.placed)

        output = run.outputs.vector("OUTPUT")
        results: dict[str, object] = {"SITE_COUNT": chosen, "SHARE_SEEN": seen}
        if run.is_set("OUTPUT_COVERAGE"):
            with job.stage(0.9, 1):
                study.write_coverage(target := run.outputs.raster("OUTPUT_COVERAGE"), search, sites)
            run.style(target.result, layers.legends.counts, "site")
            results["OUTPUT_COVERAGE"] = target.result
        ranks = study.write_sites(output, candidates, search, sites)
        run.style(output.result, layers.legends.ranks, ranks)
        return {"OUTPUT": output.result, **results}
