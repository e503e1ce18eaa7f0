"""Where a session begins and ends, and which processes belong to it."""

import os
import socket
import subprocess

import pytest

from harness import cgroups, lanes
from harness.commands import run
from harness.paths import program
from harness.puppet import Puppet
from harness.record import check_frame, check_whole, details, numbers_run, sized, whole_record
from harness.waiting import wait_for

pytestmark = pytest.mark.kernel


def move(pid, folder):
    (folder / "cgroup.procs").write_text(str(pid))


@pytest.fixture
def unwatched(node):
    """A cgroup beside the node's, which no pattern matches."""
    cgroup = f"{node.cgroup}-unwatched"
    cgroups.folder_of(cgroup).mkdir()
    yield cgroup
    cgroups.remove(cgroups.folder_of(cgroup))


def test_a_sandbox_from_start_to_end(node, sandbox, puppet):
    for frozen, state in ((1, "paused"), (0, "running")):
        sandbox.set("cgroup.freeze", frozen)
        wait_for(lambda state=state: sandbox.row()["state"] == state, state)
    puppet.begin("exit_group", 3)
    puppet.process.wait()
    sandbox.wait_event("process.exit")
    assert sandbox.row()["state"] == "running", "emptying ends nothing"
    events = whole_record(sandbox)

    assert events.values("type") == [
        *("session.start", "session.enter", "process.exec", "session.pause", "session.resume"),
        *("process.exit", "session.cleanup", "session.end"),
    ]
    assert details(events[0]) == {
        "type": "session.start",
        "name": sandbox.name,
        "cgroup": sandbox.cgroup,
        "labels": {},
        "runtime": "cgroup",
        "sensor": lanes.SENSOR,
        "visibility": "full",
        "adopted": False,
    }
    assert (events[-1]["reason"], events[-1]["exit_code"]) == ("exited", 3)
    row = sandbox.row()
    assert (row["id"], row["state"]) == (events[0]["session"], "ended")
    assert (row["events"], row["lost"]) == (len(events), 0)
    node.atrace("verify", row["file"])
    node.wait_event("node", "node.session", target=row["id"], last_seq=len(events))


def test_a_name_that_is_used_again_is_a_new_session(node):
    sessions = set()
    for _ in range(2):
        with node.sandbox("twice") as empty:
            start = empty.wait_event("session.start", session=lambda id: id not in sessions)
            sessions.add(start["session"])
    for session in sessions:
        events = node.wait_ended(session)
        assert events.values("type") == ["session.start", "session.cleanup", "session.end"]
        assert events[-1]["reason"] == "removed"


def test_cgroups_below_a_sandbox_are_part_of_it(sandbox, puppet):
    inner = sandbox.folder / "inner/most"
    inner.mkdir(parents=True)
    move(puppet.pid, inner)
    puppet.touch("below")
    move(puppet.pid, sandbox.folder)
    inner.rmdir()
    puppet.touch("above")
    events = whole_record(sandbox)
    assert len(events.of("file.write")) == 2
    kinds = ["session.start", "session.enter", "session.cleanup", "session.end"]
    assert events.of("session").values("type") == kinds


def test_sandboxes_that_vanish_at_once_are_whole(node, scratch):
    count = sized(200, guest=10)
    prefix = cgroups.folder_of(f"{node.cgroup}/brief")
    run(program("sandboxes"), "row", prefix, count, program("tangle"), scratch / "file")
    for index in range(count):
        events = node.wait_ended(f"brief{index}")
        check_whole(events)
        assert events.values("type")[1:-2] == [
            *("process.fork", "process.exec", "file.write", "process.exit")
        ]
        assert events.one("file.write")["path"] == f"{scratch}/file{index}"


