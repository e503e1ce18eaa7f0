"""auditd, with rules for the same operations, and for the benchmark's own uid alone."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from figures import Figure, NotMeasured, Plan, figure
from harness.commands import run
from harness.paths import CACHE
from harness.scratch import scratch_folder
from harness.waiting import wait_for
from slowdown import CONNECTIONS, SPAWNS, STORM_FILES
from stage import CONNECTS, SPAWN, STORM, Stage, cpu_time, untraced

UNPACKED = CACHE / "unpacked/sbin"
CALLS = (
    "execve,execveat,exit_group,unlink,unlinkat,rename,renameat,renameat2,connect,accept,accept4"
)
RULES = [["-S", CALLS], ["-S", "openat", "-F", "a2&3"]]
FILTER = ["always,exit", "-F", "arch=b64", "-F", "uid=nobody"]
SETTINGS = """log_format = RAW
flush = INCREMENTAL_ASYNC
freq = 50
max_log_file = 100000
max_log_file_action = IGNORE
space_left = 2
admin_space_left = 1
"""


class Auditd:
    def __init__(self, programs: Path, log: Path) -> None:
        self.programs = programs
        self.log = log
        self.pid = 0

    def control(self, *arguments: str) -> str:
        return str(run(self.programs / "auditctl", *arguments).stdout)

    def status(self) -> dict[str, str]:
        return dict(line.split()[:2] for line in self.control("-s").splitlines())

    def drain(self) -> None:
        size = -1
        while size != (size := self.log.stat().st_size):
            time.sleep(0.5)

    def events(self) -> int:
        return int(run("grep", "-c", "^type=SYSCALL", self.log, status=None).stdout)


@contextmanager
def auditing(programs: Path = UNPACKED, log_format: str = "RAW") -> Iterator[Auditd]:
    """Afterwards its rules are gone, and auditing is as it was found."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        peer = Auditd(programs, folder / "audit.log")
        found = peer.status()
        if found["pid"] != "0" or peer.control("-l").strip() != "No rules":
            raise NotMeasured("this machine already uses auditing")
        settings = SETTINGS.replace("RAW", log_format)
        (folder / "auditd.conf").write_text(
            f"{settings}log_file = {peer.log}\nplugin_dir = {folder}\n"
        )
        stack.callback(peer.control, "-e", found["enabled"], "-b", found["backlog_limit"])
        daemon = stack.enter_context(subprocess.Popen([programs / "auditd", "-n", "-c", folder]))
        stack.callback(daemon.terminate)
        peer.pid = daemon.pid
        wait_for(lambda: daemon.poll() is not None or peer.status()["pid"] != "0", "auditd")
        if daemon.poll() is not None:
            raise NotMeasured(f"auditd exited with status {daemon.returncode}")
        peer.control("-b", "8192")
        for rule in RULES:
            peer.control("-a", *FILTER, *rule)
            stack.callback(peer.control, "-d", *FILTER, *rule)
        yield peer
        if peer.status()["lost"] != found["lost"]:
            raise NotMeasured("auditd lost events")


def on_host(plan: Plan) -> Iterator[Figure]:
    """All untraced runs come first, since switching auditing off does not undo its cost."""
    loops = {
        "create, write, close, unlink on tmpfs": (STORM, plan.size(STORM_FILES // 10)),
        "TCP connect, accept, close on loopback": (CONNECTS, plan.size(CONNECTIONS)),
        "spawn `true`": (SPAWN, plan.size(SPAWNS)),
    }

    def times(stage: Stage, name: str) -> list[int]:
        return [stage.load(*loops[name]) for _ in plan.rounds(5)]

    with untraced() as stage:
        base = {name: statistics.median(times(stage, name)) for name in loops}
        figures = []
        for name, (verb, _) in loops.items():
            with auditing() as peer:
                figures.append(
                    figure(name, (each / base[name] for each in times(stage, name)), "×")
                )
                peer.drain()
                if verb is STORM:
                    figures += per_event(peer)
        with auditing(log_format="ENRICHED") as peer:
            stage.load(STORM, plan.size(STORM_FILES // 4))
            peer.drain()
            rates = [reading_rate(peer) for _ in plan.rounds(3)]
    yield from figures
    yield figure("`ausearch -i`, on an ENRICHED log", rates, " events/s")


def per_event(peer: Auditd) -> Iterator[Figure]:
    events = peer.events()
    yield figure("– CPU per event", [cpu_time(peer.pid) / events / 1000], " µs")
    yield figure("– disk per event", [peer.log.stat().st_size / events], " bytes")


def reading_rate(peer: Auditd) -> float:
    began = time.monotonic()
    run(peer.programs / "ausearch", "-i", "--input", peer.log, stdout=subprocess.DEVNULL)
    elapsed = time.monotonic() - began
    return peer.events() / elapsed
