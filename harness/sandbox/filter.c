/* The command's seccomp filter. */
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "harness/sandbox/confine.h"
#include "harness/sandbox/trace/tracer.h"

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

/* The last of Linux 5.17. Later calls, such as fchmodat2, can name files in ways that the tracer
 * does not know; programs fall back from them, as on an older kernel. */
enum { LAST_KNOWN_CALL = 450 };

typedef OH_VECTOR(struct sock_filter) filter;

static void load(filter *f, size_t offset) {
    *OH_PUSH(*f) = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

/* Its lower half. */
static void load_argument(filter *f, int index) {
    load(f, offsetof(struct seccomp_data, args) + index * sizeof(uint64_t));
}

static void give(filter *f, uint32_t verdict) {
    *OH_PUSH(*f) = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict);
}

static void give_if(filter *f, uint16_t test, uint32_t value, uint32_t verdict) {
    *OH_PUSH(*f) = (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1);
    give(f, verdict);
}

/* What is added up to end_case() is for this call alone, and must give a verdict. */
static int begin_case(filter *f, int call) {
    *OH_PUSH(*f) = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call, 0, 0);
    return f->count;
}

static void end_case(filter *f, int start) {
    f->items[start - 1].jf = (uint8_t)(f->count - start);
}

static void limit_socket_families(filter *f, bool internet) {
    const int start = begin_case(f, SYS_socket);
    load_argument(f, 0);
    give_if(f, BPF_JEQ, AF_UNIX, SECCOMP_RET_ALLOW);
    give_if(f, BPF_JEQ, AF_NETLINK, SECCOMP_RET_ALLOW);
    if (internet) {
        give_if(f, BPF_JEQ, AF_INET, SECCOMP_RET_ALLOW);
        give_if(f, BPF_JEQ, AF_INET6, SECCOMP_RET_ALLOW);
    }
    give(f, SECCOMP_RET_ERRNO | EAFNOSUPPORT);
    end_case(f, start);
}

/* chattr works on a file that is open only for reading, and Landlock lets it. */
static void refuse_file_attributes(filter *f) {
    const int start = begin_case(f, SYS_ioctl);
    load_argument(f, 1);
    give_if(f, BPF_JEQ, FS_IOC_SETFLAGS, SECCOMP_RET_ERRNO | ENOTTY);
    give_if(f, BPF_JEQ, FS_IOC_FSSETXATTR, SECCOMP_RET_ERRNO | ENOTTY);
    give(f, SECCOMP_RET_ALLOW);
    end_case(f, start);
}

static void hand_to_tracer(filter *f, const oh_traced_call *call) {
    const int start = begin_case(f, call->number);
    if (call->unless.bits) {
        load_argument(f, call->unless.argument);
        give_if(f, BPF_JSET, call->unless.bits, SECCOMP_RET_ALLOW);
    }
    give(f, SECCOMP_RET_TRACE);
    end_case(f, start);
}

static void add_tracers_calls(filter *f, unsigned duties) {
    const uint32_t absent = SECCOMP_RET_ERRNO | ENOSYS;
    give_if(f, BPF_JGT, LAST_KNOWN_CALL, absent);
    if (duties & OH_DIVERT_WRITES) {
        give_if(f, BPF_JEQ, SYS_openat2, absent);
        refuse_file_attributes(f);
    }
    if (duties & OH_GUARD_SIGNALS) give_if(f, BPF_JEQ, SYS_pidfd_send_signal, absent);
    for (const oh_traced_call *call = oh_traced_calls; call->attend; call++)
        if (call->duties & duties) hand_to_tracer(f, call);
}

oh_status oh_filter_calls(const oh_sandbox *sandbox, unsigned duties, oh_error *err) {
    if (!duties && sandbox->rules.network) return OH_OK;
    filter f = {0};
    load(&f, offsetof(struct seccomp_data, arch));
    *OH_PUSH(f) = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0);
    give(&f, SECCOMP_RET_KILL_PROCESS);
    load(&f, offsetof(struct seccomp_data, nr));
    /* Its requests pass no filter. */
    give_if(&f, BPF_JEQ, SYS_io_uring_setup, SECCOMP_RET_ERRNO | ENOSYS);
    if (!sandbox->rules.network) limit_socket_families(&f, sandbox->way != OH_WAY_BARE);
    if (duties) add_tracers_calls(&f, duties);
    give(&f, SECCOMP_RET_ALLOW);
    const struct sock_fprog program = {.len = (unsigned short)f.count, .filter = f.items};
    const oh_status status = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0
                                 ? OH_OK
                                 : oh_fail_with_errno(err, "installing a seccomp filter");
    free(f.items);
    return status;
}
