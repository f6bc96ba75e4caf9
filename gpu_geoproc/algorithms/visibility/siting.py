"""The siting tool."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

if TYPE_CHECKING:
    from ...layers.vector.source import DataDefinedNumber

_RARELY_SET = "CURVATURE", "EXISTING", "SHARE", "TARGET_ON_TOP"
_GREEDY = (
    "Each site is the one that adds the most to those before it. That greedy choice is not always "
    "the optimum: another set of the same size may see more."
)


class Siting(Tool):
    NAME, TITLE, GROUP = "siting", "Site observers", "Visibility"
    PAGE = "studies"
    TAGS = "siting site selection tower mast camera lookout coverage greedy visibility radio"
    HELP = """Chooses the few of many candidates that together see the most ground, or the most of
    some demand points. Without candidates it makes a shortlist of cells that see much.

    Each step takes the candidate that adds the most demand in sight. That greedy choice is not
    always the optimum, but it adds at least 63% of what the best set of its size would.

    To site radio masts, set a threshold in dBm, a frequency and a power under Advanced
    Parameters. It then covers by signal level in place of sight, as Radio coverage finds it, and
    heights that are left as they are become those of radio: 30 m and 1.5 m."""
    VALUES: ClassVar = {"SITE_COUNT": "Sites chosen", "SHARE_SEEN": "Share of the demand in sight"}
    NAMED_BY: ClassVar = shared.NAMED_BY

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
            p.number(
                "SHARE", "Stop at this share (0 to 1)", "Of the demand: 0.9 for 90%.", None, 0, 1
            ),
            *(
                setting
                if setting.name() == "TARGET_HEIGHT"
                else p.data_defined(setting, "CANDIDATES")
                for setting in shared.reach()
            ),
            p.advanced(p.data_defined(existing, "EXISTING")),
            shared.spacing(),
            *map(p.advanced, _signal_parameters()),
            *shared.screens(),
            p.flag(
                "TARGET_ON_TOP",
                "Targets stand on the screens",
                "As for fires in a forest. Otherwise masked demand counts as unseen.",
            ),
            *shared.study_area("Only demand inside it counts, and the shortlist keeps to it."),
            p.sink("OUTPUT", "Sites", "Adds rank, added and share.", p.POINTS),
            p.raster_output(
                "OUTPUT_COVERAGE", "Coverage", "How many observers see each cell.", optional=True
            ),
        ]
        return [p.advanced(one) if one.name() in _RARELY_SET else one for one in parameters]

    def execute(self, run: Run) -> dict[str, object]:
        from ._antennas import antennas_of, check_receiver, joined
        from ._scene import Scene
        from ._siting import Study

        sight, job = compute.viewshed, run.job
        scene, settings = Scene(shared.Dem.of(run), job), shared.settings_of(run)
        if (threshold := run.optional("THRESHOLD_DBM")) is not None:
            settings = _signal_settings(run, settings)
            check_receiver(settings["target_height"].value, threshold, job.monitor)
        elif run.is_set("FREQUENCY_MHZ") or run.is_set("POWER_DBM"):
            raise InputError("To cover by signal level, set THRESHOLD_DBM too, such as to -95.")
        run.number("TARGET_HEIGHT")  # It refuses one that varies by feature.
        if not (on_top := run.flag("TARGET_ON_TOP")):
            scene.watch_masking(settings["target_height"].value)
        count = run.integer("COUNT") if run.is_set("COUNT") else None
        share, spacing = run.optional("SHARE"), run.optional("OBSERVER_SPACING")
        study = Study(scene, run.optional_source("DEMAND"), run.text("WEIGHT_FIELD"), job)
        existing, antennas = None, []
        if source := run.optional_source("EXISTING"):
            own = dict(settings)
            if run.is_set("EXISTING_HEIGHT"):
                own["height"] = run.setting("EXISTING_HEIGHT", settings["height"].value)
            existing = scene.read(source, [], own, spacing)
            if threshold is not None:
                antennas = [antennas_of(existing, own, "existing transmitter", job.monitor)]
            settings = study.like_existing(settings, existing, run.optional_source("CANDIDATES"))
        options = sight.SitingOptions(
            count,
            1 if share is None else share,
            study.points,
            scene.observers(existing) if existing else None,
            target_on_top=on_top,
        )
        with job.stage(0, start := 0.02 if run.is_set("CANDIDATES") else 0.3):
            if source := run.optional_source("CANDIDATES"):
                candidates = study.read_candidates(source, settings, spacing)
            else:
                candidates = study.shortlist(settings, count, threshold is not None, on_top)

        if threshold is not None:
            antennas.insert(0, antennas_of(candidates, settings, "candidate", job.monitor))
            signal = compute.radio.SignalOptions(
                threshold,
                joined(antennas),
                run.number("RECEIVER_GAIN"),
                shared.polarization_of(run),
            )
            options = replace(options, signal=signal)
        observers = scene.observers(candidates, are_checked=candidates.source is not None)
        with job.stage(start, start + 0.03), (existing or candidates).naming_unplaced():
            search = sight.Search(scene.terrain, observers, options, study.area, job)
        lost, off = ~search.placed.usable, "outside the DEM or on cells without data"
        scene.report_skipped(candidates, lost[: search.count], f"candidate(s) {off}")
        if existing:
            scene.report_skipped(existing, lost[search.count :], f"existing observer(s) {off}")
        scene.report_straying(search.placed.straight_range())
        with job.stage(start + 0.03, 0.9):
            sites = search.run(job)

        chosen, seen = len(sites.added), sites.share
        see, covered = ("see", "in sight") if threshold is None else ("serve", "served")
        if existing:
            run.info(
                f"The existing observers {see} {sites.at_start / sites.total:.2%} of the demand."
            )
        run.info(f"With {chosen:,} site(s), {seen:.2%} of the demand is {covered}. {_GREEDY}")
        if not chosen and sites.reaches(options.share):
            run.warn(f"The existing observers already {see} the share that was asked for.")
        if not sites.reaches(options.share) and chosen != count and (count or share):
            run.warn(f"Stopped at {chosen:,} site(s), since no other candidate adds any demand.")
        study.report(search, sites, see)
        scene.report_terrain()

        output = run.outputs.vector("OUTPUT")
        results: dict[str, object] = {"SITE_COUNT": chosen, "SHARE_SEEN": seen}
        if run.is_set("OUTPUT_COVERAGE"):
            with job.stage(0.9, 1):
                study.write_coverage(target := run.outputs.raster("OUTPUT_COVERAGE"), search, sites)
            caption = "Seen by" if threshold is None else "Served by"
            run.style(
                target.result, layers.styles.legends.sites, threshold is not None, caption=caption
            )
            run.name(target.result, f"{seen:.0%} {covered}")
            results["OUTPUT_COVERAGE"] = target.result
        ranks = study.write_sites(output, candidates, search, sites)
        run.style(output.result, layers.styles.legends.ranks, ranks)
        run.name(output.result, f"{seen:.0%} {covered}")
        return {"OUTPUT": output.result, **results}


def _signal_parameters() -> list[p.Parameter]:
    antenna = p.number(
        "ANTENNA_HEIGHT",
        "Antenna height (m)",
        "With a threshold. Unset, the observer height if you have changed it, or else 30.",
        least=0,
    )
    return [
        shared.threshold("Set, it covers by signal level in place of sight."),
        p.data_defined(antenna, "CANDIDATES"),
        *shared.antennas("CANDIDATES"),
        p.number(
            "RECEIVER_HEIGHT",
            "Receiver height (m)",
            "With a threshold. Unset, the target height if you have changed it, or else 1.5.",
            least=0,
        ),
        shared.receiver_gain(),
        shared.polarization(),
    ]


def _signal_settings(
    run: Run, settings: dict[str, DataDefinedNumber]
) -> dict[str, DataDefinedNumber]:
    """What is left at its default for sight takes the default for radio."""
    if not (run.is_set("FREQUENCY_MHZ") and run.is_set("POWER_DBM")):
        raise InputError("To cover by signal level, set FREQUENCY_MHZ and POWER_DBM too.")
    settings = settings | shared.antenna_settings(run)
    for key, default in shared.FOR_SIGHT.items():
        if settings[key].value == default:
            settings[key] = replace(settings[key], value=shared.FOR_RADIO[key])
    if run.is_set("ANTENNA_HEIGHT"):
        settings["height"] = run.setting("ANTENNA_HEIGHT", shared.FOR_RADIO["height"])
    if run.is_set("RECEIVER_HEIGHT"):
        height = run.number("RECEIVER_HEIGHT")
        settings["target_height"] = replace(settings["target_height"], value=height)
    antenna, receiver = (
        "data-defined" if settings[key].formula else f"{settings[key].value:g}"
        for key in ("height", "target_height")
    )
    run.info(
        f"Covering by signal level. The antenna height is {antenna}, and the receiver height "
        f"{receiver}."
    )
    return settings
