/* A system call that has just returned; and the rare ones, which both sensors take in this form. */
#pragma once

#include "bpf/boundary.h"
#include "bpf/file.h"
#include "bpf/program.h"
#include "bpf/syscall_table.h"

struct request {
    struct file_call file;
    __u64 first, second;
    __s64 result;
    __u32 operation;
    bool by_descriptor;
    bool narrow;
};

static __always_inline struct request
request_read(const struct syscall *call, const struct pt_regs *registers, bool narrow, long result)
{
    struct arguments arguments;

    read_arguments(&arguments, registers, narrow);
    return (struct request){
        .file.path = arguments.at[call->path & 7],
        .file.from = arguments.at[call->from & 7],
        .file.folder = call->folder ? (int)arguments.at[call->folder & 7] : AT_FDCWD,
        .file.from_folder = call->from_folder ? (int)arguments.at[call->from_folder & 7] : AT_FDCWD,
        .first = arguments.at[call->first & 7],
        .second = arguments.at[call->second & 7],
        .result = result,
        .operation = call->operation,
        .by_descriptor = !call->path,
        .narrow = narrow,
    };
}

static __always_inline int request_report_mount(const struct request *request)
{
    struct mount_call mount = {
        .source = request->file.from,
        .target = request->file.path,
        .filesystem = request->second,
        .flags = request->first,
        .target_folder = request->file.folder,
        .call = request->operation == DO_MOUNT ? CALL_MOUNT : CALL_UMOUNT,
    };

    return boundary_report_mount(&mount, request->result);
}

static __always_inline int request_report_rare(const struct request *request)
{
    switch (request->operation) {
    case DO_EXEC:
        return is_refusal(request->result)
                   ? program_report_refusal(request->file.path, request->first,
                                            (int)-request->result, request->narrow)
                   : 0;
    case DO_MOUNT:
    case DO_UMOUNT:
        return request_report_mount(request);
    default:
        return boundary_report(request->operation - DO_BOUNDARY, request->first, request->second,
                               request->result);
    }
}
