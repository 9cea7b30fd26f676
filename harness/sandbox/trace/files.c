/* Calls that name files. One that changes anything reaches the kernel only with a path that is the
 * program's own. The exception is opening a device, which the sandbox itself decides. */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/sandbox/trace/tracer.h"

enum { NAMES_OPEN_FILE = -1 }; /* in place of an errno: the call has a descriptor but no path */

static uint64_t given(const oh_tracee *t, int position) {
    return position ? t->call.given[position - 1] : 0;
}

static int folder_of(const oh_tracee *t, oh_path_arguments where) {
    return where.folder ? (int)given(t, where.folder) : AT_FDCWD;
}

static bool path_of_descriptor(const oh_tracee *t, int descriptor, char path[PATH_MAX]) {
    char link[64];
    if (descriptor == AT_FDCWD)
        snprintf(link, sizeof link, "/proc/%d/cwd", (int)t->call.thread);
    else
        snprintf(link, sizeof link, "/proc/%d/fd/%d", (int)t->call.thread, descriptor);
    const ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length > 0) path[length] = 0;
    return length > 0;
}

static bool owns_descriptor(const oh_tracee *t, int descriptor) {
    char path[PATH_MAX];
    return path_of_descriptor(t, descriptor, path) && oh_shadow_owns(t->shadow, path);
}

int oh_tracee_find(oh_tracee *t, int folder, const char *path, bool follow_last, oh_place *place) {
    if (path[0] == '/') return oh_shadow_find(t->shadow, t->call.thread, path, follow_last, place);
    char start[PATH_MAX], whole[PATH_MAX];
    if (!path_of_descriptor(t, folder, start)) return EBADF;
    if (start[0] != '/') return ENOTDIR;
    if (snprintf(whole, sizeof whole, "%s/%s", start, path) >= PATH_MAX) return ENAMETOOLONG;
    return oh_shadow_find(t->shadow, t->call.thread, whole, follow_last, place);
}

static int find(oh_tracee *t, oh_path_arguments where, bool follow_last, oh_place *place) {
    char path[PATH_MAX] = "";
    const uint64_t address = given(t, where.path);
    if (address && !oh_call_read_path(&t->call, address, path)) return EFAULT;
    if (!path[0]) return where.folder ? NAMES_OPEN_FILE : ENOENT;
    return oh_tracee_find(t, folder_of(t, where), path, follow_last, place);
}

static bool follows_link(const oh_tracee *t, const oh_traced_call *how) {
    return !how->keeps_link && !(given(t, how->flags) & AT_SYMLINK_NOFOLLOW);
}

static void send_to(oh_tracee *t, const oh_traced_call *how, const char *path) {
    if (!*path) path = "/";
    oh_call_replace(&t->call, how->first.path - 1, path, strlen(path) + 1);
}

static void conclude(oh_tracee *t, const oh_traced_call *how, int problem, const char *path) {
    if (problem)
        oh_call_answer(&t->call, problem == NAMES_OPEN_FILE ? ENOENT : problem);
    else
        send_to(t, how, path);
}

/* 0 if there is nothing. */
static mode_t kind_of(const oh_place *place) {
    struct stat about;
    return lstat(*place->real ? place->real : "/", &about) == 0 ? about.st_mode & S_IFMT : 0;
}

static void let_read(oh_tracee *t, const oh_traced_call *how, int problem, oh_place *place) {
    if (problem == NAMES_OPEN_FILE) return;
    const bool moved = !problem && !oh_equal(place->real, place->seen);
    /* Paths that start at an open folder are followed from its real one, so that must match. */
    if (moved && !oh_shadow_owns(t->shadow, place->real) && kind_of(place) == S_IFDIR)
        problem = oh_shadow_own_content(t->shadow, place, false);
    if (problem || moved || place->indirect) conclude(t, how, problem, place->real);
}

void oh_attend_look(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    oh_place place;
    if (t->shadow->changed)
        let_read(t, how, find(t, how->first, follows_link(t, how), &place), &place);
}

/* A script sees the path that it was started by, so that is kept wherever it leads to the file. */
void oh_attend_execute(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    oh_place place;
    char path[PATH_MAX], resolved[PATH_MAX];
    if (!t->shadow->changed) return;
    const int problem = find(t, how->first, follows_link(t, how), &place);
    if (!problem && oh_call_read_path(&t->call, given(t, how->first.path), path) &&
        path[0] == '/' && realpath(path, resolved) && oh_equal(resolved, place.real))
        return;
    let_read(t, how, problem, &place);
}

static bool belongs_to_process(const char *path) {
    return oh_starts_with(path, "/proc/") && isdigit((unsigned char)path[strlen("/proc/")]);
}

static int prepare_for_writing(oh_shadow *shadow, oh_place *place, int flags) {
    if (oh_shadow_owns(shadow, place->real) || belongs_to_process(place->real)) return 0;
    const mode_t kind = kind_of(place);
    if (!kind) return flags & O_CREAT ? oh_shadow_own_name(shadow, place) : ENOENT;
    if ((flags & O_CREAT) && (flags & O_EXCL)) return EEXIST;
    if (kind == S_IFCHR) return 0;
    if (kind == S_IFDIR && (flags & O_TMPFILE) != O_TMPFILE) return EISDIR;
    return oh_shadow_own_content(shadow, place, flags & O_TRUNC);
}

