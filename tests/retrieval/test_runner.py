from types import SimpleNamespace

import pytest

from capsa.retrieval.encoder import runner


@pytest.fixture
def clocks(monkeypatch):
    now = SimpleNamespace(wall=100.0, cpu=0.0)
    fake = SimpleNamespace(perf_counter=lambda: now.wall, process_time=lambda: now.cpu)
    monkeypatch.setattr(runner, "time", fake)
    return now


def run(gauge, clocks, wall, cpu):
    with gauge.run() as may_share:
        clocks.wall += wall
        clocks.cpu += cpu
    return may_share


def test_runs_share_cores_until_they_stop_getting_them(clocks):
    gauge = runner.LoadMonitor(2)
    assert all(run(gauge, clocks, 0.25, 0.48) for _ in range(3))
    assert run(gauge, clocks, 0.25, 0.2)
    assert not run(gauge, clocks, 0.25, 0.2)
    clocks.wall += 3
    assert run(gauge, clocks, 0.25, 0.48)


def test_callers_that_overlap_take_one_core_each(clocks):
    gauge = runner.LoadMonitor(2)
    with gauge.run() as first, gauge.run() as second:
        assert (first, second) == (True, False)
