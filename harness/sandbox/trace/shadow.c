#include "harness/sandbox/trace/shadow.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/base/text.h"

/* A stand-in's target is this and the original's path. */
#define MARK "/./././."
/* In the copy of a folder that cannot be listed, a stand-in for whatever else it holds. */
#define THE_REST "/.unlisted entries"

enum { MOST_LINKS = 40 }; /* as in the kernel */

static bool append(char path[PATH_MAX], const char *more, size_t length) {
    const size_t used = strlen(path);
    if (used + length >= PATH_MAX) return false;
    memcpy(path + used, more, length);
    path[used + length] = 0;
    return true;
}

/* `to` may be `first`. */
static bool join(char to[PATH_MAX], const char *first, const char *second) {
    memmove(to, first, strlen(first) + 1);
    return append(to, second, strlen(second));
}

static void copy(char to[PATH_MAX], const char *from) {
    memmove(to, from, strlen(from) + 1);
}

static void go_up(char *path) {
    char *slash = strrchr(path, '/');
    if (slash) *slash = 0;
}

/* The rest of `path` if it is `folder` or lies in it; else NULL. */
static const char *after(const char *path, const char *folder) {
    const size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (!path[length] || path[length] == '/') ? path + length
                                                                                    : NULL;
}

static int read_link(const char *path, char target[PATH_MAX]) {
    const ssize_t length = readlink(path, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = 0;
    return length < 0 ? errno : 0;
}

bool oh_shadow_owns(const oh_shadow *shadow, const char *real) {
    const char *rest = after(real, shadow->scratch);
    return rest && *rest;
}

const char *oh_shadow_as_seen(const oh_shadow *shadow, const char *real) {
    const char *rest = shadow->changed ? after(real, shadow->root) : NULL;
    return !rest ? real : *rest ? rest : "/";
}

/* A link is copied as it is, so a stand-in never stands for one. */
static int add_entry(const char *original, const char *entry, bool may_be_link) {
    char target[PATH_MAX];
    const int problem = may_be_link ? read_link(original, target) : EINVAL;
    if (problem && problem != EINVAL) return problem;
    if (problem && !join(target, MARK, original)) return ENAMETOOLONG;
    return symlink(target, entry) == 0 ? 0 : errno;
}

static int fill_folder(const char *folder, const char *original) {
    char from[PATH_MAX], to[PATH_MAX], name[NAME_MAX + 2];
    DIR *listing = opendir(*original ? original : "/");
    if (!listing) return join(to, folder, THE_REST) ? add_entry(original, to, false) : ENAMETOOLONG;
    int problem = 0;
    for (const struct dirent *e;
         problem != ENOSPC && problem != EDQUOT && (e = readdir(listing));) {
        snprintf(name, sizeof name, "/%s", e->d_name);
        if (oh_equal(name, "/.") || oh_equal(name, "/..")) continue;
        if (join(from, original, name) && join(to, folder, name))
            problem = add_entry(from, to, e->d_type == DT_LNK || e->d_type == DT_UNKNOWN);
    }
    closedir(listing);
    return problem == ENOSPC || problem == EDQUOT ? problem : 0;
}

/* As read_link(), for an entry of the program's own. */
static int read_own_entry(const char *entry, char target[PATH_MAX]) {
    const int problem = read_link(entry, target);
    if (problem != ENOENT) return problem;
    char marker[PATH_MAX], original[PATH_MAX];
    copy(marker, entry);
    go_up(marker);
    const bool is_unlisted = join(marker, marker, THE_REST) && read_link(marker, original) == 0 &&
                             after(original, MARK) &&
                             join(original, original + strlen(MARK), strrchr(entry, '/')) &&
                             add_entry(original, entry, true) == 0;
    return is_unlisted ? read_link(entry, target) : ENOENT;
}

/* /proc/self means the program there, not the tracer. Returns whether the link can be followed by
 * its text, which one to a pipe or to a removed file cannot. */
static bool translate_process_link(const char *link, pid_t process, char target[PATH_MAX]) {
    if (oh_equal(link, "/proc/self") || oh_equal(link, "/proc/thread-self"))
        snprintf(target, PATH_MAX, "%d", (int)process);
    return target[0] == '/' ? access(target, F_OK) == 0 : !strchr(target, ':');
}

static void start_at_root(const oh_shadow *shadow, oh_place *place) {
    place->seen[0] = place->stand_in[0] = 0;
    copy(place->real, shadow->changed ? shadow->root : "");
    copy(place->entry, place->real);
}

typedef struct {
    oh_shadow *shadow;
    pid_t process;
    bool follow_last;
    char path[PATH_MAX];
    bool again; /* `path` has been replaced, and is to be followed from the root */
} walk;

static int go_on_at(walk *w, const char *folder, const char *link, const char *rest) {
    char path[PATH_MAX];
    if (!join(path, link[0] == '/' ? "" : folder, "/") ||
        !join(path, path, oh_shadow_as_seen(w->shadow, link)) || !join(path, path, rest))
        return ENAMETOOLONG;
    copy(w->path, path);
    w->again = true;
    return 0;
}

/* Goes from a folder to one of its entries. `rest` is what follows that in the path. */
static int step(walk *w, oh_place *place, const char *name, size_t length, const char *rest) {
    if (!append(place->seen, "/", 1) || !append(place->seen, name, length) ||
        !append(place->real, "/", 1) || !append(place->real, name, length))
        return ENAMETOOLONG;
    copy(place->entry, place->real);
    const bool is_last = !rest[strspn(rest, "/")];
    const bool is_own = oh_shadow_owns(w->shadow, place->real);
    char target[PATH_MAX];
    const int problem =
        is_own ? read_own_entry(place->real, target) : read_link(place->real, target);
    if (problem) return problem == EINVAL || (problem == ENOENT && is_last) ? 0 : problem;
    if (is_own && after(target, MARK)) {
        copy(place->stand_in, place->entry);
        copy(place->real, target + strlen(MARK));
        return 0;
    }
    if (!*rest && !w->follow_last) return 0;
    if (after(place->real, "/proc") && !translate_process_link(place->real, w->process, target))
        return 0;
    go_up(place->seen);
    return go_on_at(w, place->seen, target, rest);
}

static int follow(walk *w, oh_place *place) {
    start_at_root(w->shadow, place);
    const char *at = w->path;
    for (size_t length; *(at += strspn(at, "/")); at += length) {
        length = strcspn(at, "/");
        if (length == 1 && at[0] == '.') continue;
        if (length == 2 && at[0] == '.' && at[1] == '.') {
            go_up(place->seen);
            return go_on_at(w, place->seen, "", at + length);
        }
        const int problem = step(w, place, at, length, at + length);
        if (problem || w->again) return problem;
    }
    return 0;
}

int oh_shadow_find(oh_shadow *shadow, pid_t process, const char *path, bool follow_last,
                   oh_place *place) {
    walk w;
    w.shadow = shadow;
    w.process = process;
    w.follow_last = follow_last;
    const char *seen = oh_shadow_as_seen(shadow, path);
    copy(w.path, seen);
    place->indirect = seen != path;
    /* Each ".." takes a turn too, and a path has room for no more of them than this. */
    for (int turn = 0; turn < MOST_LINKS + PATH_MAX / 3; turn++) {
        w.again = false;
        const int problem = follow(&w, place);
        if (problem || !w.again) return problem;
        place->indirect = true;
    }
    return ELOOP;
}

static int copy_folder(const char *stand_in) {
    char target[PATH_MAX];
    struct stat about;
    if (read_link(stand_in, target) || stat(target, &about) != 0) return errno;
    if (!S_ISDIR(about.st_mode)) return ENOTDIR;
    if (unlink(stand_in) != 0 || mkdir(stand_in, (about.st_mode & ALLPERMS) | S_IRWXU) != 0)
        return errno;
    return fill_folder(stand_in, target + strlen(MARK));
}

static int copy_bytes(const char *original, int to) {
    const int from = open(original, O_RDONLY | O_CLOEXEC);
    if (from < 0) return errno;
    ssize_t sent;
    while ((sent = sendfile(to, from, NULL, INT_MAX)) > 0) continue;
    const int problem = sent < 0 ? errno : 0;
    close(from);
    return problem;
}

static int copy_file(const oh_place *place, const struct stat *about, bool emptied) {
    if (unlink(place->entry) != 0) return errno;
    const int to = open(place->entry, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    const int problem = to < 0 ? errno : emptied ? 0 : copy_bytes(place->real, to);
    /* The copy is the user's, so it gets the right that they had through a group. */
    fchmod(to, (about->st_mode & ACCESSPERMS) | (access(place->real, W_OK) == 0 ? S_IWUSR : 0));
    futimens(to, (struct timespec[]){about->st_atim, about->st_mtim});
    close(to);
    if (problem) {
        unlink(place->entry);
        add_entry(place->real, place->entry, false);
    }
    return problem;
}

static int find_again(oh_shadow *shadow, oh_place *place) {
    char seen[PATH_MAX];
    copy(seen, place->seen);
    const int problem = oh_shadow_find(shadow, 0, seen, false, place);
    place->indirect = true;
    return problem;
}

int oh_shadow_own_name(oh_shadow *shadow, oh_place *place) {
    if (after(place->seen, "/proc") || after(place->seen, "/sys")) return EROFS;
    while (!oh_shadow_owns(shadow, place->entry)) {
        int problem =
            shadow->changed ? copy_folder(place->stand_in) : fill_folder(shadow->root, "");
        shadow->changed = true;
        if (!problem) problem = find_again(shadow, place);
        if (problem) return problem;
    }
    return 0;
}

int oh_shadow_own_content(oh_shadow *shadow, oh_place *place, bool emptied) {
    struct stat about;
    if (oh_shadow_owns(shadow, place->real)) return 0;
    if (lstat(*place->real ? place->real : "/", &about) != 0) return errno;
    int problem = oh_shadow_own_name(shadow, place);
    if (problem || oh_shadow_owns(shadow, place->real)) return problem;
    problem = S_ISDIR(about.st_mode)   ? copy_folder(place->entry)
              : S_ISREG(about.st_mode) ? copy_file(place, &about, emptied)
                                       : EROFS;
    if (!problem) copy(place->real, place->entry);
    return problem;
}
