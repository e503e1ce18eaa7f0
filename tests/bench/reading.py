"""The reading commands, on constructed sessions."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

from figures import Figure, Plan, figure
from harness.commands import run
from harness.forge import forge, forge_many, process, session, storm
from harness.paths import ATRACE
from harness.scratch import scratch_folder

AUSEARCH_EVENTS_A_SECOND = 45_000
EVENTS_A_SESSION = 1000  # about what a short agent job leaves


def time_command(*arguments: Any) -> tuple[float, float]:
    """Seconds, and MiB at the peak."""
    began = time.monotonic()
    result = run("time", "--format", "%M", ATRACE, *arguments, stdout=DEVNULL)
    return time.monotonic() - began, int(result.stderr.split()[-1]) / 1024


def readers(plan: Plan) -> Iterator[Figure]:
    for count, rounds in ((plan.size(10**6), plan.rounds(5)), (plan.size(10**7), plan.rounds(3))):
        with scratch_folder() as folder:
            path = forge(folder, session("storm", storm(count)))
            for command in ("timeline", "timeline --raw", "summary", "events", "verify"):
                runs = [time_command(*command.split(), path, "--dir", folder) for _ in rounds]
                yield figure(
                    f"`{command}` of {count:,} events",
                    (count / seconds for seconds, _ in runs),
                    " events/s",
                    at_least=None if command == "verify" else 20 * AUSEARCH_EVENTS_A_SECOND,
                )
                yield figure("– peak memory", (peak for _, peak in runs), " MiB")


def forge_jobs(folder: Path, count: int) -> None:
    question = {"type": "dns.query", "process": process(1), "name": "host{copy}.test", "qtype": "A"}
    forge_many(folder, count, session("job{copy}", [question, storm(EVENTS_A_SESSION)]))


def catalog(plan: Plan) -> Iterator[Figure]:
    count = plan.size(20_000)
    commands = {"ls": ["ls"], "search --domain": ["search", "--domain", "host7.test"]}
    with scratch_folder() as folder:
        forge_jobs(folder, count)
        scans = [
            time_command(*commands["search --domain"], "--dir", folder)[0] for _ in plan.rounds(3)
        ]
        yield figure(f"reading {count:,} sessions of {EVENTS_A_SESSION:,} events", scans, " s")
        scan = statistics.median(scans)
        time_command("ls", "--reindex", "--dir", folder)
        for name, command in commands.items():
            times = [time_command(*command, "--dir", folder)[0] for _ in plan.rounds(5)]
            yield figure(f"`{name}` through the catalog", (each * 1000 for each in times), " ms")
            yield figure("– faster by", (scan / each for each in times), "×", at_least=100)
