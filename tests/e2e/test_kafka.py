"""Delivery to a real Apache Kafka broker, whatever it does, read back with kcat."""

import random
import signal
import time

import pytest

from harness import forge, specimen
from harness.commands import atrace
from harness.exporter import Exporter, by_session, id_of, stored
from harness.kafka import PASSWORD, USER, Broker, consume, make_certificate
from harness.standards import check_ocsf
from harness.waiting import wait_for

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as started:
        yield started


@pytest.fixture
def exporter(tmp_path):
    with Exporter(tmp_path) as made:
        yield made
        print(made.log())


def assert_topic_equals(broker, topic, files, form="json"):
    """Repeats aside, the same events, and in the same order within each session."""
    assert by_session(broker.read(topic)) == {file.stem: stored(file, form) for file in files}


def noise(size):
    """Text that does not compress to less than half."""
    return random.randbytes(size // 2).hex()


def grow(exporter, files, events):
    for file in files:
        exporter.forge(events, id=file.stem, resume=True)


def test_a_real_sandbox_reaches_the_topics(broker, idle_node):
    native, ocsf = broker.topic(), broker.topic()
    idle_node.start(export=[broker.sink(native, format="json"), broker.sink(ocsf)], metrics="off")
    with idle_node.sandbox() as sandbox:
        sandbox.sh("echo x > a; mv a b; ln -s b c; chmod 600 b; rm c; /bin/true")
        events = sandbox.end()
    session = events[0]["session"]

    def delivered(topic):
        documents = by_session(broker.read(topic)).get(session, [])
        return documents if len(documents) == len(events) else None

    assert wait_for(lambda: delivered(native), "the native events") == events
    for document in wait_for(lambda: delivered(ocsf), "the OCSF events"):
        check_ocsf(document)


def test_the_key_is_the_session_and_the_default_is_ocsf(broker, exporter):
    topic = broker.topic()
    files = forge.forge_many(exporter.dir, 12, specimen.sandbox_session())
    exporter.start(broker.sink(topic)).wait_delivered(*files)
    assert_topic_equals(broker, topic, files, "ocsf")
    assert exporter.log() == ""
    places = set(consume(broker.address, topic, "%k %p\n").splitlines())
    assert sorted(place.split()[0] for place in places) == sorted(file.stem for file in files)


def test_killing_the_exporter_at_random_moments_loses_nothing(broker, exporter):
    topic = broker.topic()
    files = forge.forge_many(exporter.dir, 3, [forge.start("s{copy}")])
    exporter.configure(broker.sink(topic, format="ecs"))
    for _ in range(12):
        exporter.start()
        grow(exporter, files, forge.storm(1000))
        time.sleep(random.uniform(0, 0.3))
        exporter.stop(signal.SIGKILL)
    exporter.start().wait_delivered(*files)
    assert_topic_equals(broker, topic, files, "ecs")


def test_an_outage_under_load_costs_no_memory_and_loses_nothing(broker, exporter):
    topic = broker.topic()
    files = forge.forge_many(exporter.dir, 3, [forge.start("s{copy}")])
    exporter.start(broker.sink(topic, format="json")).wait_delivered(*files)
    grow(exporter, files, forge.storm(20_000))
    broker.kill()
    try:
        exporter.wait_metric("up", 0)
        before, lag = exporter.proc_status()["VmRSS"], exporter.metric("lag_events")
        flood = exporter.forge(forge.session("flood", forge.storm(1_000_000)))
        wait_for(lambda: exporter.metric("lag_events") > lag + 1_000_000, "the lag to show")
        assert int(exporter.proc_status()["VmRSS"].split()[0]) < int(before.split()[0]) + 4096
        assert exporter.get("/healthz")[0] == 503
        flood.unlink()
        grow(exporter, files, [forge.storm(1000), forge.end()])
    finally:
        broker.start()
    exporter.wait_delivered(*files)
    exporter.wait_metric("lag_events", 0)
    assert_topic_equals(broker, topic, files)
    assert "working again" in exporter.log()


@pytest.mark.parametrize("limit_is", ["told", "lowered later", "kept secret"])
def test_a_small_message_limit_gives_stand_ins_in_order(broker, exporter, limit_is):
    topic = broker.topic(limit=None if limit_is == "lowered later" else 20_000)
    if limit_is == "kept secret":
        broker.admin("allow", topic, "write")
        broker.admin("allow", topic, "read")
    file = exporter.forge([forge.start("s")])
    exporter.start(broker.sink(topic, format="json")).wait_delivered(file)
    if limit_is == "lowered later":
        broker.admin("limit", topic, 20_000)
        wait_for(lambda: broker.refuses(topic, 30_000), "the new limit")
    runs = [specimen.execution(forge.process(1), "noop", noise(2000)) for _ in range(200)]
    runs[100] = specimen.execution(forge.process(1), "noop", noise(100_000))
    grow(exporter, [file], [*runs, forge.end()])
    exporter.wait_delivered(file)
    arrived, whole = by_session(broker.read(topic))[file.stem], stored(file)
    stand_in, large = arrived.pop(101), whole.pop(101)
    assert arrived == whole
    assert id_of(stand_in) == id_of(large) and stand_in["cut"] == {"argv": 100_006}
    assert len(stand_in["argv"][1]) > 4000 and large["argv"][1].startswith(stand_in["argv"][1])
    assert (exporter.metric("failures_total") == 0) == (limit_is == "told")


def test_a_missing_topic_is_reported_and_retried(broker, exporter):
    file = exporter.forge(forge.session("s"))
    exporter.start(broker.sink("later", format="json")).wait_log("topic later does not exist")
    broker.admin("create", "later", 1)
    exporter.wait_delivered(file)
    assert_topic_equals(broker, "later", [file])


def test_a_fatal_producer_error_is_reported_and_survived(broker, exporter):
    topic = broker.topic()
    file = exporter.forge([forge.start("s")])
    exporter.start(broker.sink(topic, format="json")).wait_delivered(file)
    broker.admin("allow", topic, "read")
    wait_for(lambda: broker.refuses(topic, 1), "writing to be denied")
    grow(exporter, [file], [forge.storm(5000), forge.end()])
    exporter.wait_log("fatal producer error")
    assert "authorization failed" in exporter.log()
    broker.admin("allow", topic, "write")
    exporter.wait_delivered(file)
    assert_topic_equals(broker, topic, [file])


def secured(broker, topic, listener, options, **settings):
    protocol = "sasl_ssl" if listener == "SASL" else "ssl"
    trust = {"security.protocol": protocol, "ssl.ca.location": broker.folder / "ca.crt"}
    place = {"brokers": broker.listener(listener), "format": "json"}
    return broker.sink(topic, options=trust | options, **place, **settings)


def test_tls_mutual_tls_and_sasl_work_with_files_that_only_root_can_read(broker, exporter):
    topics = [broker.topic(1) for _ in range(3)]
    identity = {
        "ssl.certificate.location": broker.folder / "client.crt",
        "ssl.key.location": broker.folder / "client.key",
    }
    login = {"sasl.mechanism": "PLAIN", "sasl.username": USER, "debug": "all"}
    file = exporter.forge(forge.session("s"))
    exporter.start(
        secured(broker, topics[0], "TLS", {}),
        secured(broker, topics[1], "MUTUAL", identity),
        secured(broker, topics[2], "SASL", login, password_env="KAFKA_PASSWORD"),
        env={"KAFKA_PASSWORD": PASSWORD},
    )
    for sink, topic in zip(["first", "second", "third"], topics, strict=True):
        exporter.wait_delivered(file, sink=sink)
        assert_topic_equals(broker, topic, [file])
    assert "librdkafka: " in exporter.log() and PASSWORD not in exporter.log()


def test_a_stranger_s_certificate_and_a_missing_one_are_reported(broker, exporter, tmp_path):
    make_certificate(tmp_path, "stranger")
    topic = broker.topic(1)
    exporter.forge(forge.session("s"))
    exporter.start(
        secured(broker, topic, "TLS", {"ssl.ca.location": tmp_path / "stranger.crt"}),
        secured(broker, topic, "MUTUAL", {}),
    )
    exporter.wait_log("certificate verify failed")
    exporter.wait_log("sink second: ")
    assert broker.read(topic) == []


def test_a_refused_login_is_reported_and_retried_and_no_password_leaks(broker, exporter, tmp_path):
    topic, secret = broker.topic(1), tmp_path / "password"
    secret.write_text("dummy-wrong-pw\n")
    file = exporter.forge(forge.session("s"))
    exporter.start(secured(broker, topic, "SASL", {"sasl.username": USER}, password_file=secret))
    exporter.wait_log("Invalid username or password")
    secret.write_text(f"\ufeff{PASSWORD}\r\n")
    exporter.wait_delivered(file)
    written = [exporter.log().encode(), exporter.get("/metrics")[1].encode()]
    written += [path.read_bytes() for path in exporter.dir.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in data or b"dummy-wrong-pw" in data for data in written)


def test_scram_works_or_says_that_librdkafka_is_too_old(broker, exporter):
    login = {"sasl.mechanism": "SCRAM-SHA-256", "sasl.username": USER, "sasl.password": PASSWORD}
    file = exporter.forge(forge.session("s"))
    exporter.start(secured(broker, broker.topic(1), "SASL", login))
    wait_for(lambda: exporter.metric("failures_total") or exporter.metric("events_total"), "a try")
    if exporter.metric("events_total"):
        exporter.wait_delivered(file)
    else:
        assert "too old for SCRAM" in exporter.get("/healthz")[1]
    assert PASSWORD not in exporter.log()


def test_pull_rebuilds_the_sessions_of_several_nodes(broker, tmp_path):
    topic, case = broker.topic(limit=20_000), tmp_path / "case"
    originals = []
    for host in ("node-a", "node-b"):
        with Exporter(tmp_path / host) as exporter:
            large = specimen.execution(forge.process(1), noise(400_000))
            files = [
                exporter.forge(specimen.sandbox_session(), host=host),
                exporter.forge(specimen.node_session(), host=host, of_node=True),
                exporter.forge(forge.session(host, [large, forge.storm(50_000)]), host=host),
            ]
            exporter.start(broker.sink(topic, format="journal")).wait_delivered(*files)
            originals += [(file, file.relative_to(exporter.dir)) for file in files]
    (tmp_path / "password").write_text(PASSWORD)
    pulled = atrace(
        *["pull", "--brokers", broker.listener("SASL"), "--topic", topic, "--dir", "case"],
        *["-X", "security.protocol=sasl_ssl", "-X", f"ssl.ca.location={broker.folder}/ca.crt"],
        *["-X", f"sasl.username={USER}", "--password-file", "password"],
        cwd=tmp_path,
    )
    assert pulled.stdout.startswith("6 sessions of 2 nodes")
    for file, place in originals:
        assert (case / place).read_bytes() == file.read_bytes()
    atrace("verify", "node-b", "--dir", case, "--key", tmp_path / "node-b/state/node.pub")
    atrace("verify", "node-a", "--dir", tmp_path / "node-a/state", "--against", case)
    missing = atrace("pull", "--brokers", broker.address, "--topic", "no", "--dir", case, status=1)
    assert "topic no does not exist" in missing.stderr
