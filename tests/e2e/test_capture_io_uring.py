"""Work submitted through io_uring, which makes no system call of its own."""

import pytest

from harness.lanes import SENSOR
from harness.paths import program
from harness.record import check_frame, file_event, file_events, whole_record

pytestmark = [pytest.mark.kernel, pytest.mark.parametrize("mode", ["inline", "async", "sqpoll"])]


@pytest.mark.sensor("vfs")
def test_file_work_is_credited_to_the_submitter(sandbox, mode):
    work = sandbox.work
    sandbox.run(program("uring"), "files", mode, work)
    events = whole_record(sandbox)
    assert file_events(events) == [
        file_event("write", work / "written", created=True),
        file_event("mkdir", work / "made"),
        file_event("rename", work / "renamed", work / "written"),
        file_event("link", work / "linked", work / "renamed"),
        file_event("delete", work / "renamed"),
    ]
    submitter = events.one("process.exec")["process"]
    assert events.of("file").values("process") == [submitter] * 5
    assert events.one("process.exit")["process"] == submitter


@pytest.mark.sensor("syscall")
def test_file_work_is_a_gap(node, sandbox, mode):
    sandbox.run(program("uring"), "files", mode, sandbox.work)
    events = sandbox.end()
    check_frame(events)
    assert set(events.of("gap").values("cause")) == {"io_uring"}
    node.atrace("verify", sandbox.name, status=4)


def test_a_connection_is_credited_to_the_submitter(sandbox, network, mode):
    port = network.listener().getsockname()[1]
    sandbox.run(program("uring"), "talk", mode, port)
    events = sandbox.end()
    # The syscall sensor cannot tell that the socket was not a Unix or a raw one, and says so.
    assert set(events.of("gap").values("cause")) <= ({"io_uring"} if SENSOR == "syscall" else set())
    connect, close = events.one("net.connect"), events.one("net.close")
    assert connect["process"] == close["process"] == events.one("process.exec")["process"]
    assert (connect["remote_port"], close["result"], close["bytes_sent"]) == (
        port,
        "established",
        5,
    )
