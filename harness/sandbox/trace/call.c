#include "harness/sandbox/trace/call.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

enum {
    WORD = sizeof(long),
    RED_ZONE = 128, /* bytes below the stack pointer that a function may use */
};

#if defined(__x86_64__)
typedef struct user_regs_struct registers;

bool oh_calls_can_be_traced(void) {
    return true;
}

bool oh_call_enter(oh_call *call) {
    registers r;
    if (ptrace(PTRACE_GETREGS, call->thread, NULL, &r) != 0) return false;
    *call = (oh_call){.thread = call->thread,
                      .number = (int)r.orig_rax,
                      .given = {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
                      .stack = r.rsp};
    memcpy(call->arguments, call->given, sizeof call->given);
    return true;
}

static void set_registers(const oh_call *call, const uint64_t *arguments, bool has_result) {
    registers r;
    if (ptrace(PTRACE_GETREGS, call->thread, NULL, &r) != 0) return;
    r.rdi = arguments[0], r.rsi = arguments[1], r.rdx = arguments[2];
    r.r10 = arguments[3], r.r8 = arguments[4], r.r9 = arguments[5];
    if (has_result) r.rax = (uint64_t)call->result;
    if (call->answered) r.orig_rax = UINT64_MAX;
    ptrace(PTRACE_SETREGS, call->thread, NULL, &r);
}

void oh_call_read_result(oh_call *call) {
    registers r;
    if (ptrace(PTRACE_GETREGS, call->thread, NULL, &r) == 0) call->result = (int64_t)r.rax;
}
#else
bool oh_calls_can_be_traced(void) {
    return false;
}

bool oh_call_enter(oh_call *call) {
    (void)call;
    return false;
}

static void set_registers(const oh_call *call, const uint64_t *arguments, bool has_result) {
    (void)call, (void)arguments, (void)has_result;
}

void oh_call_read_result(oh_call *call) {
    (void)call;
}
#endif

bool oh_call_proceed(const oh_call *call) {
    const bool replaced = memcmp(call->arguments, call->given, sizeof call->given) != 0;
    if (call->answered)
        set_registers(call, call->given, true);
    else if (replaced)
        set_registers(call, call->arguments, false);
    return replaced && !call->answered;
}

void oh_call_return(const oh_call *call) {
    set_registers(call, call->given, true);
}

void oh_call_answer(oh_call *call, int problem) {
    call->answered = true;
    call->result = -problem;
}

void oh_call_replace(oh_call *call, int argument, const void *bytes, size_t length) {
    const uint64_t address = (call->stack - RED_ZONE - length) / WORD * WORD;
    call->arguments[argument] = address;
    if (!oh_call_write(call, address, bytes, length)) oh_call_answer(call, EFAULT);
}

/* Moves bytes up to the end of the aligned word at `address`, so that no page is crossed that the
 * caller did not name. Returns how many, or 0. */
static size_t transfer(const oh_call *call, uint64_t address, char *read_to, const char *write_from,
                       size_t most) {
    const size_t offset = address % WORD, length = most < WORD - offset ? most : WORD - offset;
    errno = 0;
    long word = ptrace(PTRACE_PEEKDATA, call->thread, address - offset, NULL);
    if (errno) return 0;
    if (read_to) memcpy(read_to, (char *)&word + offset, length);
    if (!write_from) return length;
    memcpy((char *)&word + offset, write_from, length);
    return ptrace(PTRACE_POKEDATA, call->thread, address - offset, word) == 0 ? length : 0;
}

bool oh_call_read(const oh_call *call, uint64_t address, void *bytes, size_t length) {
    for (size_t done = 0, moved; done < length; done += moved)
        if (!(moved = transfer(call, address + done, (char *)bytes + done, NULL, length - done)))
            return false;
    return true;
}

bool oh_call_read_path(const oh_call *call, uint64_t address, char path[PATH_MAX]) {
    for (size_t done = 0, moved; done < PATH_MAX; done += moved) {
        if (!(moved = transfer(call, address + done, path + done, NULL, PATH_MAX - done))) break;
        if (memchr(path + done, 0, moved)) return true;
    }
    return false;
}

bool oh_call_write(const oh_call *call, uint64_t address, const void *bytes, size_t length) {
    const char *from = bytes;
    for (size_t done = 0, moved; done < length; done += moved)
        if (!(moved = transfer(call, address + done, NULL, from + done, length - done)))
            return false;
    return true;
}
