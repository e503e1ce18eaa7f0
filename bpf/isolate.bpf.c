// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Attached to one sandbox's cgroup, these cut its IP traffic, that of open connections too. */
#include "bpf/uapi.h"

#include <bpf/bpf_helpers.h>

enum {
    DENY = 0
};

SEC("cgroup_skb/egress")
int drop_egress(struct __sk_buff *packet)
{
    return DENY;
}

SEC("cgroup_skb/ingress")
int drop_ingress(struct __sk_buff *packet)
{
    return DENY;
}

/* Refusing the connect itself makes it fail at once, and puts the attempt in the record. */
SEC("cgroup/connect4")
int deny_connect_v4(struct bpf_sock_addr *context)
{
    return DENY;
}

SEC("cgroup/connect6")
int deny_connect_v6(struct bpf_sock_addr *context)
{
    return DENY;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
