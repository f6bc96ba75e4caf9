"""The k-means tool."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool


class KMeans(Tool):
    NAME, TITLE, GROUP = "kmeans", "K-means clustering", "Distances and clusters"
    PAGE = "kmeans"
    TAGS = "kmeans k-means cluster group segment classify centres"
    HELP = """Divides features into a number of compact groups, by location or by attribute values.
    Lines and polygons count by their centroids, and longitude and latitude are clustered on the
    sphere. The same seed gives the same groups.

    A feature without a location, or without a number in a chosen field, gets NULL."""
    VALUES: ClassVar = {"INERTIA": "Sum of squared distances to the centres"}
    CARRIES: ClassVar = {"OUTPUT": "INPUT"}
    NAMED_BY: ClassVar = {"FIELDS": "by {}"}

    def declare(self) -> list[p.Parameter]:
        start_help = (
            "Farthest points takes the feature farthest from the centres so far, which favours "
            "outliers. K-means++ draws distant features at random."
        )
        starts = ["Farthest points", "K-means++"]
        rare = [
            p.flag(
                "STANDARDIZE",
                "Standardize fields",
                "Each field is scaled to the same spread.",
                True,
            ),
            p.field("WEIGHT_FIELD", "Weight field", "Heavier features pull their centre more."),
            p.choice("METHOD", "Method for the first centres", start_help, starts, 1),
            p.number("SEED", "Random seed", "Another seed may give other groups.", 0, 0),
            p.text(
                "FIELD_NAME", "Output field name", "It holds the cluster's number.", "CLUSTER_ID"
            ),
            p.text(
                "SIZE_FIELD_NAME",
                "Cluster size field name",
                "This field holds the number of features in the cluster.",
                "CLUSTER_SIZE",
            ),
            p.missing_value(),
            p.below_limit(),
        ]
        centres_help = "Each cluster gets a point at its mean location, with each field's mean."
        return [
            p.source("INPUT", "Input layer", "It may hold points, lines or polygons.", p.ANY),
            p.number("CLUSTERS", "Number of clusters", "Clusters are numbered from 0.", 5, 1),
            p.field(
                "FIELDS",
                "Fields to cluster on",
                "If empty, features are clustered by location.",
                many=True,
            ),
            *map(p.advanced, rare),
            p.sink("OUTPUT", "Clusters", "Each feature gets its cluster's number and size."),
            p.sink("OUTPUT_CENTERS", "Cluster centres", centres_help, p.POINTS, optional=True),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ...compute._arguments.missing_codes import NO_CODE
        from ._table import ClusterFields, FeatureTable

        columns = ClusterFields(
            run.field_names("FIELDS"),
            run.text("WEIGHT_FIELD"),
            run.text("FIELD_NAME"),
            run.text("SIZE_FIELD_NAME"),
        )
        with run.job.stage(0, 0.1):
            table = FeatureTable(run.source("INPUT"), columns, run.job)

        wanted = run.integer("CLUSTERS")
        options = compute.kmeans.Options(
            run.integer("SEED"),
            "kmeans++" if run.choice("METHOD") else "farthest",
            table.on_sphere,
            bool(columns.features) and run.flag("STANDARDIZE"),
            NO_CODE,
        )
        with run.job.stage(0.1, 0.65):
            found = compute.kmeans.cluster(
                table.points, wanted, options, weights=table.weights, job=run.job
            )
        count = len(found.centres)

        style = layers.styles.renderers.clusters
        subject = f"{count:,} of {run.layer_name('INPUT')}"
        with run.job.stage(0.65, 1):
            field = table.write_features(run.vector_output("OUTPUT"), found)
        run.present("OUTPUT", style, field, count, subject=subject)
        if run.is_set("OUTPUT_CENTERS"):
            field = table.write_centres(run.vector_output("OUTPUT_CENTERS"), found)
            run.present("OUTPUT_CENTERS", style, field, count, 2, subject=subject)
        return {"INERTIA": found.inertia}
