"""The tool Radio coverage, which maps the strongest signal level and its transmitter."""

from __future__ import annotations

from typing import ClassVar

from ... import layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared
from . import _radio_parameters as radio_parameters


class RadioCoverage(Tool):
    NAME, TITLE, GROUP = "radiocoverage", "Radio coverage", "Visibility"
    PAGE = "radio"
    TAGS = """radio rf coverage signal level dbm best server path loss propagation diffraction
    antenna sector mast cell itu p.1812 p.526"""
    HELP = """Maps the strongest signal level in dBm, and which transmitter sends it. Give a point
    for each sector. Directional antennas and receivers are under the advanced parameters.

    The level is power and gains, less losses, the antenna's pattern, free-space loss, and the
    median diffraction of ITU-R P.1812 over each cell's own profile. Obstacles are its clutter.

    The model leaves out scatter, ducting, gases, rain, reflections and buildings' walls. It has
    been checked against the ITU's test profiles, and not compared with field measurements."""
    VALUES: ClassVar = {
        "SERVED_KM2": "Square kilometres that reach the threshold",
        "SHARE_SERVED": "Share of the analysed area that reaches the threshold",
    }
    CARRIES: ClassVar = {"OUTPUT_RECEIVERS": "RECEIVERS"}
    NAMED_BY: ClassVar = {"ANTENNA_HEIGHT": "from {} m up", **shared.NAMED_BY}

    def declare(self) -> list[p.Parameter]:
        mast = shared.RADIO_DEFAULTS["height"]
        height = p.number(
            "ANTENNA_HEIGHT", "Antenna height (m)", "It is measured from the ground.", mast, 0
        )
        frequency, power, gain, *aim = radio_parameters.antennas("TRANSMITTERS")
        dem, *dem_details = shared.dem()
        return [
            dem,
            p.source("TRANSMITTERS", "Transmitters", "Give a point for each sector.", p.POINTS),
            p.data_defined(height, "TRANSMITTERS"),
            p.required(frequency),
            p.required(power),
            gain,
            shared.max_distance(),
            radio_parameters.threshold("A cell under it keeps its level, and has no server."),
            *map(p.advanced, [*aim, *radio_parameters.radio_details()]),
            *dem_details,
            *shared.screens(),
            *shared.study_area(),
            p.raster_output(
                "OUTPUT", "Signal level", "Each cell holds its strongest signal, in dBm."
            ),
            p.raster_output(
                "OUTPUT_SERVER",
                "Best server",
                "Each cell names its strongest transmitter.",
                optional=True,
            ),
            p.sink(
                "OUTPUT_RECEIVERS",
                "Receivers' levels",
                "Each receiver gets its level, margin, server and losses.",
                p.POINTS,
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from . import _antennas
        from . import _radio_outputs as outputs
        from ._scene import read_scene, report_terrain
        from ._warnings import warn_of_short_range

        job = run.job
        options = radio_parameters.read_radio_options(run)
        threshold = options.threshold_dbm
        wants_receivers = run.is_set("OUTPUT_RECEIVERS")
        if wants_receivers and not run.is_set("RECEIVERS"):
            raise InputError("The receivers' levels need a layer in RECEIVERS. Give one.")
        if run.is_set("RECEIVERS") and not wants_receivers:
            run.warn("The receivers are not used, since OUTPUT_RECEIVERS is not set.")
        _antennas.warn_of_receiver_settings(options.receiver_height, threshold, job.monitor)
        scene = read_scene(shared.SceneParameters.of(run), job)
        source = run.source("TRANSMITTERS")
        warn_of_short_range(scene, options.max_distance, job.monitor)
        scene = scene.with_mask_count(options.receiver_height)
        settings = radio_parameters.read_antenna_settings(run) | {
            "height": run.data_defined("ANTENNA_HEIGHT")
        }
        id_field = run.text("TRANSMITTER_ID")
        transmitters = _antennas.read_transmitters(scene, source, id_field, settings, job)

        network = _antennas.place_transmitters(scene, transmitters, settings, options, job.monitor)
        labels = _antennas.label_transmitters(transmitters, network.usable, id_field, job.monitor)
        receivers = None
        if wants_receivers:
            receivers = outputs.read_receivers(run.source("RECEIVERS"), scene, job)

        levels = run.raster_output("OUTPUT")
        servers = run.raster_output("OUTPUT_SERVER") if run.is_set("OUTPUT_SERVER") else None
        with job.stage(0.05, 0.95 if receivers else 1):
            summary = outputs.write_rasters(levels, servers, scene, network, labels, receivers, job)
        report_terrain(scene.terrain, job.monitor)
        served = summary.served_km2
        share = served / (summary.analysed_km2 or 1)
        if threshold is not None:
            run.info(
                f"{served:,.6g} km² reach {threshold:g} dBm: {share:.1%} of what was analysed."
            )
        legends = layers.styles.legends
        subject = run.layer_name("TRANSMITTERS")
        run.present(
            "OUTPUT", legends.signal_levels, threshold, subject=subject, caption="Strongest signal"
        )
        if servers:
            style = layers.styles.renderers.labels
            legend = [*labels.legend], [*labels.legend.values()]
            run.present("OUTPUT_SERVER", style, *legend, subject=subject, caption="Transmitter")
        if receivers:
            output = run.vector_output("OUTPUT_RECEIVERS")
            with job.stage(0.95, 1):
                signals = outputs.receiver_signals(receivers, summary.servers, network, job)
                field = outputs.write_receivers(
                    output, receivers, signals, labels, threshold, job.monitor
                )
            subject = run.layer_name("RECEIVERS")
            run.present("OUTPUT_RECEIVERS", legends.receivers, field, threshold, subject=subject)
        return {"SERVED_KM2": served, "SHARE_SERVED": share}
