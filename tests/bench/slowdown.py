"""How much slower a workload is while it is recorded."""

import os
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from figures import Figure, NotMeasured, Plan, figure
from harness.commands import run
from harness.paths import ROOT, program
from harness.puppet import Puppet
from stage import CONNECTS, SPAWN, STORM, Stage, traced, untraced

Setting = Callable[[], AbstractContextManager[Stage]]
Workload = Callable[[Stage], float]

STORM_FILES = 200_000
CONNECTIONS = 20_000
SPAWNS = 2000


def pairs(
    rounds: range, workload: Workload, base: Setting = untraced, other: Setting = traced
) -> list[tuple[float, float]]:
    """The workload's time in each setting, back to back; which goes first alternates."""
    results = []
    for number in rounds:
        times = {}
        for setting in (other, base) if number % 2 else (base, other):
            with setting() as stage:
                times[setting] = workload(stage)
        results.append((times[base], times[other]))
    return results


def ratios(results: list[tuple[float, float]]) -> list[float]:
    return [other / base for base, other in results]


def loop(
    plan: Plan, name: str, verb: list[str], count: int, target: float | None
) -> Iterator[Figure]:
    count = plan.size(count)
    results = pairs(plan.rounds(), lambda stage: stage.load(verb, count))
    yield figure(name, ratios(results), "×", at_most=target)
    yield figure("– one of them, untraced", (base / count / 1000 for base, _ in results), " µs")


def storm(plan: Plan) -> Iterator[Figure]:
    return loop(plan, "create, write, close, unlink on tmpfs", STORM, STORM_FILES, 1.25)


def connects(plan: Plan) -> Iterator[Figure]:
    return loop(plan, "TCP connect, accept, close on loopback", CONNECTS, CONNECTIONS, 1.15)


def spawn(plan: Plan) -> Iterator[Figure]:
    return loop(plan, "spawn `true`", SPAWN, SPAWNS, None)


def bulk(plan: Plan) -> Iterator[Figure]:
    size = plan.size(4 * 10**9)
    results = pairs(plan.rounds(), lambda stage: stage.load(["bulk"], size))
    shares = (1 / ratio for ratio in ratios(results))
    yield figure("throughput of bulk TCP on loopback", shares, "×", at_least=0.95)
    yield figure("– untraced", (size / base for base, _ in results), " GB/s")


def build(plan: Plan) -> Iterator[Figure]:
    def make(stage: Stage) -> float:
        output, began = stage.sandbox.work / "build", time.monotonic()
        goal = output / "objects/collector/event/json.o" if plan.quick else "all"
        options = [f"-j{os.cpu_count()}", "SETUP=no", f"BUILD={output}"]
        stage.sandbox.run("make", "-C", ROOT, *options, goal, timeout=None)
        return time.monotonic() - began

    results = pairs(plan.rounds(3), make)
    yield figure("building atrace", ratios(results), "×", at_most=1.02)
    yield figure("– untraced", (base for base, _ in results), " s")


@contextmanager
def empty_program() -> Iterator[Stage]:
    """`return 0` on the tracepoint that the syscall sensor uses, and no atrace."""
    load, attach, raw_tracepoint = 5, 17, 17
    loader = Puppet(subprocess.Popen)
    code = bytes.fromhex("b700000000000000 9500000000000000")
    *texts, hook = loader.keep(code, "GPL", "sys_exit")
    try:
        loaded = loader.bpf(load, struct.pack("2I2Q", raw_tracepoint, 2, *texts), 24)
        loader.bpf(attach, struct.pack("QI", hook, loaded), 12)
        with untraced() as stage:
            yield stage
    finally:
        loader.finish()


def outside(plan: Plan) -> Iterator[Figure]:
    count = plan.size(2_000_000)

    def call(_: Stage) -> float:
        return int(run(program("load"), "calls", count).stdout) / count

    results = pairs(plan.rounds(), call, base=empty_program)
    name = "`getppid` outside any sandbox, against an empty program on the hook"
    yield figure(name, ratios(results), "×", at_most=1.1)
    yield figure("– with the empty program", (base for base, _ in results), " ns")
    with untraced() as stage:
        yield figure("– with no program", (call(stage) for _ in plan.rounds()), " ns")


def rules(plan: Plan) -> Iterator[Figure]:
    count = len(list(plan.sigma.rglob("*.yml")))
    if not count:
        raise NotMeasured("give SIGMA=FOLDER of rules")
    results = pairs(
        plan.rounds(31),  # the target is far smaller than one pair's noise
        lambda stage: stage.load(SPAWN, plan.size(SPAWNS)),
        base=traced,
        other=lambda: traced(rules=[plan.sigma]),
    )
    name = f"spawn with {count} Sigma rules, against the built-in ones alone"
    yield figure(name, ratios(results), "×", at_most=1.02)
