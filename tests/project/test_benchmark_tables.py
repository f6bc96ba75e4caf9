"""The tables of speeds are those that the stored measurements give."""

from dataclasses import replace

from benchmarks import records, report, targets

ROW = records.Record("B1", "points", 2.0, "abc1234", "a laptop", peer="QGIS", peer_seconds=6.0)


def test_no_figure_is_typed_by_hand():
    for path, text in report.pages(records.load()).items():
        assert path.read_text(encoding="utf-8") == text, "Run python -m benchmarks.report"


def test_every_tool_that_computes_has_a_row(provider):
    from gpu_geoproc.provider import TOOLS

    names = {tool.NAME for tool in TOOLS}
    assert report.TOOLS.keys() == names - {"diagnostics", "install"}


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
