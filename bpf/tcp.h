/* TCP: connects, listens, accepts and closes; and the first bytes of each turn of a conversation.
 */
#pragma once

#include "bpf/socket.h"

enum subject {
    SUBJECT_NONE,
    SUBJECT_HTTP,
    SUBJECT_TLS
};

/* After so many sent turns in a row that are neither HTTP nor TLS, nothing more is copied. */
enum {
    DULL_TURN_LIMIT = 4
};

static __always_inline void tcp_open(struct bpf_sock_ops *context, struct bpf_sock *socket,
                                     struct socket_state *state, __u32 kind)
{
    struct flow *flow = &state->flow;

    if (socket->family == AF_INET)
        address_set_v4(flow->ends.local, ONCE(socket->src_ip4));
    else
        ADDRESS_COPY(flow->ends.local, socket->src_ip6);
    read_peer(&flow->ends, socket);
    flow->ends.local_port = socket->src_port;
    flow->ends.protocol = IPPROTO_TCP;
    flow->flags = kind == EVENT_NET_ACCEPT ? FLOW_INBOUND | FLOW_ESTABLISHED : 0;
    flow->id = 0;
    state->stream = (struct stream){0};
    flow_open(flow, kind);
    if (kind == EVENT_NET_LISTEN)
        flow->id = 0;
    else
        bpf_sock_ops_cb_flags_set(context,
                                  (int)context->bpf_sock_ops_cb_flags | BPF_SOCK_OPS_STATE_CB_FLAG);
}

/* The kernel counts sequence numbers, of which a SYN and a FIN each take one. */
static __always_inline void tcp_close(struct flow *flow, struct tcp_sock *tcp, __u32 last_state)
{
    struct sock *socket = &tcp->inet_conn.icsk_inet.sk;
    bool closed_first = last_state == TCP_FIN_WAIT1 || last_state == TCP_FIN_WAIT2 ||
                        last_state == TCP_CLOSING || last_state == TCP_LAST_ACK;
    bool sent_fin = closed_first && tcp->snd_nxt == tcp->write_seq;
    __u64 got_fin =
        socket->__sk_common.skc_flags >> bpf_core_enum_value(enum sock_flags, SOCK_DONE) & 1;
    __u64 sent =
        tcp->bytes_acked + (tcp->snd_nxt - tcp->snd_una) - sent_fin - !(flow->flags & FLOW_INBOUND);

    if (flow->flags & FLOW_ESTABLISHED)
        flow_close(flow, sent, tcp->bytes_received - got_fin, 0);
    else
        flow_close(flow, 0, 0, socket->sk_err);
    flow->id = 0;
}

static __always_inline void tcp_establish(struct bpf_sock_ops *context, struct socket_state *state)
{
    struct stream *stream = &state->stream;

    state->flow.flags |= FLOW_ESTABLISHED;
    if (state->flow.ends.remote_port == DNS_PORT)
        state->flow.flags |= FLOW_DNS;
    stream->first[0] = stream->next[0] = context->snd_nxt;
    stream->first[1] = stream->next[1] = context->rcv_nxt;
    stream->is_watched = true;
}

struct listener_key {
    __u64 cgroup, port;
};

