import numpy as np
import processing
import pytest
import shapely
from pyproj import Transformer
from qgis.core import QgsProcessingException, QgsProcessingFeatureSourceDefinition, QgsProject

from tests.support import answers
from tests.support.qgis_helpers import UTM, column, layer_of, points, rows, saved, shapes, vector

RANDOM = np.random.default_rng(0)
NO_PAIR = [None, None, None, None, 0]
SPOTS = RANDOM.uniform(0, 1000, (12, 2)) + np.array([500_000, 5_000_000])


@pytest.mark.parametrize(("layout", "nearest"), [(0, 0), (0, 3), (1, 0), (2, 0), (2, 4)])
@pytest.mark.parametrize("same", [False, True])
def test_layouts_equal_qgis_own(tools, layout, nearest, same):
    inputs = points(SPOTS[:7], code=list("abcdefg"))
    targets = inputs if same else points(SPOTS[7:], code=list("vwxyz"))
    given = {"INPUT": inputs, "TARGET": targets, "INPUT_FIELD": "code", "TARGET_FIELD": "code"}
    given |= {"MATRIX_TYPE": layout, "NEAREST_POINTS": nearest}
    ours, native = (
        tools("distancematrix", **given),
        processing.run("qgis:distancematrix", given | {"OUTPUT": "memory:"})["OUTPUT"],
    )

    names = native.fields().names()
    assert sorted(ours.fields().names()) == sorted(names + ["COUNT"] * (layout == 2))
    assert ours.wkbType() == native.wkbType()
    found, expected = (
        sorted(zip(rows(layer, *names), shapes(layer), strict=True)) for layer in (ours, native)
    )
    for (row, shape), (native_row, native_shape) in zip(found, expected, strict=True):
        assert row == pytest.approx(native_row, rel=1e-12) and shape.equals(native_shape)


def test_the_nearest_is_in_metres_with_bearing_and_units(tools):
    given = {
        "INPUT": points([(0, 60)], "EPSG:4326"),
        "TARGET": points([(0, 61), (1.5, 60)], "EPSG:4326"),
    }
    azimuth, _, metres = answers.WGS84.inv(0, 60, 1.5, 60)
    found = tools("distancematrix", **given, NEAREST_POINTS=1, BEARING=True, UNITS=2)
    assert rows(found) == [[1, 2, pytest.approx(metres / 1000, abs=1e-9), pytest.approx(azimuth)]]
    found = tools("distancematrix", **given, METHOD=3, MAX_DISTANCE=60, UNITS=4)
    assert column(found, "Distance") == [
        pytest.approx(answers.SPHERE.inv(0, 60, 1.5, 60)[2] / 1609.344)
    ]


def test_the_ellipsoid_flag_of_qgis_4_chooses_the_method(cpu):
    given = {"INPUT": points([(0, 60)], "EPSG:4326"), "TARGET": points([(1.5, 60)], "EPSG:4326")}
    assert column(cpu("distancematrix", **given, USE_ELLIPSOID=False), "Distance") == [1.5]
    with pytest.raises(QgsProcessingException, match="Give only one"):
        cpu("distancematrix", **given, USE_ELLIPSOID=True, METHOD=1)

    # On its central meridian, UTM's scale is 0.9996.
    given = {"INPUT": points([(500_000, 5_000_000)]), "TARGET": points([(500_000, 5_009_996)])}
    found = [cpu("distancematrix", **given, **flag) for flag in ({}, {"USE_ELLIPSOID": True})]
    assert [column(layer, "Distance")[0] for layer in found] == pytest.approx([9996, 10_000])


def test_each_row_of_a_standard_matrix_has_its_own_neighbour(tools):
    targets = points([(1, 0), (500, 500), (902, 0)], name=["p", "q", "r"])
    found = tools(
        "distancematrix",
        INPUT=points([(0, 0), (900, 0)]),
        TARGET=targets,
        TARGET_FIELD="name",
        MATRIX_TYPE=1,
        NEAREST_POINTS=1,
    )
    assert found.fields().names() == ["ID", "p", "r"] and rows(found) == [
        [1, 1, None],
        [2, None, 2],
    ]


