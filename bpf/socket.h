/* What is remembered of a sandbox's socket, and flow records. Cgroup hooks always let traffic pass.
 */
#pragma once

#include "bpf/session.h"

enum {
    PASS = 1,
    DNS_PORT = 53,
    DNS_HEADER_SIZE = 12
};

struct flow {
    struct actor owner;
    __u64 id; /* 0 until the flow is open */
    __u64 opened;
    struct endpoints ends;
    __u32 flags;
    __u32 unused;
};

/* How far the copying of an outbound TCP connection has got. Pairs are sent, then received. */
struct stream {
    __u32 first[2], next[2]; /* sequence numbers */
    __u32 turn_end;          /* copying stops here until the other side has spoken */
    __u8 is_watched;
    __u8 speaker; /* 1 + the direction of this turn */
    __u8 dull_turns;
    __u8 subject;
};

/* A datagram socket. Its flows are in a map of their own. */
struct datagrams {
    __u64 serial;
    __u32 peer_count;
    __u32 aiming_thread; /* it is about to send to `aim`, which NAT may yet change */
    __u32 aim[4];
    __u16 aim_port;
    __u16 chose_port;
};

struct socket_state {
    struct flow flow;
    union {
        struct stream stream;
        struct datagrams datagrams;
    };
};

/* An accepted socket gets a copy of its listener's state, and so an owner. */
struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE);
    __type(key, int);
    __type(value, struct socket_state);
} sockets SEC(".maps");

static __always_inline struct socket_state *socket_state_of(void *socket)
{
    return bpf_sk_storage_get(&sockets, socket, NULL, 0);
}

/* Makes `member` the socket's owner. */
static __always_inline struct socket_state *socket_claim(void *socket, const struct member *member)
{
    struct socket_state *state = bpf_sk_storage_get(&sockets, socket, NULL, BPF_STORAGE_CREATE);

    if (state)
        state->flow.owner = member->actor;
    else
        emit_notice(&member->actor, NOTICE_NO_ROOM);
    return state;
}

static __always_inline __u64 new_flow_id(void)
{
    return __sync_fetch_and_add(&shared.control.next_flow, 1);
}

static __always_inline void address_set_v4(__u32 address[4], __u32 v4)
{
    address[0] = address[1] = 0;
    address[2] = bpf_htonl(0xffff);
    address[3] = v4;
}

/* A context's words must each be read on their own, at a constant offset. */
#define ADDRESS_COPY(to, from)     \
    do {                           \
        (to)[0] = ONCE((from)[0]); \
        (to)[1] = ONCE((from)[1]); \
        (to)[2] = ONCE((from)[2]); \
        (to)[3] = ONCE((from)[3]); \
    } while (0)

static __always_inline void read_peer(struct endpoints *ends, struct bpf_sock *socket)
{
    if (socket->family == AF_INET)
        address_set_v4(ends->remote, ONCE(socket->dst_ip4));
    else
        ADDRESS_COPY(ends->remote, socket->dst_ip6);
    ends->remote_port = bpf_ntohs(socket->dst_port);
}

static __always_inline void flow_describe(struct flow_record *record, const struct flow *flow)
{
    record->head.actor = flow->owner;
    record->flow = flow->id;
    record->ends = flow->ends;
    record->flags = flow->flags;
}

/* Gives the flow an id, and reports its beginning. */
__noinline int flow_open(struct flow *flow, __u32 kind)
{
    struct flow_record record = {.head.kind = kind};

    if (!flow)
        return 0;
    if (!flow->id)
        flow->id = new_flow_id();
    flow->opened = bpf_ktime_get_ns();
    flow_describe(&record, flow);
    return emit(&record.head, sizeof(record));
}

__noinline int flow_close(const struct flow *flow, __u64 sent, __u64 received, int error)
{
    struct flow_record record = {
        .head = {.kind = EVENT_NET_CLOSE, .error = error},
        .sent = sent,
        .received = received,
    };

    if (!flow)
        return 0;
    record.duration = bpf_ktime_get_ns() - flow->opened;
    flow_describe(&record, flow);
    return emit(&record.head, sizeof(record));
}

/* Bytes of the packet in hand. */
struct excerpt {
    __u32 start, length;
    __u32 offset; /* in the stream */
    __u32 flags;
};

/* Emits as much of the excerpt as fits in one record, and moves the excerpt past that. */
__noinline int flow_copy(struct __sk_buff *packet, const struct flow *flow, struct excerpt *excerpt)
{
    if (!flow || !excerpt)
        return 0;
    __u64 size = excerpt->length;

    PIN_DOWN(size);
    if (size > CHUNK)
        size = CHUNK;
    PIN_DOWN(size);
    /* Written so that even the 6.1 verifier knows that the size is not 0. */
    size = ((size - 1) & (CHUNK - 1)) + 1;
    struct draft *draft = draft_begin(&flow->owner, KIND_PACKET, sizeof(struct flow_record));

    if (draft) {
        struct flow_record *record = (void *)&draft->head;

        flow_describe(record, flow);
        record->flags |= excerpt->flags;
        record->offset = excerpt->offset;
        if (bpf_skb_load_bytes(packet, excerpt->start, record + 1, size) == 0)
            draft->length += size;
        draft_finish(draft);
    }
    excerpt->start += size;
    excerpt->offset += size;
    excerpt->length -= size;
    excerpt->flags &= ~PACKET_BEGINS_TURN;
    return 0;
}

/* A standard query with one question and no answers, on whatever port. */
static __always_inline bool looks_like_dns_query(const __u8 header[DNS_HEADER_SIZE])
{
    return (header[2] & 0xfe) == 0 && header[5] == 1 && header[11] <= 1 &&
           (header[4] | header[6] | header[7] | header[8] | header[9] | header[10]) == 0;
}