void oh_attend_open(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    const int flags = how->flags ? (int)given(t, how->flags) : O_WRONLY | O_CREAT | O_TRUNC;
    const bool writes = !(flags & O_PATH) && (flags & (O_ACCMODE | O_CREAT | O_TRUNC));
    if (!writes && !t->shadow->changed) return;
    const bool follows = !(flags & O_NOFOLLOW) && !((flags & O_CREAT) && (flags & O_EXCL));
    oh_place place;
    const int problem = find(t, how->first, follows, &place);
    if (writes)
        conclude(t, how, problem ? problem : prepare_for_writing(t->shadow, &place, flags),
                 place.real);
    else
        let_read(t, how, problem, &place);
}

void oh_attend_create(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    oh_place place;
    int problem = find(t, how->first, false, &place);
    if (!problem) problem = kind_of(&place) ? EEXIST : oh_shadow_own_name(t->shadow, &place);
    conclude(t, how, problem, place.entry);
}

/* A folder is copied, so that the kernel treats it as one and knows whether it is empty. */
static int own_entry(oh_tracee *t, oh_path_arguments where, bool follow_last, bool must_exist,
                     oh_place *place) {
    const int problem = find(t, where, follow_last, place);
    if (problem) return problem == NAMES_OPEN_FILE ? ENOENT : problem;
    const mode_t kind = kind_of(place);
    if (!kind && must_exist) return ENOENT;
    if (!*place->seen) return EBUSY;
    return kind == S_IFDIR ? oh_shadow_own_content(t->shadow, place, false)
                           : oh_shadow_own_name(t->shadow, place);
}

void oh_attend_remove(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    oh_place place;
    conclude(t, how, own_entry(t, how->first, false, true, &place), place.entry);
}

/* The tracer renames and links by itself: Landlock's first version allows neither between
 * folders. */
void oh_attend_rename(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    oh_place from, to;
    const unsigned flags = (unsigned)given(t, how->flags);
    int problem = own_entry(t, how->first, false, true, &from);
    if (!problem) problem = own_entry(t, how->second, false, false, &to);
    if (!problem && renameat2(AT_FDCWD, from.entry, AT_FDCWD, to.entry, flags) != 0)
        problem = errno;
    oh_call_answer(&t->call, problem);
}

void oh_attend_link(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    oh_place from, to;
    int problem = own_entry(t, how->first, given(t, how->flags) & AT_SYMLINK_FOLLOW, true, &from);
    if (!problem) problem = own_entry(t, how->second, false, false, &to);
    if (!problem && linkat(AT_FDCWD, from.entry, AT_FDCWD, to.entry, 0) != 0) problem = errno;
    oh_call_answer(&t->call, problem);
}

/* An original that is already open, a device or a link stays as it is, and the call succeeds. */
void oh_attend_alter(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    oh_place place;
    int problem = find(t, how->first, follows_link(t, how), &place);
    if (problem == NAMES_OPEN_FILE) {
        if (!owns_descriptor(t, folder_of(t, how->first))) oh_call_answer(&t->call, 0);
        return;
    }
    if (!problem) problem = oh_shadow_own_content(t->shadow, &place, false);
    if (problem == EROFS)
        oh_call_answer(&t->call, 0);
    else
        conclude(t, how, problem, place.real);
}

/* Stand-ins are listed as links. Without a type, the program asks for each one's. */
static void hide_link_types(oh_tracee *t) {
    struct dirent64 entry;
    for (int64_t at = 0; at < t->call.result; at += entry.d_reclen) {
        const uint64_t address = t->call.given[1] + (uint64_t)at;
        if (!oh_call_read(&t->call, address, &entry, offsetof(struct dirent64, d_name)) ||
            !entry.d_reclen)
            return;
        const unsigned char unknown = DT_UNKNOWN;
        if (entry.d_type == DT_LNK)
            oh_call_write(&t->call, address + offsetof(struct dirent64, d_type), &unknown, 1);
    }
}

void oh_attend_list(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    if (t->shadow->changed && owns_descriptor(t, folder_of(t, how->first)))
        t->afterwards = hide_link_types;
}

void oh_attend_getcwd(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer, (void)how;
    char path[PATH_MAX];
    if (!path_of_descriptor(t, AT_FDCWD, path)) return;
    const char *seen = oh_shadow_as_seen(t->shadow, path);
    if (seen == path) return;
    const size_t size = strlen(seen) + 1;
    if (size > t->call.given[1]) {
        oh_call_answer(&t->call, ERANGE);
    } else if (oh_call_write(&t->call, t->call.given[0], seen, size)) {
        oh_call_answer(&t->call, 0);
        t->call.result = (int64_t)size;
    }
}

/* Moves the process to another view. */
void oh_attend_chroot(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)tracer;
    oh_shadow view = {.scratch = t->shadow->scratch};
    char resolved[PATH_MAX];
    const bool is_view = oh_call_read_path(&t->call, given(t, how->first.path), view.root) &&
                         realpath(view.root, resolved) && oh_equal(resolved, view.root) &&
                         oh_shadow_owns(t->shadow, view.root);
    if (is_view) t->shadow = memcpy(oh_alloc(1, sizeof view), &view, sizeof view);
    oh_call_answer(&t->call, is_view ? 0 : EPERM);
}
