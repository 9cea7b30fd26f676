#include "harness/sandbox/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/base/size.h"
#include "harness/base/text.h"

/* A socket's path has 107 bytes at most, and DataLoaders put sockets some way below the folder. */
enum { LONGEST_PLACE = 48 };

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static struct {
    oh_scratch scratch;
    int users;
    int alive; /* the lifeline's other end */
    pid_t janitor;
    int64_t free_at_start; /* bytes */
    struct sigaction before[OH_COUNT(ending_signals)];
} the;

static void remove_entry(int parent, const char *name) {
    if (unlinkat(parent, name, 0) == 0 || errno != EISDIR) return;
    fchmodat(parent, name, S_IRWXU, 0);
    const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing) return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (!oh_equal(entry->d_name, ".") && !oh_equal(entry->d_name, ".."))
            remove_entry(folder, entry->d_name);
    closedir(listing);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void oh_remove_tree(const char *path) {
    remove_entry(AT_FDCWD, path);
}

void oh_detach(const int *kept, int count) {
    setsid();
    /* Under another name, so that `pkill ophunt` spares those who clean up after it. */
    prctl(PR_SET_NAME, "sandbox");
    for (int i = 0; i < OH_COUNT(ending_signals); i++) signal(ending_signals[i], SIG_IGN);
    const int nothing = open("/dev/null", O_RDWR);
    for (int standard = 0; standard <= STDERR_FILENO; standard++) dup2(nothing, standard);
    DIR *listing = opendir("/proc/self/fd");
    if (!listing) _exit(EXIT_FAILURE);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const int descriptor = atoi(entry->d_name);
        bool stays = descriptor <= STDERR_FILENO || descriptor == dirfd(listing);
        for (int i = 0; i < count; i++) stays |= descriptor == kept[i];
        if (!stays) close(descriptor);
    }
    closedir(listing);
}

static int64_t free_bytes(const char *folder) {
    struct statvfs about;
    if (statvfs(folder, &about) != 0) return 0;
    return oh_size_mul((int64_t)about.f_bavail, (int64_t)about.f_frsize);
}

bool oh_scratch_is_full(const oh_scratch *scratch) {
    return free_bytes(scratch->folder) < oh_min(OH_GIB, the.free_at_start / 10);
}

/* Compilers load what they write there, so it must allow that. */
static bool make_folder_in(const char *place, bool any_will_do) {
    oh_scratch *scratch = &the.scratch;
    struct statfs about;
    char parent[PATH_MAX];
    if (!place || !realpath(place, parent) || statfs(parent, &about) != 0) return false;
    scratch->in_memory = about.f_type == TMPFS_MAGIC || about.f_type == RAMFS_MAGIC;
    const bool is_good = !scratch->in_memory && strlen(parent) <= LONGEST_PLACE;
    if ((!is_good && !any_will_do) || (about.f_flags & ST_NOEXEC)) return false;
    const int length = snprintf(scratch->folder, PATH_MAX, "%s/ophunt-XXXXXX", parent);
    if (length >= PATH_MAX / 2 || !mkdtemp(scratch->folder)) return false;
    snprintf(scratch->shared, PATH_MAX, "%.*s/shared", PATH_MAX / 2, scratch->folder);
    if (mkdir(scratch->shared, S_IRWXU) == 0) return true;
    rmdir(scratch->folder);
    return false;
}

static bool make_folder(void) {
    const char *const places[] = {getenv("TMPDIR"), "/var/tmp", "/tmp", getenv("HOME")};
    for (int any_will_do = 0; any_will_do <= 1; any_will_do++)
        for (int i = 0; i < OH_COUNT(places); i++)
            if (make_folder_in(places[i], any_will_do)) return true;
    return false;
}

static void run_janitor(int leases) {
    oh_detach(&leases, 1);
    char byte;
    while (read(leases, &byte, 1) < 0 && errno == EINTR) continue;
    oh_remove_tree(the.scratch.folder);
    _exit(EXIT_SUCCESS);
}

/* Safe in a signal handler. */
static void end_sandboxes_and_wait(void) {
    close(the.alive);
    close(the.scratch.lifeline);
    close(the.scratch.lease);
    while (waitpid(the.janitor, NULL, 0) < 0 && errno == EINTR) continue;
}

static void end_on_signal(int number) {
    end_sandboxes_and_wait();
    raise(number);
}

static void catch_ending_signals(void) {
    struct sigaction action = {.sa_handler = end_on_signal, .sa_flags = (int)SA_RESETHAND};
    sigfillset(&action.sa_mask);
    for (int i = 0; i < OH_COUNT(ending_signals); i++) {
        sigaction(ending_signals[i], NULL, &the.before[i]);
        if (the.before[i].sa_handler != SIG_IGN) sigaction(ending_signals[i], &action, NULL);
    }
}

/* So that no descriptor of ours gets the number of one that ophunt was started without. */
static void fill_standard_descriptors(void) {
    int spare;
    while ((spare = open("/dev/null", O_RDONLY)) >= 0 && spare <= STDERR_FILENO) continue;
    close(spare);
}

static oh_status create(oh_error *err) {
    int lifeline[2], leases[2];
    fill_standard_descriptors();
    if (pipe2(lifeline, O_CLOEXEC) != 0 || pipe2(leases, O_CLOEXEC) != 0)
        return oh_fail(err, OH_INVALID, "cannot make a pipe: %s", strerror(errno));
    the.scratch.lifeline = lifeline[0];
    the.alive = lifeline[1];
    the.scratch.lease = leases[1];
    const bool has_folder = make_folder();
    the.janitor = has_folder ? fork() : -1;
    if (the.janitor == 0) run_janitor(leases[0]);
    const int problem = errno;
    close(leases[0]);
    if (the.janitor > 0) {
        the.free_at_start = free_bytes(the.scratch.folder);
        catch_ending_signals();
        return OH_OK;
    }
    close(lifeline[0]);
    close(lifeline[1]);
    close(leases[1]);
    if (!has_folder)
        return oh_fail(err, OH_INVALID,
                       "there is no place for the program's temporary files; set TMPDIR to a "
                       "folder that you can write to");
    oh_remove_tree(the.scratch.folder);
    return oh_fail(err, OH_INVALID, "cannot start a process: %s", strerror(problem));
}

oh_status oh_scratch_acquire(const oh_scratch **scratch, oh_error *err) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const oh_status status = the.users ? OH_OK : create(err);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    OH_TRY(status);
    the.users++;
    *scratch = &the.scratch;
    return OH_OK;
}

void oh_scratch_release(void) {
    if (--the.users) return;
    for (int i = 0; i < OH_COUNT(ending_signals); i++)
        sigaction(ending_signals[i], &the.before[i], NULL);
    end_sandboxes_and_wait();
}
