#include "harness/sandbox/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From Landlock's second and third versions, which older headers lack. */
#define ACCESS_REFER (UINT64_C(1) << 13)
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)

void oh_error_from_errno(oh_error *err, const char *doing) {
    oh_error_set(err, "%s: %s", doing, strerror(errno));
}

glob_t oh_harmless_devices(oh_sandbox_rules rules) {
    glob_t found = {0};
    glob("/dev/{null,zero,full,random,urandom,tty}", GLOB_BRACE, NULL, &found);
    /* dxg is the GPU under WSL; nvgpu, nvhost and nvmap are a Jetson's. */
    if (rules.gpu)
        glob("/dev/{nvidia*,dri,dxg,nvgpu,nvhost*,nvmap}", GLOB_BRACE | GLOB_APPEND, NULL, &found);
    return found;
}

oh_status oh_drop_privileges(oh_error *err) {
    static const int harmless[] = {CAP_CHOWN,    CAP_DAC_OVERRIDE, CAP_FOWNER,
                                   CAP_FSETID,   CAP_SETGID,       CAP_SETUID,
                                   CAP_IPC_LOCK, CAP_SYS_CHROOT,   CAP_NET_BIND_SERVICE};
    uint32_t kept = 0;
    for (int i = 0; i < OH_COUNT(harmless); i++) kept |= CAP_TO_MASK(harmless[i]);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, held) != 0) return oh_fail_with_errno(err, "capget");
    const struct __user_cap_data_struct fewer[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = held[0].effective & kept, .permitted = held[0].permitted & kept}};
    if (syscall(SYS_capset, &header, fewer) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return oh_fail_with_errno(err, "giving up privileges");
    return OH_OK;
}

static bool allow(int ruleset, const char *path, uint64_t access) {
    const struct landlock_path_beneath_attr rule = {.allowed_access = access,
                                                    .parent_fd = open(path, O_PATH | O_CLOEXEC)};
    const bool added =
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
    close(rule.parent_fd);
    return added;
}

oh_status oh_landlock_forbid_writes(const oh_sandbox *sandbox, oh_error *err) {
    const long version =
        syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1) return oh_fail_with_errno(err, "asking for Landlock");
    const uint64_t writing = LANDLOCK_ACCESS_FS_WRITE_FILE | (version >= 3 ? ACCESS_TRUNCATE : 0);
    const uint64_t changing =
        writing | (version >= 2 ? ACCESS_REFER : 0) | LANDLOCK_ACCESS_FS_REMOVE_DIR |
        LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
        LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |
        LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM;
    const struct landlock_ruleset_attr handled = {.handled_access_fs = changing};
    const int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0 || !allow(ruleset, sandbox->scratch->folder, changing))
        return oh_fail_with_errno(err, "making Landlock's rules");
    /* CUDA's driver names its threads in /proc. The tracer keeps writes from the rest of it. */
    static const char *const others[] = {"/proc", "/dev/ptmx", "/dev/pts"};
    for (int i = 0; i < OH_COUNT(others); i++) allow(ruleset, others[i], writing);
    glob_t devices = oh_harmless_devices(sandbox->rules);
    for (size_t i = 0; i < devices.gl_pathc; i++) allow(ruleset, devices.gl_pathv[i], writing);
    globfree(&devices);
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) != 0)
        return oh_fail_with_errno(err, "applying Landlock's rules");
    close(ruleset);
    return OH_OK;
}
