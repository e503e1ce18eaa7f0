"""TLS server names, plain HTTP, and destinations behind a proxy."""

import pytest

from harness.commands import run
from harness.network import client_hello
from harness.record import details, whole_record

pytestmark = pytest.mark.kernel


@pytest.fixture
def certificate(scratch):
    path = scratch / "server.pem"
    key = ["-newkey", "ed25519", "-nodes", "-keyout", path]
    run("openssl", "req", "-x509", *key, "-out", path, "-subj", "/CN=secure.test")
    return path


def test_requests_and_responses_on_one_connection(sandbox, network, puppet):
    port = network.web_server()
    client = puppet.dial(("127.0.0.1", port))
    requests = [("GET", "/index.html", 200), ("POST", "/status/404", 404), ("GET", "/last", 200)]
    for method, path, _ in requests:
        head = f"{method} {path} HTTP/1.1\r\nHost: site.test:{port}\r\nContent-Length: 3\r\n\r\n"
        puppet.send_in_segments(client, head[:2], head[2:30], head[30:], "abc")
        while not puppet.receive(client).endswith(b"ok"):
            pass
    events = whole_record(sandbox)

    flow = events.one("net.connect")["flow"]
    common = {"flow": flow, "host": "site.test", "remote_ip": "127.0.0.1", "remote_port": port}
    assert [details(event) for event in events.of("http", process__pid=puppet.pid)] == [
        common | fields
        for method, path, status in requests
        for fields in (
            {"type": "http.request", "method": method, "url": f"http://site.test:{port}{path}"},
            {"type": "http.response", "status": status},
        )
    ]
    close = events.one("net.close")
    assert (close["host"], close["host_source"]) == ("site.test", "http")


def test_server_names_of_whole_and_split_hellos(sandbox, network, puppet):
    address = network.listener("::1").getsockname()
    large = client_hello("large.test", padding=9000)
    split = client_hello("split.test")
    middle = split.index(b"split.test") + 3
    hellos = {
        "whole.test": [client_hello("whole.test")],
        "split.test": [split[:1], split[1:middle], split[middle:]],
        "large.test": [large[start : start + 1400] for start in range(0, len(large), 1400)],
        None: [client_hello(None)],
    }
    for segments in hellos.values():
        puppet.send_in_segments(puppet.dial(address), *segments)
    events = whole_record(sandbox)

    assert [details(hello) for hello in events.of("tls.hello", process__pid=puppet.pid)] == [
        {
            "type": "tls.hello",
            "flow": flow,
            "host": host,
            "remote_ip": "::1",
            "remote_port": address[1],
        }
        for flow, host in zip(events.of("net.connect").values("flow"), hellos, strict=True)
    ]
    assert events.one("net.close", host="split.test")["host_source"] == "tls"


def test_https_directly_and_through_a_proxy(sandbox, network, certificate):
    secure, proxy = network.web_server(certificate=certificate), network.web_server()
    url = f"https://secure.test:{secure}/unseen-path"
    fetch = ["--fail", "--cacert", certificate, url]
    directly = ["--resolve", f"secure.test:{secure}:127.0.0.1", *fetch]
    by_proxy = ["--proxy", f"127.0.0.1:{proxy}", *fetch]
    assert sandbox.run("curl", "-q", *directly, "--next", *by_proxy).stdout == "okok"
    events = whole_record(sandbox)

    assert events.of("tls.hello", host="secure.test").values("remote_port") == [secure, proxy]
    request = events.one("http.request")
    assert (request["method"], request["url"]) == ("CONNECT", f"secure.test:{secure}")
    assert events.one("http.response")["status"] == 200
    tunnel = events.one("net.close", flow=request["flow"])
    assert (tunnel["host"], tunnel["remote_port"]) == ("secure.test", proxy)
    assert tunnel["host_source"] in ("proxy", "tls")


def test_other_protocols_leave_no_payload_in_the_record(sandbox, network, puppet):
    listener = network.listener()
    puppet.send(puppet.dial(listener.getsockname()), b"SSH-2.0-dummy-payload\r\n")
    events = whole_record(sandbox)
    assert not events.of("http") + events.of("tls") + events.of("dns")
    assert "dummy-payload" not in str(events)
