/* The `syscall` sensor: one program on the way out of every system call. */
#pragma once

#include "bpf/file.h"
#include "bpf/net.h"
#include "bpf/request.h"

__noinline int report_open(const struct member *member, const struct request *request)
{
    if (!request)
        return 0;
    __u32 flags = request->operation == DO_CREAT ? O_CREAT | O_WRONLY | O_TRUNC : request->first;

    if (request->operation == DO_OPEN_HOW)
        bpf_probe_read_user(&flags, sizeof(flags), (void *)request->first);
    if (flags & O_PATH)
        return 0;
    struct file *file = request->result >= 0 ? file_of((int)request->result) : NULL;

    if (file)
        return file_report_open(member, (__u64)file, flags);
    return file_report_open_call(request->file.folder, request->file.path, false, flags,
                                 request->result);
}

static __always_inline __u32 widen_id(__u64 id, __u32 operation)
{
    if (operation != DO_CHOWN_16)
        return id;
    return (__u16)id == 0xffff ? ~0U : (__u16)id;
}

/* Fills in what kind of file event the request is. False if it is none. */
static __always_inline bool classify(struct request *request)
{
    struct file_call *call = &request->file;

    call->kind = EVENT_FILE_ATTR;
    switch (request->operation) {
    case DO_MKNOD:
        call->kind = EVENT_FILE_WRITE;
        call->flags = request->result == 0 ? FILE_CREATED : 0;
        return !(request->first & S_IFMT) || is_regular(request->first);
    case DO_UNLINK:
    case DO_RMDIR:
        call->kind = EVENT_FILE_DELETE;
        if (request->operation == DO_RMDIR || request->first & AT_REMOVEDIR)
            call->flags = FILE_DIRECTORY;
        return true;
    case DO_MKDIR:
        call->kind = EVENT_FILE_MKDIR;
        return true;
    case DO_RENAME:
        call->kind = EVENT_FILE_RENAME;
        call->flags = request->first & RENAME_EXCHANGE ? FILE_EXCHANGE : 0;
        return true;
    case DO_LINK:
    case DO_SYMLINK:
        call->kind = EVENT_FILE_LINK;
        call->flags = request->operation == DO_SYMLINK ? FILE_SYMBOLIC : 0;
        return true;
    case DO_CHMOD:
        call->flags = FILE_MODE;
        call->value = request->first;
        return true;
    case DO_TRUNCATE:
        call->flags = FILE_SIZE;
        call->value = request->first | request->second << 32;
        return true;
    default:
        call->flags = FILE_OWNER;
        call->value = owner_value(widen_id(request->first, request->operation),
                                  widen_id(request->second, request->operation));
        return true;
    }
}

__noinline int report_change(struct request *request)
{
    if (!request || !classify(request))
        return 0;
    if (!request->by_descriptor)
        return file_report_call(&request->file, request->result);
    struct file *file = file_of(request->file.folder);

    return file ? file_report_change_of(file, request->file.flags, request->file.value,
                                        request->result)
                : 0;
}

__noinline int report_connect(int descriptor, __u64 address, __u32 length, long result)
{
    return net_report_connect(file_of(descriptor), (void *)address, length, false, result);
}

/* On i386 the socket calls can all come through one, with their arguments in an array. */
static __always_inline int report_socketcall(const struct request *request)
{
    enum {
        SYS_SOCKET = 1,
        SYS_CONNECT = 3
    };
    __u32 words[3] = {0};

    bpf_probe_read_user(words, sizeof(words), (void *)request->second);
    if (request->first == SYS_SOCKET)
        return boundary_report(CALL_RAW_SOCKET, words[0], words[1], request->result);
    if (request->first == SYS_CONNECT)
        return report_connect((int)words[0], words[1], words[2], request->result);
    return 0;
}

__noinline int report_request(const struct member *member, struct request *request)
{
    if (!request)
        return 0;
    switch (request->operation) {
    case DO_OPEN ... DO_OPEN_HOW:
        return report_open(member, request);
    case DO_MKNOD ... DO_TRUNCATE:
        return report_change(request);
    case DO_CONNECT:
        return report_connect(request->file.folder, request->first, request->second,
                              request->result);
    case DO_SOCKETCALL:
        return report_socketcall(request);
    default:
        return request_report_rare(request);
    }
}

static __noinline int decode_request(const struct syscall row[2], struct pt_regs *registers,
                                     long result)
{
    bool narrow = in_32_bit_call();
    const struct syscall *call = narrow ? &row[1] : &row[0];
    struct member *member = call->operation ? current_member() : NULL;

    if (!member)
        return 0;
    struct request request = request_read(call, registers, narrow, result);

    return report_request(member, &request);
}

/* Every process on the node pays for the way to the first return, so that way is short. */
SEC("tp_btf/sys_exit")
int BPF_PROG(syscall_exit, struct pt_regs *registers, long result)
{
    __u64 number = syscall_number(registers);

    PIN_DOWN(number);
    if (number < SYSCALL_LIMIT && (syscalls[number][0].operation | syscalls[number][1].operation))
        decode_request(syscalls[number], registers, result);
    return 0;
}

/* io_uring does these without a system call of their own. */
static __always_inline int notice_io_uring(struct io_kiocb *request)
{
    enum {
        CONNECT = 16,
        OPENAT = 18,
        OPENAT2 = 28,
        RENAMEAT = 35,
        LINKAT = 39,
        SOCKET = 45
    };
    enum {
        FTRUNCATE = 55
    };
    __u8 opcode = request->opcode;
    bool unseen = opcode == CONNECT || opcode == OPENAT || opcode == OPENAT2 || opcode == SOCKET ||
                  (opcode >= RENAMEAT && opcode <= LINKAT) || opcode == FTRUNCATE;
    struct member *member = unseen ? current_member() : NULL;

    if (member)
        emit_notice(&member->actor, NOTICE_IO_URING);
    return 0;
}

SEC("tp_btf/io_uring_submit_req")
int BPF_PROG(syscall_io_uring, struct io_kiocb *request)
{
    return notice_io_uring(request);
}

/* The same tracepoint, as it was called before Linux 6.4. */
SEC("tp_btf/io_uring_submit_sqe")
int BPF_PROG(syscall_io_uring_6_1, struct io_kiocb *request)
{
    return notice_io_uring(request);
}
