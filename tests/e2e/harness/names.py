"""DNS messages, and a stub server for `.test` that notes every question it is asked."""

import socket
import socketserver
import struct

TYPES = {
    "A": 1,
    "NS": 2,
    "CNAME": 5,
    "SOA": 6,
    "PTR": 12,
    "MX": 15,
    "TXT": 16,
    "AAAA": 28,
    "SRV": 33,
}
TYPE_NAMES = {number: name for name, number in TYPES.items()}
HEADER_SIZE = 12
POINTER_TO_QUESTION = b"\xc0\x0c"
NXDOMAIN = 3
TTL = 300
ADDRESSES = {"A": "127.0.0.7", "AAAA": "::1"}


def encode_name(name):
    labels = name.encode().split(b".")
    return b"".join(bytes([len(label)]) + label for label in labels) + b"\0"


def query(name, qtype="A"):
    header = struct.pack("!6H", 0x1234, 0x0100, 1, 0, 0, 0)
    return header + encode_name(name) + struct.pack("!2H", TYPES[qtype], 1)


def record(rtype, data, owner=POINTER_TO_QUESTION, ttl=TTL):
    return owner + struct.pack("!2HIH", TYPES[rtype], 1, ttl, len(data)) + data


def address_record(ip, **options):
    if ":" in ip:
        return record("AAAA", socket.inet_pton(socket.AF_INET6, ip), **options)
    return record("A", socket.inet_aton(ip), **options)


def parse_question(message):
    """The name in lower case, the type, and the question's bytes."""
    labels, at = [], HEADER_SIZE
    while message[at]:
        labels.append(message[at + 1 : at + 1 + message[at]].decode())
        at += 1 + message[at]
    qtype = TYPE_NAMES[int.from_bytes(message[at + 1 : at + 3], "big")]
    return ".".join(labels).lower(), qtype, message[HEADER_SIZE : at + 5]


class NameServer:
    """Answers from `zone`, a dict of name to records; other `.test` names get ADDRESSES."""

    def __init__(self):
        self.zone = {}
        self.questions = []

    def answer(self, message, protocol):
        name, qtype, question = parse_question(message)
        self.questions.append((name, qtype, protocol))
        known = name.endswith(".test")
        usual = [address_record(ADDRESSES[qtype])] if known and qtype in ADDRESSES else []
        records = self.zone.get(name, usual)
        flags = 0x8180 if known else 0x8180 | NXDOMAIN
        header = message[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        return header + question + b"".join(records)


class DatagramQuestion(socketserver.BaseRequestHandler):
    def handle(self):
        message, server = self.request
        server.sendto(self.server.names.answer(message, "udp"), self.client_address)


class StreamQuestions(socketserver.StreamRequestHandler):
    def handle(self):
        while prefix := self.rfile.read(2):
            reply = self.server.names.answer(self.rfile.read(int.from_bytes(prefix, "big")), "tcp")
            self.wfile.write(len(reply).to_bytes(2, "big") + reply)
