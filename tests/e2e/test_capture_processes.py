"""Forks, execs and exits, checked field by field against what the workload did."""

import base64
import hashlib
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness.paths import program
from harness.puppet import AT_EMPTY_PATH, CLONE_NEWPID, CLONE_NEWUSER, NOBODY, Puppet
from harness.record import details, seconds, whole_record

pytestmark = pytest.mark.kernel

ARGV_LIMIT = 512 * 1024


def sha256_of(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def argv_of_size(size):
    """Arguments that take up `size` bytes with their NULs; the kernel limits each to 128 KiB."""
    return ["a" * 99_999] * (size // 100_000) + ["z" * (size % 100_000 - 1)]


def test_every_field_of_fork_exec_and_exit(sandbox, puppet):
    began = time.time()
    (sandbox.work / "below").mkdir()
    with puppet.child():
        pid, forked = puppet.getpid(), time.monotonic_ns()
        puppet.chdir("below")
        environment = ["COLOUR=dummy-teal", "EMPTY=", "CODEX_THREAD_ID=thread-7"]
        puppet.become("execve", puppet.exe, ["another-name", "one", "two"], environment)
        lived_at_least = time.monotonic_ns() - forked
        puppet.begin("exit_group", 42)
    ended = time.time()
    events = whole_record(sandbox)

    fork, run, end = events.of("process", process__pid=pid)
    assert (fork["type"], run["type"], end["type"]) == (
        "process.fork",
        "process.exec",
        "process.exit",
    )
    assert fork["process"] == run["process"] == end["process"]
    assert run["process"] == {
        "id": run["process"]["id"],
        "parent_id": events.one("session.enter")["process"]["id"],
        "pid": pid,
        "ns_pid": pid,
        "uid": 0,
        "exe": str(puppet.exe),
    }
    assert details(run, "sha256", "euid", "deleted") == {
        "type": "process.exec",
        "argv": ["another-name", "one", "two"],
        "cwd": str(sandbox.work / "below"),
        "filename": str(puppet.exe),
        "memfd": False,
        "env_names": ["COLOUR", "EMPTY", "CODEX_THREAD_ID"],
        "env": {"CODEX_THREAD_ID": "thread-7"},
    }
    assert "dummy-teal" not in str(events)
    assert details(end, "duration_ns") == {"type": "process.exit", "exit_code": 42}
    assert lived_at_least <= end["duration_ns"] <= (ended - began) * 1e9
    assert began - 0.1 <= seconds(fork) <= seconds(run) <= seconds(end) <= ended + 0.1
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z", run["time"])


def test_a_signal_is_named(sandbox, puppet):
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV):
        with puppet.child():
            puppet.begin("kill", puppet.getpid(), number)
    exits = whole_record(sandbox).of("process.exit", process__pid=lambda pid: pid != puppet.pid)
    assert [details(end, "duration_ns") for end in exits] == [
        {"type": "process.exit", "signal": name} for name in ("SIGKILL", "SIGTERM", "SIGSEGV")
    ]


def test_arguments_are_kept_apart_and_exact(sandbox, puppet):
    noop = program("noop")
    plain = [["noop", "a", ""], ["noop", "a b"], ["noop", "a", "b"], ["", "", 'é\n"\\']]
    puppet.run(noop, ["noop", b"a\xff\xfe"])
    for argv in plain:
        puppet.run(noop, argv)
    odd, *later = whole_record(sandbox).of("process.exec", filename=noop)
    assert odd["argv"] == ["noop", "a\ufffd\ufffd"]
    assert odd["raw"] == {"argv.1": base64.b64encode(b"a\xff\xfe").decode()}
    assert [(run["argv"], run.get("raw")) for run in later] == [(argv, None) for argv in plain]


def test_arguments_are_whole_up_to_the_limit_then_cut(sandbox, puppet):
    noop = program("noop")
    whole = [["noop", "x" * 100_000], ["noop", *map(str, range(1, 70_001))]]
    whole += [argv_of_size(size) for size in (4095, 4096, 4097, ARGV_LIMIT - 1, ARGV_LIMIT)]
    too_long = {size: argv_of_size(size) for size in (ARGV_LIMIT + 1, 900_010)}
    for argv in whole + list(too_long.values()):
        puppet.run(noop, argv, ["AFTER=1"])
    runs = whole_record(sandbox).of("process.exec", filename=noop)

    assert runs.values("cut") == [None] * len(whole) + [{"argv": size} for size in too_long]
    assert runs.values("env_names") == [["AFTER"]] * len(runs)
    for run, argv in zip(runs, whole + list(too_long.values()), strict=True):
        kept, given = "\0".join(run["argv"]), "\0".join(argv)
        is_as_given = given.startswith(kept)  # named, so that a failure prints no megabytes
        assert is_as_given
        assert len(kept) >= min(len(given), ARGV_LIMIT - 1)


def test_a_script_names_its_interpreter(sandbox, puppet):
    script = sandbox.work / "job"
    script.write_text("#!/usr/bin/env sh\nexit 0\n")
    script.chmod(0o755)
    puppet.run("./job", ["job", "argument"], ["PATH=/usr/bin"])
    events = whole_record(sandbox)

    env = events.one("process.exec", filename="./job")
    assert env["argv"] == ["/usr/bin/env", "sh", "./job", "argument"]
    assert env["process"]["exe"] == "/usr/bin/env"
    shell = events.one("process.exec", filename="/usr/bin/sh")
    assert shell["argv"] == ["sh", "./job", "argument"]
    assert shell["process"] == env["process"] | {"exe": os.path.realpath("/usr/bin/sh")}


def test_a_setuid_program_keeps_the_real_uid(sandbox, puppet):
    puppet.enter_mount_namespace()
    puppet.mount("none", sandbox.work, "tmpfs", 0, None)
    shutil.copy(program("noop"), puppet.view_of(sandbox.work / "setuid"))
    puppet.chown(sandbox.work / "setuid", 1, 1)
    puppet.chmod(sandbox.work / "setuid", 0o4755)
    puppet.setuid(NOBODY)
    puppet.run(sandbox.work / "setuid")
    run = whole_record(sandbox).one("process.exec", filename=sandbox.work / "setuid")
    assert (run["process"]["uid"], run["euid"]) == (NOBODY, 1)


def test_the_hash_is_that_of_the_file_that_ran(sandbox, puppet):
    tool, hashes = sandbox.work / "tool", []
    for tail in (b"first", b"other"):
        tool.write_bytes(program("noop").read_bytes() + tail)
        tool.chmod(0o755)
        hashes.append(sha256_of(tool))
        assert hash_when_run(sandbox, puppet, tool) == hashes[-1]
    assert set(whole_record(sandbox).of("process.exec", filename=tool).values("sha256")) <= {
        *hashes,
        None,
    }


def hash_when_run(sandbox, puppet, path):
    """An exec waits only briefly for its hash, so on a busy machine it can take a second run."""
    for _ in range(10):
        label = str(time.monotonic_ns())
        puppet.run(path, [label])
        if found := sandbox.wait_event("process.exec", argv=[label])["sha256"]:
            return found
    return None


def test_programs_without_a_name(sandbox, puppet):
    image = puppet.exe.read_bytes()
    with puppet.child():
        memory = puppet.memfd_create("hidden", 0)
        puppet.write(memory, image, len(image))
        puppet.become("execveat", memory, "", ["from-memory"], [], AT_EMPTY_PATH)
        from_memory = sandbox.wait_event("process.exec", argv=["from-memory"])
        puppet.begin("exit_group", 0)
    shutil.copy(puppet.exe, sandbox.work / "gone")
    gone = puppet.open("gone", os.O_RDONLY)
    puppet.unlink("gone")
    puppet.become("execveat", gone, "", ["deleted"], [], AT_EMPTY_PATH)
    deleted = sandbox.wait_event("process.exec", argv=["deleted"])

    assert from_memory["memfd"]
    assert "memfd:hidden" in from_memory["process"]["exe"]
    assert (deleted["memfd"], deleted["deleted"]) == (False, True)
    assert deleted["process"]["exe"] == str(sandbox.work / "gone")
    assert {from_memory["sha256"], deleted["sha256"]} <= {sha256_of(puppet.exe), None}


def test_a_refused_exec_is_an_event_and_a_missing_program_is_not(sandbox, puppet):
    (sandbox.work / "data").write_text("not a program")
    assert puppet.fails("execve", "./missing", ["missing"], []) == "ENOENT"
    assert puppet.fails("execve", "./data", ["data", "argument"], []) == "EACCES"
    _, refused = whole_record(sandbox).of("process.exec")
    assert (refused["error"], refused["filename"]) == ("EACCES", "./data")
    assert (refused["argv"], refused["cwd"]) == (["data", "argument"], str(sandbox.work))
    assert refused["process"]["exe"] == str(puppet.exe)


def test_pid_and_uid_are_the_hosts_inside_namespaces(sandbox):
    puppet = Puppet(sandbox.spawn)
    puppet.unshare(CLONE_NEWUSER | CLONE_NEWPID)
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{puppet.pid}/{name}").write_text("0 100000 1000")
    puppet.setgid(5)
    puppet.setuid(5)
    with puppet.child():
        host_pid = bytearray(16)
        length = puppet.readlink("/proc/self", host_pid, len(host_pid))
        puppet.touch("inside")
        puppet.begin("exit_group", 0)
    process = whole_record(sandbox).one("file.write")["process"]
    assert (process["pid"], process["ns_pid"]) == (int(host_pid[:length]), 1)
    assert process["uid"] == 100005