/* The owners of listeners that are older than the capture, and so have no state to hand down. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, struct listener_key);
    __type(value, struct member);
} adopted_listeners SEC(".maps");

static __always_inline struct listener_key listener_key_of(struct sock *socket)
{
    return (struct listener_key){(__u64)BPF_CORE_READ(socket, sk_cgrp_data.cgroup),
                                 BPF_CORE_READ(socket, __sk_common.skc_num)};
}

SEC("iter/task_file")
int adopt_listeners(struct bpf_iter__task_file *context)
{
    struct task_struct *task = context->task;
    struct file *file = context->file;
    struct member *member = task && file ? member_of(task->tgid) : NULL;
    struct socket *holder = member ? bpf_sock_from_file(file) : NULL;
    struct sock *socket = holder ? holder->sk : NULL;

    if (socket && socket->sk_protocol == IPPROTO_TCP &&
        socket->__sk_common.skc_state == TCP_LISTEN) {
        struct listener_key key = listener_key_of(socket);

        bpf_map_update_elem(&adopted_listeners, &key, member, BPF_NOEXIST);
    }
    return 0;
}

static __always_inline struct socket_state *claim_for_adopted_listener(struct bpf_sock *socket)
{
    struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);

    if (!tcp)
        return NULL;
    struct listener_key key = listener_key_of((void *)tcp);
    struct member *owner = bpf_map_lookup_elem(&adopted_listeners, &key);

    return owner ? socket_claim(socket, owner) : NULL;
}

SEC("sockops")
int on_tcp_state(struct bpf_sock_ops *context)
{
    __u32 operation = context->op;
    bool begins =
        operation == BPF_SOCK_OPS_TCP_CONNECT_CB || operation == BPF_SOCK_OPS_TCP_LISTEN_CB;
    bool closes = operation == BPF_SOCK_OPS_STATE_CB && context->args[1] == TCP_CLOSE;

    if (!begins && !closes && operation != BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB &&
        operation != BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB)
        return PASS;
    struct bpf_sock *socket = context->sk;
    struct member *member = begins ? current_member() : NULL;

    if (!socket || (begins && !member))
        return PASS;
    struct socket_state *state = member ? socket_claim(socket, member) : socket_state_of(socket);

    if (!state && operation == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB)
        state = claim_for_adopted_listener(socket);
    if (!state)
        return PASS;
    if (closes) {
        struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);

        if (tcp && state->flow.id)
            tcp_close(&state->flow, tcp, context->args[0]);
    } else if (operation == BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB) {
        tcp_establish(context, state);
    } else {
        tcp_open(context, socket, state,
                 !begins                                   ? EVENT_NET_ACCEPT
                 : operation == BPF_SOCK_OPS_TCP_LISTEN_CB ? EVENT_NET_LISTEN
                                                           : EVENT_NET_CONNECT);
    }
    return PASS;
}

#define LETTERS(a, b, c) ((a) << 16 | (b) << 8 | (c))

static __always_inline enum subject subject_of(const __u8 *first)
{
    if (first[0] == 22 && first[1] == 3)
        return SUBJECT_TLS;
    switch (LETTERS(first[0], first[1], first[2])) {
    case LETTERS('G', 'E', 'T'):
    case LETTERS('P', 'O', 'S'):
    case LETTERS('P', 'U', 'T'):
    case LETTERS('H', 'E', 'A'):
    case LETTERS('D', 'E', 'L'):
    case LETTERS('O', 'P', 'T'):
    case LETTERS('P', 'A', 'T'):
    case LETTERS('C', 'O', 'N'):
    case LETTERS('T', 'R', 'A'):
    case LETTERS('P', 'R', 'O'):
    case LETTERS('M', 'K', 'C'):
    case LETTERS('Q', 'U', 'E'):
        return SUBJECT_HTTP;
    default:
        return SUBJECT_NONE;
    }
}

/* The sandbox begins to speak. Returns how many bytes of this turn are worth copying. */
__noinline int tcp_judge_turn(struct __sk_buff *packet, struct socket_state *state,
                              const struct excerpt *payload)
{
    __u8 first[2 + DNS_HEADER_SIZE] = {0};

    if (!state || !payload)
        return 0;
    struct stream *stream = &state->stream;

    if (bpf_skb_load_bytes(packet, payload->start, first, sizeof(first)) < 0)
        bpf_skb_load_bytes(packet, payload->start, first, 3);
    enum subject subject = subject_of(first);

    if (payload->offset == 0 && !subject && looks_like_dns_query(first + 2))
        state->flow.flags |= FLOW_DNS;
    if (payload->length < 3) /* too short to tell, so the collector must judge */
        subject = SUBJECT_HTTP;
    if (subject)
        stream->subject = subject;
    stream->dull_turns = subject ? 0 : stream->dull_turns + 1;
    if (stream->dull_turns > DULL_TURN_LIMIT && !(state->flow.flags & FLOW_DNS))
        stream->is_watched = false;
    return subject ? SENT_TURN_LIMIT : 0;
}

/* The peer begins to speak. A dull turn between a request and its answer is the request's body. */
static __always_inline __u32 judge_answer(struct stream *stream)
{
    if (stream->subject == SUBJECT_TLS)
        stream->is_watched = false;
    return stream->subject == SUBJECT_HTTP && stream->dull_turns <= 1 ? RECEIVED_TURN_LIMIT : 0;
}

/* `header` is where the TCP header begins in the packet. */
static __always_inline void tcp_inspect(struct __sk_buff *packet, struct socket_state *state,
                                        __u32 header, const bool received)
{
    struct stream *stream = &state->stream;
    struct {
        __u32 ports, sequence, acknowledged;
        __u8 words, flags;
    } tcp;

    if (bpf_skb_load_bytes(packet, header, &tcp, 14) < 0)
        return;
    __u32 start = header + (tcp.words >> 4) * 4;
    __u32 sequence = bpf_ntohl(tcp.sequence);
    __s32 repeated = (__s32)(stream->next[received] - sequence);

    if (repeated > 0) {
        start += repeated;
        sequence += repeated;
    }
    if (start >= packet->len || tcp.flags & 2 /* SYN */)
        return;
    struct excerpt payload = {start, packet->len - start, sequence - stream->first[received],
                              received ? PACKET_RECEIVED : 0};

    stream->next[received] = sequence + payload.length;
    if (stream->speaker != 1 + received) {
        stream->speaker = 1 + received;
        payload.flags |= PACKET_BEGINS_TURN;
        stream->turn_end =
            sequence + (received ? judge_answer(stream) : tcp_judge_turn(packet, state, &payload));
    }
    if (!(state->flow.flags & FLOW_DNS)) {
        __s32 wanted = (__s32)(stream->turn_end - sequence);

        if (wanted <= 0) {
            stream->turn_end = sequence; /* or it would lie ahead again when the numbers wrap */
            return;
        }
        if (payload.length > (__u32)wanted)
            payload.length = wanted;
    }
    for (int i = 0; i < 65536 / CHUNK && ONCE(payload.length); i++)
        flow_copy(packet, &state->flow, &payload);
}
