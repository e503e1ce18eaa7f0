"""Memory, CPU, task and time limits. Only the guests are sure to have cgroup v2 controllers."""

from pathlib import Path

import pytest

from harness import cgroups
from harness.paths import program
from harness.puppet import Puppet
from harness.record import whole_record
from harness.waiting import PATIENCE

MIB = 1 << 20


@pytest.mark.guest
def test_an_oom_kill_has_its_victim_and_limit(sandbox):
    sandbox.set("memory.max", 16 * MIB)
    sandbox.run(program("load"), "allocate", 64 * MIB, status=-9)
    events = whole_record(sandbox)

    oom, end = events.one("limit.oom"), events.one("process.exit")
    assert oom["process"] == end["process"]
    assert oom["limit"] == 16 * MIB
    assert 8 * MIB < oom["used"] <= 17 * MIB
    assert (end["signal"], events[-1]["reason"]) == ("SIGKILL", "oom")


@pytest.mark.guest
def test_an_oom_kill_of_a_child_does_not_end_the_session(sandbox, puppet):
    sandbox.set("memory.max", 16 * MIB)
    puppet.run(program("load"), ["load", "allocate", str(64 * MIB)])
    puppet.finish()
    events = whole_record(sandbox)
    assert events.one("limit.oom")["process"]["exe"] == str(program("load"))
    assert events[-1]["reason"] == "exited"


@pytest.fixture
def shared_limit(node):
    setting = cgroups.folder_of(node.cgroup) / "memory.max"
    yield setting
    setting.write_text("max")


@pytest.mark.guest
def test_an_oom_kill_goes_to_the_victims_session(node, sandbox, puppet, shared_limit):
    Path(f"/proc/{puppet.pid}/oom_score_adj").write_text("1000")
    limit = int(shared_limit.with_name("memory.current").read_text()) // MIB * MIB + 16 * MIB
    shared_limit.write_text(str(limit))
    with node.sandbox() as greedy:
        # The kernel rounds the puppet's score down, which could leave this one the worse.
        spared = ["choom", "--adjust=-500", "--"]
        greedy.run(*spared, program("load"), "allocate", 2 * limit, status=None)
        assert puppet.process.wait(PATIENCE) == -9
        assert not whole_record(greedy).of("limit.oom", process__pid=puppet.pid)
    oom = whole_record(sandbox).one("limit.oom")
    assert (oom["process"]["pid"], oom["limit"]) == (puppet.pid, limit)


@pytest.mark.guest
def test_throttling_and_refused_forks(sandbox):
    puppet = Puppet(sandbox.spawn)
    sandbox.set("cpu.max", "20000 100000")
    sandbox.run(program("load"), "spin", 300)
    sandbox.set("pids.max", 1)
    assert [puppet.fails("fork") for _ in range(3)] == ["EAGAIN"] * 3
    throttled, refused = sandbox.wait_event("limit.cpu"), sandbox.wait_event("limit.pids")

    assert throttled["limit"] == 200_000
    assert throttled["count"] > 0
    assert throttled["duration_ns"] > 0
    assert (refused["limit"], refused["used"]) == (1, 1)
    assert sum(whole_record(sandbox).of("limit.pids").values("count")) == 3


@pytest.mark.guest
def test_run_sets_a_memory_limit(node):
    command = [program("load"), "allocate", 64 * MIB]
    node.atrace("run", "--name", "hungry", "--memory", "16MiB", "--", *command, status=137)
    events = node.events("hungry")
    assert (events.one("limit.oom")["limit"], events[-1]["reason"]) == (16 * MIB, "oom")


@pytest.mark.guest
def test_limits_hit_just_before_a_run_ends_are_recorded(node):
    script = f"{program('load')} spin 300; sleep 60 & sleep 60 & wait"
    limits = ["--cpus", "0.2", "--pids", "2"]
    node.atrace("run", "--name", "narrow", *limits, "--", "sh", "-c", script, status=2)
    events = node.events("narrow")
    assert set(events.of("limit.cpu").values("limit")) == {200_000}
    assert events.one("limit.pids")["limit"] == 2


@pytest.mark.kernel
def test_a_timeout(node):
    node.atrace("run", "--name", "late", "--timeout", "300ms", "sleep", "600", status=124)
    events = node.events("late")
    timeout = events.one("limit.timeout")
    assert timeout["limit"] == 300_000_000 <= timeout["used"]
    assert timeout["seq"] < events.one("process.exit")["seq"]
    assert events[-1]["reason"] == "timeout"
