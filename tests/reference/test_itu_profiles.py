"""The 63 cases of ITU-R P.1812's validation set, as Py1812 logs them."""

import csv

import numpy as np
import pytest

from gpu_geoproc.compute import radio, viewshed


@pytest.fixture
def cases(data):
    """Each has its profile in metres, its options, and the log."""
    found = []
    for file in sorted((data / "p1812/results").glob("*_log.csv")):
        rows = csv.reader(file.read_text().splitlines()[1:])
        log = {
            row[0].split()[0]: float(row[3])
            for row in rows
            if row and row[0] and row[3].strip()[-1:].isdigit()
        }
        text = (data / f"p1812/profiles/{file.stem.rsplit('_', 2)[0]}.csv").read_text("latin-1")
        lines = text.split("{Begin of Profile}")[1].split("{End of Profile}")[0].splitlines()[2:]
        km, ground, clutter = np.loadtxt(lines, delimiter=",", usecols=(0, 1, 3)).T
        options = {
            "frequency_mhz": 1000 * log["f"],
            "antenna_height": log["htg"],
            "receiver_height": log["hrg"],
            "refraction": 1 - 6371 / log["ae"],
            "polarization": "horizontal" if log["pol"] == 1 else "vertical",
            "sea_share": log["w"],
        }
        found.append((1000 * km, ground, clutter, options, log))
    assert len(found) == 63
    return found


def test_every_logged_term_is_reproduced(cases):
    for metres, ground, clutter, options, log in cases:
        median = radio.path_loss(metres, ground, radio.PathOptions(**options), clutter)
        assert median.diffraction == pytest.approx(log["Ld50"], abs=1e-6)
        assert median.free_space - 0.05 == pytest.approx(log["Lbfs"], abs=1e-6)
        # The logs hold these terms for an Earth of three times the true radius.
        wide = radio.PathOptions(**options | {"refraction": 2 / 3})
        loss = radio.path_loss(metres, ground, wide, clutter)
        terms = loss.bullington, loss.smooth_bullington, loss.spherical_earth, loss.diffraction
        logged = [log[name] for name in ("Lbulla", "Lbulls", "Ldsph", "Ldb")]
        assert terms == pytest.approx(logged, abs=1e-6)


def test_coverage_reproduces_the_evenly_spaced_profiles_over_land(cases, job):
    count = 0
    for metres, ground, clutter, options, log in cases:
        if log["w"] or np.ptp(np.diff(metres)) > 0.01:
            continue
        bare = viewshed.Terrain.from_array([ground], metres[-1] / (len(metres) - 1))
        screens = viewshed.ScreenOptions([ground + clutter], mask_obstacles=False)
        mast = radio.Transmitters(0, 0, radio.Antennas(1000 * log["f"], 0), log["htg"])
        shared = radio.RadioOptions(
            log["hrg"], refraction=options["refraction"], polarization=options["polarization"]
        )
        end = viewshed.StudyArea.from_array([metres == metres[-1]])
        levels, _ = radio.coverage(
            viewshed.screened(bare, screens), mast, shared, area=end, job=job
        )
        assert -levels[0, -1] == pytest.approx(log["Lbfs"] + 0.05 + log["Ld50"], abs=0.001)
        count += 1
    assert count >= 30
