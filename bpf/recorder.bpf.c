// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * All the recording programs, as one object. The loader goes by their names: on_* always run,
 * adopt_* run once, and of syscall_* and vfs_* only the chosen sensor's are loaded.
 */
#include "bpf/net.h"
#include "bpf/process.h"
#include "bpf/sensor_syscall.h"
#include "bpf/sensor_vfs.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
