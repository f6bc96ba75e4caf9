"""Errors and warnings give the dialog's label beside each parameter's id."""

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsProperty

from gpu_geoproc.algorithms.base.message_labels import MessageLabels
from tests.support.qgis_helpers import algorithm, dem_file, points, vector

WARM_UP = "WARM_UP ('Warm-up (s)')"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give a shorter WARM_UP.", f"Give a shorter {WARM_UP}."),
        ("WARM_UP is long. Cut WARM_UP", f"{WARM_UP} is long. Cut WARM_UP"),
        ("The roads' WARM_UP, or the zones' one", f"The roads' {WARM_UP}, or the zones' one"),
        ("'WARM_UP' is odd: 3, 7. Set WARM_UP", f"'WARM_UP' is odd: 3, 7. Set {WARM_UP}"),
        ("Set ZONE_FIELD or SEED.", "Set ZONE_FIELD ('Zone id field') or SEED ('Random seed')."),
        ("Fix it (INPUT, SEED).", "Fix it (INPUT: 'Roads', SEED: 'Random seed')."),
    ],
)
def test_the_first_use_of_an_id_gets_its_label(provider, message, expected):
    assert MessageLabels(algorithm("traffic"), ["WARM_UP", 3]).add_to(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "Could not load it for 'Roads' (INPUT).",
        "Give a table of trips in DEMAND.",
        "Set ZONES.",
        "Set VOID_HEIGHT, SPEEDS or MAX_SPEED.",
        "The layer 'my SPEED map' has no field 'SPEED'. Its fields are: SEED, DEMAND.",
        "The layer 'Ann's SPEED map' is empty.",
        "The layer 'drivers' SPEED map' is empty.",
        'That is what if("a SPEED b", 1, 2) gives.',
        "That is what 2 * SPEED gives.",
        "Could not load /data/SPEED or SPEED.gpkg.",
        "Could not load /old SPEED maps/a.gpkg.",
    ],
)
def test_the_users_text_and_messages_with_the_label_are_kept(provider, message):
    given = [
        "drivers' SPEED map",
        "/old SPEED maps/a.gpkg",
        QgsProperty.fromExpression("2 * SPEED"),
    ]
    assert MessageLabels(algorithm("traffic"), given).add_to(message) == message


def test_a_runs_errors_and_warnings_have_labels(cpu, tmp_path):
    given = {"INPUT": dem_file(tmp_path / "dem.tif", np.zeros((5, 5))), "OUTPUT_TYPE": 5}
    given["OBSERVERS"] = points([(500_025, 5_000_025)])
    with pytest.raises(QgsProcessingException, match=r"Set DEM_ERROR \('DEM error \(m\)'\) to"):
        cpu("viewshed", **given)
    cpu("viewshed", **given, DEM_ERROR=1, RUNS=2)
    assert "Set ERROR_RANGE ('Correlation range of the DEM error (m)'), usually" in cpu.log


def test_a_layer_and_a_field_may_be_named_like_parameters(cpu):
    roads = vector("LineString", ["LINESTRING (500000 0, 500100 0)"], SPEED=[50])
    roads.setName("drivers' SEED map")
    with pytest.raises(QgsProcessingException) as raised:
        cpu("traffic", INPUT=roads, DENSITY=0.1, DIRECTION_FIELD="SEED")
    assert str(raised.value) == (
        "The layer 'drivers' SEED map' has no field 'SEED'. Its fields are: SPEED."
    )