@pytest.mark.parametrize("output", ["memory:", "a.gpkg"])
@pytest.mark.parametrize(
    ("layout", "nearest", "expected"),
    [
        (0, 0, [[10, None, None], [20, 7, 0], [30, None, None], [40, None, None]]),
        (0, 1, [[10, None, None], [20, 7, 0], [30, None, None], [40, None, None]]),
        (1, 0, [[10, None, None], [20, 0, None], [30, None, None], [40, None, None]]),
        (1, 1, [[10, None], [20, 0], [30, None], [40, None]]),
        (2, 0, [[10, *NO_PAIR], [20, 0, 0, 0, 0, 1], [30, *NO_PAIR], [40, *NO_PAIR]]),
    ],
)
def test_no_input_is_lost(tools, tmp_path, output, layout, nearest, expected):
    inputs, targets = (
        points([None, (5, 5), (9, 9), None], n=[10, 20, 30, 40]),
        points([None, (5, 5), (5, 6)], n=[6, 7, 8]),
    )
    given = {
        "INPUT_FIELD": "n",
        "TARGET_FIELD": "n",
        "MATRIX_TYPE": layout,
        "NEAREST_POINTS": nearest,
        "MAX_DISTANCE": 0,
    }
    found = tools(
        "distancematrix",
        INPUT=inputs,
        TARGET=targets,
        **given,
        OUTPUT=output if ":" in output else tmp_path / output,
    )
    assert [row[".gpkg" in output :] for row in rows(found)] == expected
    assert [shape is None for shape in shapes(found)] == [True, False, False, True]


def test_a_tie_goes_to_the_lowest_feature_id(tools):
    found = tools(
        "distancematrix",
        INPUT=points([(0, 0)]),
        TARGET=points([(9, 9), (0, 5), (5, 0)]),
        NEAREST_POINTS=1,
    )
    assert rows(found) == [[1, 2, 5]]


def test_a_feature_is_left_out_by_identity_even_in_a_selection(tools, qgis_new_project):
    layer = QgsProject.instance().addMapLayer(points([(0, 0), (0, 0), (3, 4)]))
    layer.selectByIds([2])
    selection = QgsProcessingFeatureSourceDefinition(layer.id(), selectedFeaturesOnly=True)
    assert rows(tools("distancematrix", INPUT=selection, TARGET=layer)) == [[2, 1, 0], [2, 3, 5]]


def test_targets_in_another_crs_and_one_part_multipoints(tools):
    lon, lat = Transformer.from_crs(UTM, 4326, always_xy=True).transform(500_300, 5_000_400)
    targets = vector("MultiPointZ", [f"MULTIPOINT Z (({lon!r} {lat!r} 8))"], "EPSG:4326")
    found = tools(
        "distancematrix",
        INPUT=points([(500_000, 5_000_000)]),
        TARGET=targets,
        OUTPUT_GEOMETRY=1,
        BEARING=True,
    )
    assert rows(found) == [[1, 1, pytest.approx(500), pytest.approx(36.8698976)]] and shapes(found)[
        0
    ].length == pytest.approx(500)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_geodesic_lines_are_cut_at_the_antimeridian(tools, crs):
    project = Transformer.from_crs(4326, crs, always_xy=True).transform
    tokyo, seattle = project(139.7, 35.7), project(-122.3, 47.6)
    [line] = shapes(
        tools(
            "distancematrix",
            INPUT=points([tokyo], crs),
            TARGET=points([seattle], crs),
            OUTPUT_GEOMETRY=1,
        )
    )
    assert len(line.geoms) == 2 and line.bounds[3] > project(0, 54)[1]
    assert line.bounds[::2] == pytest.approx((project(-180, 0)[0], project(180, 0)[0]))
    np.testing.assert_array_equal(shapely.get_coordinates(line)[[0, -1]], [tokyo, seattle])


