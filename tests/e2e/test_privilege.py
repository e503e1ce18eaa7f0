"""Who may read the record, who may use the control socket, and what the collector may do."""

import os
import shutil
import stat

import pytest

from harness.commands import run
from harness.footprint import process_status
from harness.paths import ATRACE, ATRACED, program
from harness.puppet import NOBODY
from harness.record import whole_record

UNNEEDED_CAPABILITIES = {"NET_RAW": 13, "SYS_MODULE": 16, "SYS_RAWIO": 17, "SYS_BOOT": 22}
UNNEEDED_CAPABILITIES |= {"SYS_TIME": 25, "MKNOD": 27, "AUDIT_CONTROL": 30, "SETFCAP": 31}


@pytest.fixture
def as_nobody(scratch):
    """Runs a copy of the program, since the checkout may be closed to other users."""

    def run_copy(original, *arguments, group=NOBODY, **options):
        copy = shutil.copy(original, scratch)
        return run(copy, *arguments, user=NOBODY, group=group, extra_groups=[], **options)

    return run_copy


def test_the_state_folder_is_closed_to_others(node, sandbox, as_nobody):
    whole_record(sandbox)
    assert stat.S_IMODE(node.dir.stat().st_mode) & 0o777 == 0o750
    assert stat.S_IMODE(os.stat(sandbox.row()["file"]).st_mode) == 0o640
    assert stat.S_IMODE((node.dir / "node.key").stat().st_mode) == 0o600
    refusal = as_nobody(ATRACE, "events", sandbox.name, "--dir", node.dir, status=1)
    assert "Permission denied" in refusal.stderr


def test_a_group_may_read_but_not_sign_or_control(idle_node, as_nobody):
    node = idle_node.start(group="nogroup")
    with node.sandbox() as sandbox:
        sandbox.run(program("noop"))
        sandbox.wait_event("process.exit")
        for command in (["status"], ["ls"], ["timeline", sandbox.name]):
            assert as_nobody(ATRACE, *command, "--dir", node.dir).stdout
        as_nobody(ATRACE, "verify", sandbox.name, "--dir", node.dir, status=5)
        for command in ("freeze", "kill", "hold", "purge"):
            refusal = as_nobody(ATRACE, command, sandbox.name, "--dir", node.dir, status=1)
            assert "root" in refusal.stderr
        as_nobody("/usr/bin/cat", node.dir / "node.key", status=1)
        as_nobody(ATRACE, "ls", "--dir", node.dir, group=1, status=1)
        assert not whole_record(sandbox).of("control.action")


@pytest.mark.kernel
def test_root_inside_a_sandbox_cannot_use_the_control_socket(node, sandbox):
    with node.sandbox() as other:
        commands = [["freeze", other.name], ["kill", other.name], ["thaw", sandbox.name]]
        for command in commands:
            refusal = sandbox.run(ATRACE, *command, "--dir", node.dir, status=1)
            assert "inside a sandbox" in refusal.stderr
        refusal = sandbox.run(ATRACE, "run", "--dir", node.dir, "--", "true", status=125)
        assert "inside a sandbox" in refusal.stderr
        assert not whole_record(other).of("control.action")


def test_leaving_the_cgroup_does_not_open_the_control_socket(node, sandbox):
    script = 'echo 0 > "$1/cgroup.procs"; exec "$2" hold "$3" --dir "$4"'
    arguments = [sandbox.folder.parent, ATRACE, sandbox.name, node.dir]
    assert "inside a sandbox" in sandbox.sh(script, *arguments, status=1).stderr


def test_the_collector_drops_what_it_does_not_need(node):
    status = process_status(node.pid)
    for kind in ("CapEff", "CapPrm"):
        held = int(status[kind], 16)
        assert [name for name, bit in UNNEEDED_CAPABILITIES.items() if held >> bit & 1] == []


def test_without_root_the_cause_and_remedy_are_named(scratch, as_nobody):
    (scratch / "state").mkdir()
    os.chown(scratch / "state", NOBODY, NOBODY)
    for original, arguments, status in ((ATRACED, [], 1), (ATRACE, ["run", "--", "true"], 125)):
        refusal = as_nobody(
            original, *arguments, env={"ATRACE_DIR": f"{scratch}/state"}, status=status
        )
        assert "root" in refusal.stderr
        assert "sudo" in refusal.stderr