def test_a_process_outside_leaves_no_trace(node, sandbox, network, unwatched, scratch):
    address = network.listener("127.0.0.77").getsockname()
    outsider = Puppet(subprocess.Popen, cwd=scratch)
    move(outsider.pid, cgroups.folder_of(unwatched))
    outsider.touch(sandbox.work / "outsiders-file")
    outsider.run(program("noop"), ["outsiders-argument"])
    outsider.send(outsider.dial(address), b"GET /outsiders-page HTTP/1.0\r\n\r\n")
    outsider.send(outsider.dial(address, socket.SOCK_DGRAM), b"x")
    outsider.finish()

    assert whole_record(sandbox).of(process__id=bool) == []
    assert not [row for row in node.json("ls", "--json") if "unwatched" in row["name"]]
    assert node.json("search", "--ip", "127.0.0.77", "--json", status=None) == []
    assert node.json("search", "--argv", "outsiders-argument", "--json", status=None) == []
    assert "outsiders" not in str(node.events("node")) + node.log()


def test_a_process_that_moves_in_and_out_is_followed(sandbox, unwatched):
    outside = cgroups.folder_of(unwatched)
    puppet = Puppet(subprocess.Popen, cwd=sandbox.work)
    move(puppet.pid, outside)
    puppet.touch("before")
    move(puppet.pid, sandbox.folder)
    puppet.touch("inside")
    move(puppet.pid, outside)
    sandbox.remove()
    sandbox.wait_event("session.leave")
    puppet.touch("after")
    puppet.run(program("noop"))
    puppet.finish()
    events = sandbox.end()

    check_frame(events)
    enter, leave = events.one("session.enter"), events.one("session.leave")
    assert enter["cgroup"] == leave["cgroup"] == unwatched
    assert enter["process"] == leave["process"]
    assert (enter["process"]["pid"], enter["process"]["exe"]) == (puppet.pid, str(puppet.exe))
    paths = events.of("file.write").values("path")
    assert [os.path.basename(path) for path in paths] == ["inside", "after"]
    assert events.one("process.exec")["process"]["parent_id"] == enter["process"]["id"]
    assert events.of("gap").values("cause") == ["left"], "the network hooks do not reach there"


def test_entering_in_the_middle_of_an_operation_is_no_gap(sandbox, scratch):
    """A runtime moves a container's first process while that is busy with its own files."""
    for index in range(20):
        folder = scratch / str(index)
        folder.mkdir()
        os.utime(folder, (0, 0))
        with subprocess.Popen([program("load"), "storm", folder, str(10**9)]) as busy:
            try:
                wait_for(lambda folder=folder: folder.stat().st_mtime, "the storm to begin")
                move(busy.pid, sandbox.folder)
            finally:
                busy.kill()
    events = sandbox.end()
    assert len(events.of("session.enter")) == 20
    assert not events.of("gap")


def test_a_process_keeps_its_first_session(node, sandbox, puppet):
    with node.sandbox() as other:
        move(puppet.pid, other.folder)
        puppet.touch("moved")
        puppet.finish()
        assert not other.end().of("file")
    events = sandbox.end()
    assert events.one("session.leave")["cgroup"] == other.cgroup
    assert events.one("file.write")["path"] == str(sandbox.work / "moved")


def test_a_busy_sandbox_is_adopted(idle_node):
    with idle_node.sandbox() as old:
        noop = program("noop")
        spawner = old.spawn("nice", program("load"), "spawn", noop, 10**9)
        idle = Puppet(old.spawn)
        idle_node.start(capture={"sensitive_paths": ["*.vault"]})
        (old.work / "team.vault").touch()
        idle.open("team.vault", os.O_RDONLY)
        old.wait_event("process.exec", filename=noop)
        events = whole_record(old)

    assert events[0]["adopted"]
    adopted = events.one("process.adopt", process__pid=spawner.pid)
    assert adopted["argv"] == [str(program("load")), "spawn", str(noop), str(10**9)]
    assert (adopted["cwd"], adopted["process"]["exe"]) == (str(old.work), str(program("load")))
    numbers = numbers_run(events, noop)
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert events.one("file.read", path=old.work / "team.vault")["process"]["exe"] == str(idle.exe)