def test_a_table_without_geometry(cpu, tmp_path):
    cpu(
        "distancematrix",
        INPUT=points([(0, 0)]),
        TARGET=points([(3, 4)]),
        OUTPUT_GEOMETRY=2,
        OUTPUT=tmp_path / "a.csv",
    )
    assert (tmp_path / "a.csv").read_text().replace('"', "").split() == [
        "InputID,TargetID,Distance",
        "1,1,5",
    ]


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_awkward_target_ids_make_safe_columns(cpu, tmp_path, suffix):
    names = [
        "a",
        "A",
        "id",
        "fid",
        "geom",
        None,
        'x"; DROP',
        "a very long name 1",
        "a very long name 2",
    ]
    targets = points([(x + 1, 0) for x in range(9)], name=names)
    found = cpu(
        "distancematrix",
        INPUT=points([(0, 0)]),
        TARGET=targets,
        TARGET_FIELD="name",
        MATRIX_TYPE=1,
        OUTPUT=tmp_path / f"a.{suffix}",
    )
    assert rows(found)[0][-9:] == list(range(1, 10))


def test_too_many_columns_or_rows_are_refused_before_the_work(cpu, tmp_path):
    many = saved(points(RANDOM.uniform(0, 1e4, (50_000, 2))), tmp_path / "many.gpkg")
    with pytest.raises(QgsProcessingException, match=r"50,001 columns.*holds 1,998"):
        cpu("distancematrix", INPUT=many, TARGET=many, MATRIX_TYPE=1, OUTPUT=tmp_path / "a.gpkg")
    with pytest.raises(
        QgsProcessingException, match=r"2,499,950,000 rows.*nearest targets or a maximum distance"
    ):
        cpu("distancematrix", INPUT=many, TARGET=many, OUTPUT=tmp_path / "a.shp")
    assert (
        "up to 2,499,950,000 rows" in cpu.log and [file.name for file in tmp_path.glob("a.*")] == []
    )


def test_kmeans_finds_the_groups_that_qgis_finds(tools):
    groups = RANDOM.integers(0, 4, 200)
    layer = points(
        [
            *(
                np.array([[0, 0], [900, 0], [0, 900], [900, 900]])[groups]
                + RANDOM.normal(0, 30, (200, 2))
            ),
            None,
        ]
    )
    given = {"INPUT": layer, "CLUSTERS": 4, "FIELD_NAME": "group", "SIZE_FIELD_NAME": "size"}
    ours, native = (
        tools("kmeans", **given),
        processing.run("native:kmeansclustering", given | {"OUTPUT": "memory:"})["OUTPUT"],
    )
    assert ours.fields().names() == native.fields().names() and column(ours, "size") == column(
        native, "size"
    )
    assert len(set(zip(column(ours, "group"), column(native, "group"), strict=True))) == 5


def test_kmeans_on_attributes_with_weights_and_centres(tools):
    squares = [shapely.box(x, 0, x + 2, 2).wkt for x in range(0, 50, 10)]
    layer = vector(
        "Polygon",
        squares,
        income=[1000.0, 9000, 4000, 6000, 1],
        age=["1", "1", "9", "9", None],
        rooms=[2, 2, 5, 5, 5],
        w=[3, 1, 1, 1, 1],
    )
    given = {"INPUT": layer, "CLUSTERS": 2, "FIELDS": ["income", "age", "rooms"]}
    assert column(tools("kmeans", **given), "CLUSTER_ID") == [0, 0, 1, 1, None]
    assert column(tools("kmeans", **given, STANDARDIZE=False), "CLUSTER_ID") == [0, 1, 0, 1, None]

    centres = tools.results(
        "kmeans", **given | {"FIELDS": ["age"]}, WEIGHT_FIELD="w", OUTPUT_CENTERS="memory:"
    )["OUTPUT_CENTERS"]
    assert rows(centres) == [[0, 2, 1], [1, 2, 9]]
    assert shapely.get_coordinates(shapes(centres)).tolist() == [[3.5, 1], [26, 1]]


def test_kmeans_on_the_sphere(tools, tmp_path):
    layer = points([(179, 0), (-179, 0), (90, 0), (92, 0)], "EPSG:4326")
    results = tools.results(
        "kmeans", INPUT=layer, CLUSTERS=2, OUTPUT_CENTERS=tmp_path / "centres.gpkg"
    )
    assert column(results["OUTPUT"], "CLUSTER_ID") == [0, 0, 1, 1]
    np.testing.assert_allclose(
        np.abs(shapely.get_coordinates(shapes(layer_of(results["OUTPUT_CENTERS"])))),
        [[180, 0], [91, 0]],
    )
