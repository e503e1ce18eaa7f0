"""OCSF to a real Kafka broker, which shares this machine's cores."""

import itertools
import json
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from subprocess import PIPE, Popen

from figures import Figure, Plan, figure
from harness.commands import run
from harness.kafka import Broker
from harness.scratch import scratch_folder
from harness.waiting import wait_for
from slowdown import STORM_FILES
from stage import STORM, Stage, traced

STEADY_EVENTS_A_SECOND = 1000


def exporting(broker: Broker, topic: str) -> AbstractContextManager[Stage]:
    sink = broker.sink(topic, format="ocsf", filter={"types": ["file.write", "file.delete"]})
    return traced(own_network=False, export=[sink], metrics=False)


def delivered(broker: Broker, topic: str) -> int:
    return int(run("kcat", "-Q", "-b", broker.address, "-t", f"{topic}:0:-1").stdout.split()[-1])


def warm_up(stage: Stage, broker: Broker, topic: str) -> int:
    """Waits until the exporter is connected, and returns how many messages that left."""
    stage.load(STORM, 1)
    wait_for(lambda: delivered(broker, topic) == 2, "the first messages")
    return 2


def storm(broker: Broker, files: int) -> tuple[float, float, float]:
    """Events a second made, and delivered; and the seconds from the storm's end to the last."""
    topic = broker.topic(partitions=1)
    with exporting(broker, topic) as stage:
        total = warm_up(stage, broker, topic) + 2 * files
        lasted = stage.load(STORM, files) / 1e9
        ended = time.monotonic()
        wait_for(lambda: delivered(broker, topic) >= total, "the storm to be delivered")
        behind = time.monotonic() - ended
    return 2 * files / lasted, 2 * files / (lasted + behind), behind


def delay_at_a_steady_rate(broker: Broker, events: int) -> float:
    """The 99th percentile, in seconds, from an event to its arrival at a consumer."""
    topic = broker.topic(partitions=1)
    consumer = ["kcat", "-C", "-qu", "-b", broker.address, "-t", topic, "-o", "beginning"]
    with exporting(broker, topic) as stage, ThreadPoolExecutor() as pool:
        earlier = warm_up(stage, broker, topic)
        with Popen([*consumer, "-c", str(earlier + events)], stdout=PIPE) as kcat:
            lines = kcat.stdout or ()
            list(itertools.islice(lines, earlier))
            arrivals = pool.submit(lambda: [(time.time(), line) for line in lines])
            try:
                stage.load(["paced", "."], events // 2, STEADY_EVENTS_A_SECOND // 2)
                delays = [at - json.loads(line)["time"] / 1000 for at, line in arrivals.result(60)]
            finally:
                kcat.kill()
    return float(statistics.quantiles(delays, n=100)[98])


def kafka(plan: Plan) -> Iterator[Figure]:
    with scratch_folder() as folder, Broker(folder) as broker:
        storms = [storm(broker, plan.size(STORM_FILES)) for _ in plan.rounds(3)]
        delays = [delay_at_a_steady_rate(broker, plan.size(5000)) for _ in plan.rounds(3)]
    made, shipped, behind = zip(*storms, strict=True)
    yield figure("OCSF to the broker: the storm makes", made, " events/s")
    yield figure("– delivered, from its first event to the last", shipped, " events/s")
    yield figure("– the last arrives, after the storm's end", behind, " s", at_most=1)
    yield figure("delay at 1,000 events/s, 99th percentile", delays, " s", at_most=1)
