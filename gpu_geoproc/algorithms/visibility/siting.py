"""The tool Choose observer sites, which picks the few candidates that together cover the most."""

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
    from ._scene import Scene
    from ._siting_inputs import SitingDemand, Stations

_RARELY_SET = "CURVATURE", "EXISTING", "SHARE", "TARGET_ON_TOP"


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
        places = p.POINTS, p.LINES
        existing = p.number(
            "EXISTING_HEIGHT",
            "Height of existing observers (m)",
            "If unset, the observer height is used.",
            least=0,
        )
        parameters = [
            *shared.dem(),
            shared.curvature(),
            p.source(
                "CANDIDATES",
                "Candidate sites",
                "If unset, cells that see much are shortlisted.",
                *places,
                optional=True,
            ),
            p.source(
                "DEMAND",
                "Places to be seen (demand)",
                "Give points or polygons. If unset, all the ground is to be seen.",
                p.POINTS,
                p.POLYGONS,
                optional=True,
            ),
            p.field(
                "WEIGHT_FIELD",
                "Weight field",
                "If unset, each point to be seen counts as 1.",
                "DEMAND",
            ),
            p.source(
                "EXISTING",
                "Existing observers",
                "What they see needs no new site.",
                *places,
                optional=True,
            ),
            p.number(
                "COUNT",
                "Number of sites",
                "If unset, sites are added while they see more.",
                least=1,
                whole=True,
            ),
            p.number(
                "SHARE",
                "Stop at this share of the demand (0 to 1)",
                "With 0.9, no site is added once 90% is in sight.",
                None,
                0,
                1,
            ),
            *(
                setting
                if setting.name() == "TARGET_HEIGHT"
                else p.data_defined(setting, "CANDIDATES")
                for setting in shared.heights_and_range()
            ),
            p.advanced(p.data_defined(existing, "EXISTING")),
            shared.spacing(),
            *map(p.advanced, _signal_parameters()),
            *shared.screens(),
            p.flag(
                "TARGET_ON_TOP",
                "Targets stand on top of obstacles and the surface model",
                "Use this for fires in a forest. Otherwise what lies under them counts as unseen.",
            ),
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
        return [p.advanced(one) if one.name() in _RARELY_SET else one for one in parameters]

    def execute(self, run: Run) -> dict[str, object]:
        from . import _siting_outputs as outputs
        from ._points import as_observers
        from ._scene import read_scene, report_terrain
        from ._siting_inputs import read_demand

        job = run.job
        scene = read_scene(shared.SceneParameters.of(run), job)
        settings = _read_settings(run)
        if not (on_top := run.flag("TARGET_ON_TOP")):
            scene = scene.with_mask_count(settings["target_height"].value)
        count = run.integer("COUNT") if run.is_set("COUNT") else None
        share = run.optional_number("SHARE")
        demand = read_demand(scene, run.optional_source("DEMAND"), run.text("WEIGHT_FIELD"), job)
        existing, settings = _read_existing(run, scene, settings)
        options = compute.viewshed.SitingOptions(
            count,
            1 if share is None else share,
            demand.points,
            as_observers(scene, existing.points) if existing else None,
            target_on_top=on_top,
        )
        start = 0.02 if run.is_set("CANDIDATES") else 0.3
        with job.stage(0, start):
            candidates = _read_candidates(run, scene, demand, settings, options)
        options = replace(options, signal=_signal_options(run, candidates, existing))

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
        by_signal = options.signal is not None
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


def _read_settings(run: Run) -> shared.PointSettings:
    """Return the candidates' settings: for sight, or with a threshold for radio."""
    from ._antennas import warn_of_receiver_settings

    settings = shared.read_observer_settings(run)
    if (threshold := run.optional_number("THRESHOLD_DBM")) is not None:
        settings = _signal_settings(run, settings)
        warn_of_receiver_settings(settings["target_height"].value, threshold, run.job.monitor)
    elif run.is_set("FREQUENCY_MHZ") or run.is_set("POWER_DBM"):
        raise InputError("To cover by signal level, set THRESHOLD_DBM too, such as to -95.")
    run.number("TARGET_HEIGHT")  # This refuses a target height that varies by feature.
    return settings


def _read_existing(
    run: Run, scene: Scene, settings: shared.PointSettings
) -> tuple[Stations | None, shared.PointSettings]:
    """Return any existing observers, and the candidates' settings with the gaps that those fill."""
    from ._antennas import checked_antennas
    from ._points import read_points
    from ._siting_inputs import Stations, fill_from_existing
    from ._warnings import warn_of_blind_observers

    if not (source := run.optional_source("EXISTING")):
        return None, settings
    monitor = run.job.monitor
    own = dict(settings)
    if run.is_set("EXISTING_HEIGHT"):
        own["height"] = run.data_defined("EXISTING_HEIGHT", settings["height"].value)
    points = read_points(scene, source, [], own, run.job, run.optional_number("OBSERVER_SPACING"))
    antennas = None
    if run.is_set("THRESHOLD_DBM"):
        antennas = checked_antennas(points, own, "existing transmitter", monitor)
    settings = fill_from_existing(settings, points, run.optional_source("CANDIDATES"), monitor)
    warn_of_blind_observers(scene, points, monitor)
    return Stations(points, antennas), settings


def _read_candidates(
    run: Run,
    scene: Scene,
    demand: SitingDemand,
    settings: shared.PointSettings,
    options: compute.viewshed.SitingOptions,
) -> Stations:
    """Read and check the layer of candidates, or without one make a shortlist."""
    from ._antennas import checked_antennas
    from ._siting_inputs import Stations, read_candidates, shortlist_candidates
    from ._warnings import warn_of_blind_observers

    job = run.job
    by_signal = run.is_set("THRESHOLD_DBM")
    spacing = run.optional_number("OBSERVER_SPACING")
    if source := run.optional_source("CANDIDATES"):
        points = read_candidates(scene, source, settings, spacing, job)
    else:
        points = shortlist_candidates(scene, demand, settings, options, job, by_signal=by_signal)
    antennas = checked_antennas(points, settings, "candidate", job.monitor) if by_signal else None
    if source:
        warn_of_blind_observers(scene, points, job.monitor)
    return Stations(points, antennas)


def _signal_options(
    run: Run, candidates: Stations, existing: Stations | None
) -> compute.radio.SignalOptions | None:
    from ._antennas import join_antennas

    if (threshold := run.optional_number("THRESHOLD_DBM")) is None:
        return None
    antennas = [part.antennas for part in (candidates, existing) if part and part.antennas]
    gain = run.number("RECEIVER_GAIN")
    polarization = shared.read_polarization(run)
    return compute.radio.SignalOptions(threshold, join_antennas(antennas), gain, polarization)


def _signal_parameters() -> list[p.Parameter]:
    antenna = p.number(
        "ANTENNA_HEIGHT",
        "Antenna height (m)",
        "It needs a threshold. If unset, it is a changed observer height, or else 30.",
        least=0,
    )
    return [
        shared.threshold("If set, sites are chosen by signal level in place of sight."),
        p.data_defined(antenna, "CANDIDATES"),
        *shared.antennas("CANDIDATES"),
        p.number(
            "RECEIVER_HEIGHT",
            "Receiver height (m)",
            "It needs a threshold. If unset, it is a changed target height, or else 1.5.",
            least=0,
        ),
        shared.receiver_gain(),
        shared.polarization(),
    ]


def _signal_settings(run: Run, settings: shared.PointSettings) -> shared.PointSettings:
    """Return the settings with the antennas', and radio's defaults in place of those for sight."""
    if not (run.is_set("FREQUENCY_MHZ") and run.is_set("POWER_DBM")):
        raise InputError("To cover by signal level, set FREQUENCY_MHZ and POWER_DBM too.")
    settings = settings | shared.read_antenna_settings(run)
    for key, default in shared.SIGHT_DEFAULTS.items():
        if settings[key].value == default:
            settings[key] = replace(settings[key], value=shared.RADIO_DEFAULTS[key])
    if run.is_set("ANTENNA_HEIGHT"):
        settings["height"] = run.data_defined("ANTENNA_HEIGHT", shared.RADIO_DEFAULTS["height"])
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
