"""The radio coverage tool."""

from __future__ import annotations

import math
from typing import ClassVar

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class RadioCoverage(Tool):
    NAME, TITLE, GROUP = "radiocoverage", "Radio coverage", "Visibility"
    PAGE = "radio"
    TAGS = """radio rf coverage signal level dbm best server path loss propagation diffraction
    antenna sector mast cell itu p.1812 p.526"""
    HELP = """Maps the strongest signal level in dBm, and whose it is. Give a point for each sector.
    Directional antennas and receiver points are under the advanced parameters.

    The level is power and gains, less losses, the antenna's pattern, free-space loss, and the
    median diffraction of ITU-R P.1812 over each cell's own profile. Obstacles are its clutter.

    The model leaves out scatter, ducting, gases, rain, reflections and buildings' walls. It has
    been checked against the ITU's test profiles, and not compared with field measurements."""
    VALUES: ClassVar = {
        "SERVED_KM2": "Square kilometres that reach the threshold",
        "SHARE_SERVED": "Their share of the analysed area",
    }
    CARRIES: ClassVar = {"OUTPUT_RECEIVERS": "RECEIVERS"}
    NAMED_BY: ClassVar = {"ANTENNA_HEIGHT": "from {} m up", **shared.NAMED_BY}

    def declare(self) -> list[p.Parameter]:
        mast, handset = shared.FOR_RADIO["height"], shared.FOR_RADIO["target_height"]
        height = p.number("ANTENNA_HEIGHT", "Antenna height (m)", "Above the ground.", mast, 0)
        frequency, power, gain, *aim = shared.antennas("TRANSMITTERS")
        rare = [
            *aim,
            p.field(
                "TRANSMITTER_ID",
                "Transmitter id field",
                "Names the servers. By default they are feature ids, labelled by a field 'name'.",
                "TRANSMITTERS",
            ),
            p.source(
                "RECEIVERS", "Receivers", "Points to give levels to.", p.POINTS, optional=True
            ),
            p.number("RECEIVER_HEIGHT", "Receiver height (m)", "Above the ground.", handset, 0),
            shared.receiver_gain(),
            shared.polarization(),
            shared.refraction(),
        ]
        dem, *dem_details = shared.dem(curvature=False)
        return [
            dem,
            p.source("TRANSMITTERS", "Transmitters", "A point for each sector.", p.POINTS),
            p.data_defined(height, "TRANSMITTERS"),
            p.required(frequency),
            p.required(power),
            gain,
            p.number("MAX_DISTANCE", "Maximum distance (m)", "Unset means no limit.", least=0),
            shared.threshold("A cell under it keeps its level, and has no server."),
            *map(p.advanced, rare),
            *dem_details,
            *shared.screens(),
            *shared.study_area(),
            p.raster_output("OUTPUT", "Signal level", "The strongest, in dBm."),
            p.raster_output("OUTPUT_SERVER", "Best server", "Whose signal that is.", optional=True),
            p.sink(
                "OUTPUT_RECEIVERS",
                "Receivers' levels",
                "Adds the level, margin, server and losses.",
                p.POINTS,
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ...compute._visibility.radio.api import RadioNetwork
        from ...layers.vector.shapes import in_id_order
        from ..base.naming import as_texts
        from ._antennas import antennas_of, check_receiver
        from ._labels import Labels
        from ._radio_outputs import RadioWriter, ReceiverLayer
        from ._scene import Scene

        job, options, wants_points = run.job, _options(run), run.is_set("OUTPUT_RECEIVERS")
        if wants_points and not run.is_set("RECEIVERS"):
            raise InputError("The receivers' levels need a layer in RECEIVERS. Give one.")
        if run.is_set("RECEIVERS") and not wants_points:
            run.warn("The receivers are not used, since OUTPUT_RECEIVERS is not set.")
        check_receiver(options.receiver_height, options.threshold_dbm, job.monitor)
        scene, source = Scene(shared.Dem.of(run), job), run.source("TRANSMITTERS")
        scene.check_radius(options.max_distance)
        scene.watch_masking(options.receiver_height)
        source.require_points()
        settings = shared.antenna_settings(run) | {"height": run.setting("ANTENNA_HEIGHT")}
        id_field = run.text("TRANSMITTER_ID")
        name_field = id_field or "name" * (source.fields.lookupField("name") >= 0)
        placed = scene.read(source, [name_field] * bool(name_field), settings, None)
        placed = placed[in_id_order(placed.features)]
        antennas = antennas_of(placed, settings, "transmitter", job.monitor)
        heights = placed.features.settings["height"]
        transmitters = compute.radio.Transmitters(*scene.cells(placed), antennas, heights)

        with placed.naming_unplaced():
            network = RadioNetwork(scene.terrain, transmitters, options, scene.area)
        scene.report_placing(placed, network)
        scene.report_eyes_in_screens(placed, heights, network.NOUN)
        run.info(f"They have {len(network.masts):,} combination(s) of place, height and frequency.")
        if (twins := network.twins()).any():
            run.warn(
                f"{twins.sum():,} transmitter(s) send exactly as an earlier one in the same cell, "
                f"and serve nothing: {placed.named(twins)}. For sectors, set AZIMUTH and BEAMWIDTH."
            )
        labels = Labels(placed, network.usable, id_field)
        if name_field:
            labels.texts = as_texts(placed.labels) if id_field else placed.names
        if (count := len(labels.key)) < len(set(placed.features.ids[network.usable].tolist())):
            run.warn(
                f"The transmitters share {count:,} value(s) of '{id_field}', and those with the "
                "same one count as one server. To tell them apart, choose a field that is unique."
            )
        receivers = ReceiverLayer(run.source("RECEIVERS"), scene, job) if wants_points else None

        writer = RadioWriter(scene, network, labels, job)
        target = run.outputs.raster("OUTPUT")
        of_servers = run.outputs.raster("OUTPUT_SERVER") if run.is_set("OUTPUT_SERVER") else None
        with job.stage(0.05, 0.95 if receivers else 1):
            writer.write(target, of_servers, receivers.points if receivers else None)
        scene.report_terrain()
        served, threshold = writer.served_km2, options.threshold_dbm
        share = served / (writer.analysed_km2 or 1)
        if threshold is not None:
            run.info(
                f"{served:,.6g} km² reach {threshold:g} dBm: {share:.1%} of what was analysed."
            )
        run.style(
            target.result,
            layers.styles.legends.signal_levels,
            threshold,
            caption="Strongest signal",
        )
        run.name(target.result, run.layer_name("TRANSMITTERS"))
        results: dict[str, object] = {"OUTPUT": target.result}
        if of_servers:
            run.style(
                of_servers.result,
                layers.styles.renderers.labels,
                [*labels.key],
                [*labels.key.values()],
                caption="Transmitter",
            )
            run.name(of_servers.result, run.layer_name("TRANSMITTERS"))
            results["OUTPUT_SERVER"] = of_servers.result
        if receivers:
            output = run.outputs.vector("OUTPUT_RECEIVERS")
            with job.stage(0.95, 1):
                field = receivers.write(output, network, labels, threshold)
            run.style(output.result, layers.styles.legends.receivers, field, threshold)
            run.name(output.result, run.layer_name("RECEIVERS"))
            results["OUTPUT_RECEIVERS"] = output.result
        return results | {"SERVED_KM2": served, "SHARE_SERVED": share}


def _options(run: Run) -> compute.radio.RadioOptions:
    reach = run.optional("MAX_DISTANCE")
    return compute.radio.RadioOptions(
        run.number("RECEIVER_HEIGHT"),
        run.number("RECEIVER_GAIN"),
        math.inf if reach is None else reach,
        run.number_or_nan("REFRACTION"),
        shared.polarization_of(run),
        run.optional("THRESHOLD_DBM"),
    )
