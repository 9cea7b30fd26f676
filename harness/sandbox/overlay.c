/* A view as overlay mounts. Beside its root lie the folders N.upper and N.work of mount N. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/base/text.h"
#include "harness/sandbox/confine.h"
#include "harness/sandbox/namespaces.h"

typedef struct {
    char text[2 * PATH_MAX];
} long_path;

static long_path inside(const oh_view *view, const char *path) {
    long_path joined;
    snprintf(joined.text, sizeof joined.text, "%s%s", view->root, path);
    return joined;
}

static bool lies_in(const char *path, const char *folder) {
    const size_t length = oh_equal(folder, "/") ? 0 : strlen(folder);
    return !strncmp(path, folder, length) && (!path[length] || path[length] == '/');
}

static bool show_as_it_is(const oh_view *view, const char *path, unsigned long flags) {
    return mount(path, inside(view, path).text, NULL, MS_BIND | flags, NULL) == 0;
}

/* The layers are named through descriptors, as their paths may hold commas and colons. */
static bool cover(const oh_view *view, int beside_root, const oh_mount *m, int number,
                  const struct stat *about) {
    char upper[32], work[32], options[256];
    snprintf(upper, sizeof upper, "%d.upper", number);
    snprintf(work, sizeof work, "%d.work", number);
    if (mkdirat(beside_root, upper, 0) != 0 || mkdirat(beside_root, work, S_IRWXU) != 0 ||
        fchownat(beside_root, upper, about->st_uid, about->st_gid, 0) != 0 ||
        fchmodat(beside_root, upper, about->st_mode & ALLPERMS, 0) != 0)
        return false;
    const int lower = open(m->path, O_PATH | O_CLOEXEC);
    /* redirect_dir lets folders be renamed; volatile spares the wait for the disk. */
    snprintf(options, sizeof options,
             "lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d/%s,workdir=/proc/self/fd/%d/%s,"
             "redirect_dir=on,metacopy=on,index=off,volatile",
             lower, beside_root, upper, beside_root, work);
    const bool covered = mount("overlay", inside(view, m->path).text, "overlay",
                               MS_NODEV | MS_NOSUID | m->flags, options) == 0;
    const int problem = errno;
    close(lower);
    errno = problem;
    return covered;
}

static oh_status add_mount(const oh_view *view, int beside_root, const oh_mount *m, int number,
                           oh_error *err) {
    struct stat about;
    if (lies_in(m->path, "/proc") || lies_in(m->path, "/sys") || stat(m->path, &about) != 0)
        return OH_OK;
    if (S_ISDIR(about.st_mode) && cover(view, beside_root, m, number, &about)) return OH_OK;
    /* Where the program is sure to write, another way serves it better than a read-only mount. */
    char folder[PATH_MAX];
    if (!getcwd(folder, sizeof folder) || lies_in(folder, m->path) || oh_equal(m->path, "/dev/shm"))
        return oh_fail(err, OH_INVALID, "covering %s: %s", m->path, strerror(errno));
    if (S_ISDIR(about.st_mode) || S_ISREG(about.st_mode)) show_as_it_is(view, m->path, 0);
    return OH_OK;
}

static oh_status add_shared_parts(const oh_sandbox *sandbox, const oh_view *view, oh_error *err) {
    glob_t devices = oh_harmless_devices(sandbox->rules);
    for (size_t i = 0; i < devices.gl_pathc; i++) show_as_it_is(view, devices.gl_pathv[i], MS_REC);
    globfree(&devices);
    static const char *const optional[] = {"/sys", "/dev/pts", "/dev/ptmx"};
    for (int i = 0; i < OH_COUNT(optional); i++) show_as_it_is(view, optional[i], MS_REC);
    if (show_as_it_is(view, "/proc", MS_REC) && show_as_it_is(view, sandbox->scratch->shared, 0))
        return OH_OK;
    return oh_fail_with_errno(err, "mounting");
}

oh_status oh_overlay_mount(const oh_sandbox *sandbox, const oh_mounts *mounts, const oh_view *view,
                           oh_error *err) {
    const int beside_root = open(inside(view, "/..").text, O_PATH | O_CLOEXEC);
    oh_status status = OH_OK;
    for (int i = 0; i < mounts->count && status == OH_OK; i++)
        status = add_mount(view, beside_root, &mounts->items[i], i, err);
    close(beside_root);
    return status == OH_OK ? add_shared_parts(sandbox, view, err) : status;
}
