#include "harness/sandbox/namespaces.h"

#include <errno.h>
#include <mntent.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness/base/text.h"
#include "harness/sandbox/confine.h"

static bool write_setting(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    if (!file) return false;
    fputs(text, file);
    return fclose(file) == 0;
}

static bool map_to_itself(const char *path, unsigned id) {
    char line[64];
    snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_setting(path, line);
}

static bool raise_loopback(void) {
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    const int any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return any >= 0 && ioctl(any, SIOCSIFFLAGS, &request) == 0 && close(any) == 0;
}

oh_status oh_namespaces_enter(const oh_sandbox *sandbox, oh_error *err) {
    const uid_t user = geteuid();
    const gid_t group = getegid();
    /* In a user namespace, root could no longer read other users' files. */
    const int kinds = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | (user ? CLONE_NEWUSER : 0) |
                      (sandbox->rules.network ? 0 : CLONE_NEWNET);
    if (unshare(kinds) != 0) return oh_fail_with_errno(err, "making namespaces");
    if (user &&
        !(write_setting("/proc/self/setgroups", "deny") &&
          map_to_itself("/proc/self/uid_map", user) && map_to_itself("/proc/self/gid_map", group)))
        return oh_fail_with_errno(err, "entering a user namespace");
    if (!sandbox->rules.network && !raise_loopback())
        return oh_fail_with_errno(err, "starting the loopback device");
    return OH_OK;
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const oh_mount *)a)->path, ((const oh_mount *)b)->path);
}

static oh_status list_mounts(oh_mounts *mounts, oh_error *err) {
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table) return oh_fail_with_errno(err, "listing the mounts");
    for (struct mntent *entry; (entry = getmntent(table));) {
        if (oh_equal(entry->mnt_type, "autofs")) continue;
        /* Of several mounts on one path, only the last can be seen. */
        int at = 0;
        while (at < mounts->count && !oh_equal(mounts->items[at].path, entry->mnt_dir)) at++;
        if (at == mounts->count) {
            const size_t size = strlen(entry->mnt_dir) + 1;
            OH_PUSH(*mounts)->path = memcpy(oh_alloc(size, 1), entry->mnt_dir, size);
        }
        mounts->items[at].flags = (hasmntopt(entry, MNTOPT_RO) ? MS_RDONLY : 0) |
                                  (hasmntopt(entry, "noexec") ? MS_NOEXEC : 0);
    }
    endmntent(table);
    if (mounts->count) qsort(mounts->items, mounts->count, sizeof *mounts->items, by_path);
    if (mounts->count && oh_equal(mounts->items[0].path, "/")) return OH_OK;
    return oh_fail(err, OH_INVALID, "the root folder is not a mount");
}

static bool make_read_only(const char *path, unsigned long flags) {
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NODEV | MS_NOSUID | flags,
                 NULL) == 0;
}

/* It is hidden under another mount, or out of the user's reach, and so of the command's. */
static bool is_unreachable(int problem) {
    return problem == ENOENT || problem == ENOTDIR || problem == EINVAL || problem == EACCES ||
           problem == ESTALE || problem == ENOTCONN;
}

/* As a mount of its own, it stays as it is when the one around it becomes read-only. */
static bool set_apart(const char *path) {
    return mount(path, path, NULL, MS_BIND, NULL) == 0;
}

static bool is_among(const glob_t *devices, const char *path) {
    for (size_t i = 0; i < devices->gl_pathc; i++) {
        const size_t length = strlen(devices->gl_pathv[i]);
        if (!strncmp(path, devices->gl_pathv[i], length) && (!path[length] || path[length] == '/'))
            return true;
    }
    return false;
}

static oh_status freeze(const oh_sandbox *sandbox, oh_mounts *mounts, oh_error *err) {
    OH_TRY(list_mounts(mounts, err));
    if (!set_apart(sandbox->scratch->folder)) return oh_fail_with_errno(err, "mounting");
    glob_t devices = oh_harmless_devices(sandbox->rules);
    for (size_t i = 0; i < devices.gl_pathc; i++)
        mount(devices.gl_pathv[i], devices.gl_pathv[i], NULL, MS_BIND | MS_REC, NULL);
    oh_status status = OH_OK;
    for (int i = 0; i < mounts->count && status == OH_OK; i++) {
        const oh_mount *m = &mounts->items[i];
        if (is_among(&devices, m->path) || make_read_only(m->path, m->flags)) continue;
        if (i == 0 || !is_unreachable(errno))
            status = oh_fail(err, OH_INVALID, "making %s read-only: %s", m->path, strerror(errno));
    }
    globfree(&devices);
    /* Terminals of its own, for programs that capture their output through one. */
    if (mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666") == 0)
        mount("/dev/pts/ptmx", "/dev/ptmx", NULL, MS_BIND, NULL);
    return status;
}

static oh_status mount_processes(oh_error *err) {
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) != 0)
        return oh_fail_with_errno(err, "mounting /proc");
    static const char *const machines[] = {"/proc/sys", "/proc/sysrq-trigger", "/proc/irq",
                                           "/proc/bus"};
    for (int i = 0; i < OH_COUNT(machines); i++)
        if (set_apart(machines[i]) && !make_read_only(machines[i], MS_NOEXEC))
            return oh_fail_with_errno(err, machines[i]);
    return OH_OK;
}

oh_status oh_namespaces_mount(const oh_sandbox *sandbox, oh_mounts *mounts, oh_error *err) {
    /* Nothing below may reach the machine's own mounts, nor a later mount of its the sandbox. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        return oh_fail_with_errno(err, "mounting");
    if (!sandbox->rules.allow_writes) OH_TRY(freeze(sandbox, mounts, err));
    return mount_processes(err);
}
