"""The intervisibility tool."""

from __future__ import annotations

from qgis.core import Qgis, QgsField

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

_USUAL_MHZ = 25, 300_000
_MEASURES = ("distance", "angle", "clearance", "block_dist", "block_x", "block_y")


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
        import numpy as np

        from ._scene import Scene

        scene, columns, sight = Scene(run), layers.vector.columns, compute.viewshed
        settings, has_frequency = scene.settings(), run.is_set("FREQUENCY_MHZ")
        settings["frequency"] = run.setting("FREQUENCY_MHZ")
        heights = {"height": settings.pop("target_height")}
        first, second = run.source("OBSERVERS"), run.source("TARGETS")
        observers = scene.spots(first, run.names("OBSERVER_ID"), settings)
        targets = scene.spots(second, run.names("TARGET_ID"), heights)
        megahertz = observers.features.settings["frequency"]
        scene.report(
            observers,
            (megahertz < _USUAL_MHZ[0]) | (megahertz > _USUAL_MHZ[1]),
            "have a frequency far from those of radio links",
            "It is in MHz, so 5.8 GHz is 5800.",
        )
        own = None
        if first.origin.identity.matches(second.origin.identity):
            places = {
                key: row
                for row, key in enumerate(zip(targets.features.ids, *targets.points.T, strict=True))
            }
            own = [
                places.get(key, -1)
                for key in zip(observers.features.ids, *observers.points.T, strict=True)
            ]

        network = sight.Network(
            scene.terrain,
            scene.observers(observers),
            sight.Targets(*scene.cells(targets), **targets.features.settings),
            sight.LinkOptions(
                observers.features.settings["frequency"], run.flag("SNAP_TO_CELLS"), own
            ),
        )
        scene.report_skipped(
            observers,
            ~network.usable_observers,
            "observer(s) outside the DEM or on cells without data",
        )
        scene.report_skipped(
            targets, ~network.usable_targets, "target(s) outside the DEM or on cells without data"
        )

        fields = columns.unique_fields(
            columns.renamed(first.field(run.text("OBSERVER_ID")), "observer"),
            columns.renamed(second.field(run.text("TARGET_ID")), "target"),
            QgsField("visible", columns.BOOLEAN),
            *(QgsField(name, columns.REAL) for name in _MEASURES + ("fresnel",) * has_frequency),
            QgsField("over_void", columns.BOOLEAN),
        )
        labels = [
            (spots.features.columns or [spots.features.ids])[0] for spots in (observers, targets)
        ]
        destination, longest, count = run.outputs.vector("OUTPUT"), 0.0, 0
        over_voids = 0
        schema = layers.vector.destination.Schema(fields, Qgis.WkbType.LineString, scene.space.crs)
        with destination.open(schema) as write, run.job.stage(0.05, 1):
            for links in network.blocks(job=run.job):
                ends = np.stack(
                    scene.terrain.grid.centres(links.ends[..., 0], links.ends[..., 1]), axis=-1
                )
                blocked_at = ends[:, 0] + links.obstructions[:, None] * (ends[:, 1] - ends[:, 0])
                values = [
                    links.distances,
                    links.angles,
                    links.clearances,
                    links.obstructions * links.distances,
                ]
                values += [*blocked_at.T, *[links.fresnel_shares] * has_frequency]
                pairs = labels[0][links.observers], labels[1][links.targets]
                lines = compute.wkb.Wkb.uniform([(compute.wkb.LINESTRING, 2)], ends)
                write(
                    lines, [*pairs, links.visible, *map(columns.nullable, values), links.over_void]
                )
                over_voids += int(links.over_void.sum())
                longest, count = links.distances.max(initial=longest), count + len(ends)
        run.info(
            f"{len(labels[0]) * len(labels[1]) - count:,} pair(s) were out of range, skipped, or a "
            "point with itself."
        )
        if over_voids:
            scene.report_voids(f"The field over_void marks these {over_voids:,} line(s).")
        scene.report_straying(network.straight_range if longest > network.straight_range else None)
        run.style(destination.result, layers.styles.sight_lines)
        return {"OUTPUT": destination.result}
