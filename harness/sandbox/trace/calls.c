/* The system calls that the tracer attends to. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "harness/sandbox/trace/tracer.h"

#define FILES(name, action) .number = SYS_##name, OH_DIVERT_WRITES, oh_attend_##action
#define GUARD(name, duties, action) .number = SYS_##name, duties, oh_attend_##action
#define PATH(argument)                                                                             \
    { .path = argument }
#define AT(argument)                                                                               \
    { .folder = argument, .path = argument + 1 }
#define OPEN_FILE                                                                                  \
    { .folder = 1 }
#define ANY_SOCKET (OH_DIVERT_WRITES | OH_GUARD_SOCKETS)

const oh_traced_call oh_traced_calls[] = {
#if defined(__x86_64__)
    /* With AT_EMPTY_PATH these two are how libraries spell fstat. */
    {FILES(newfstatat, look), AT(1), .flags = 4, .unless = {3, AT_EMPTY_PATH}},
    {FILES(statx, look), AT(1), .flags = 3, .unless = {2, AT_EMPTY_PATH}},
    {FILES(stat, look), PATH(1)},
    {FILES(lstat, look), PATH(1), .keeps_link = true},
    {FILES(statfs, look), PATH(1)},
    {FILES(access, look), PATH(1)},
    {FILES(faccessat, look), AT(1)},
    {FILES(faccessat2, look), AT(1), .flags = 4},
    {FILES(readlink, look), PATH(1), .keeps_link = true},
    {FILES(readlinkat, look), AT(1), .keeps_link = true},
    {FILES(getxattr, look), PATH(1)},
    {FILES(lgetxattr, look), PATH(1), .keeps_link = true},
    {FILES(listxattr, look), PATH(1)},
    {FILES(llistxattr, look), PATH(1), .keeps_link = true},
    {FILES(inotify_add_watch, look), PATH(2)},
    {FILES(chdir, look), PATH(1)},
    {FILES(execve, execute), PATH(1)},
    {FILES(execveat, execute), AT(1), .flags = 5},

    {FILES(openat, open), AT(1), .flags = 3},
    {FILES(open, open), PATH(1), .flags = 2},
    {FILES(creat, open), PATH(1)},

    {FILES(mkdir, create), PATH(1), .keeps_link = true},
    {FILES(mkdirat, create), AT(1), .keeps_link = true},
    {FILES(mknod, create), PATH(1), .keeps_link = true},
    {FILES(mknodat, create), AT(1), .keeps_link = true},
    {FILES(symlink, create), PATH(2), .keeps_link = true},
    {FILES(symlinkat, create), AT(2), .keeps_link = true},
    {FILES(unlink, remove), PATH(1), .keeps_link = true},
    {FILES(unlinkat, remove), AT(1), .keeps_link = true},
    {FILES(rmdir, remove), PATH(1), .keeps_link = true},
    {FILES(rename, rename), PATH(1), PATH(2)},
    {FILES(renameat, rename), AT(1), AT(3)},
    {FILES(renameat2, rename), AT(1), AT(3), .flags = 5},
    {FILES(link, link), PATH(1), PATH(2)},
    {FILES(linkat, link), AT(1), AT(3), .flags = 5},

    /* Landlock covers none of these, but for truncate from its third version. */
    {FILES(truncate, alter), PATH(1)},
    {FILES(chmod, alter), PATH(1)},
    {FILES(fchmod, alter), OPEN_FILE},
    {FILES(fchmodat, alter), AT(1)},
    {FILES(chown, alter), PATH(1)},
    {FILES(lchown, alter), PATH(1), .keeps_link = true},
    {FILES(fchown, alter), OPEN_FILE},
    {FILES(fchownat, alter), AT(1), .flags = 5},
    {FILES(utime, alter), PATH(1)},
    {FILES(utimes, alter), PATH(1)},
    {FILES(futimesat, alter), AT(1)},
    {FILES(utimensat, alter), AT(1), .flags = 4},
    {FILES(setxattr, alter), PATH(1)},
    {FILES(lsetxattr, alter), PATH(1), .keeps_link = true},
    {FILES(fsetxattr, alter), OPEN_FILE},
    {FILES(removexattr, alter), PATH(1)},
    {FILES(lremovexattr, alter), PATH(1), .keeps_link = true},
    {FILES(fremovexattr, alter), OPEN_FILE},

    {FILES(getdents64, list), OPEN_FILE},
    {FILES(getcwd, getcwd)},
    {FILES(chroot, chroot), PATH(1)},

    {GUARD(bind, ANY_SOCKET, bind)},
    {GUARD(listen, OH_GUARD_PORTS, listen)},
    {GUARD(connect, ANY_SOCKET, connect)},
    {GUARD(sendto, OH_GUARD_SOCKETS, sendto)},
    {GUARD(sendmsg, OH_GUARD_SOCKETS, sendmsg)},
    {GUARD(sendmmsg, OH_GUARD_SOCKETS, sendmmsg)},

    {GUARD(kill, OH_GUARD_SIGNALS, signal)},
    {GUARD(tkill, OH_GUARD_SIGNALS, signal)},
    {GUARD(tgkill, OH_GUARD_SIGNALS, signal)},
    {GUARD(rt_sigqueueinfo, OH_GUARD_SIGNALS, signal)},
    {GUARD(rt_tgsigqueueinfo, OH_GUARD_SIGNALS, signal)},
#endif
    {0},
};
