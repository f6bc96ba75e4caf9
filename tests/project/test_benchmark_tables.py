"""The tables of speeds are those that the stored measurements give."""

from dataclasses import asdict, replace
from itertools import chain

from benchmarks import geforce, records, report, targets
from benchmarks.geforce_jobs import JOBS

ROW = records.Record("B1", "points", 2.0, "abc1234", "a laptop", peer="QGIS", peer_seconds=6.0)


def test_no_figure_is_typed_by_hand():
    for path, text in report.pages(records.load()).items():
        assert path.read_text(encoding="utf-8") == text, "Run python -m benchmarks.report"


def test_every_tool_that_computes_has_a_row(provider):
    from gpu_geoproc.provider import TOOLS

    names = {tool.NAME for tool in TOOLS}
    assert report.TOOLS.keys() == names - {"diagnostics", "install"}
    assert set(chain(*report.ON_GEFORCE)) == report.TOOLS.keys()
    assert set(chain(*report.ON_GEFORCE.values())) == records.load_card().keys() == JOBS.keys()


def test_a_case_that_is_run_again_replaces_only_its_own_rows(tmp_path):
    other, again = replace(ROW, case="B2"), replace(ROW, seconds=1.0, commit="def5678")
    records.store("4-cores-cpu", [ROW, replace(ROW, work="lines"), other], tmp_path)
    records.store("4-cores-cpu", [again], tmp_path)
    assert records.load(tmp_path) == {"4-cores-cpu": [again, other]}


def test_a_missed_target_is_marked():
    assert [targets.verdict(ROW, target) for target in ("3x", "4x", "2 s", "1 s")] == [
        "3x",
        "4x, **missed**",
        "2 s",
        "1 s, **missed**",
    ]
    assert "missed" in targets.verdict(replace(ROW, clustered_seconds=4.1), "3x")


def test_each_launch_on_a_geforce_takes_the_time_of_its_scarcest_resource():
    """The first launch is limited by float64, and the second by its bytes."""
    launches = [(2.112e9, 0.33e9, 1e6, 2e6), (1e6, 0, 5.12e9, 3e6)]
    metrics = geforce.INSTRUCTIONS, geforce.FLOAT64, geforce.BYTES, geforce.NANOSECONDS
    lines = ["==PROF== Connected", '"ID","Kernel Name","Metric Name","Metric Value"']
    for number, counts in enumerate(launches):
        lines += [f'"{number}","k","{m}","{c:,.0f}"' for m, c in zip(metrics, counts, strict=True)]
    times = asdict(geforce.kernel_times("\n".join(lines)))
    row = records.CardRecord("a job", "abc1234", "a card", 0.085, 0.6, 0.1, **times)
    assert (
        "| 0.085 | 0.005 | 0.120 | 0.030 | 0.100 | 0.200 | 0.600 | 3.0x |"
        in report.geforce_table([row])
    )
