#include "harness/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/base/limits.h"
#include "harness/base/text.h"

typedef struct {
    dev_t device;
    ino_t inode;
} identity;

/* Kept for the process, so that no command can forget to ask. */
static OH_VECTOR(identity) inputs;

static bool is_input(const struct stat *about) {
    for (int i = 0; i < inputs.count; i++)
        if (inputs.items[i].device == about->st_dev && inputs.items[i].inode == about->st_ino)
            return true;
    return false;
}

static void remember(const struct stat *about) {
    if (S_ISREG(about->st_mode) && !is_input(about))
        *OH_PUSH(inputs) = (identity){about->st_dev, about->st_ino};
}

void oh_file_protect(const char *path) {
    struct stat about;
    if (stat(path, &about) == 0) remember(&about);
}

static oh_status read_stream(int descriptor, oh_file *file, oh_error *err) {
    oh_text text = {0};
    char chunk[1 << 16];
    ssize_t got;
    while ((got = read(descriptor, chunk, sizeof chunk)) > 0 && text.length <= OH_MAX_TEXT_BYTES)
        oh_text_add(&text, chunk, (size_t)got);
    *file = (oh_file){.bytes = (uint8_t *)text.bytes, .length = text.length};
    if (got < 0) return oh_fail(err, OH_INVALID, "cannot read it: %s", strerror(errno));
    if (text.length <= OH_MAX_TEXT_BYTES) return OH_OK;
    return oh_fail(err, OH_INVALID, "a stream may hold at most %s; save it to a file first",
                   oh_size_text(OH_MAX_TEXT_BYTES).text);
}

static oh_status read_descriptor(int descriptor, oh_file *file, oh_error *err) {
    struct stat about;
    if (descriptor < 0 || fstat(descriptor, &about) != 0)
        return oh_fail(err, OH_INVALID, "cannot open it: %s; check the path", strerror(errno));
    remember(&about);
    if (S_ISDIR(about.st_mode))
        return oh_fail(err, OH_INVALID, "it is a folder; name the file in it");
    if (!S_ISREG(about.st_mode) || about.st_size == 0) return read_stream(descriptor, file, err);
    if (about.st_size > OH_MAX_FILE_BYTES)
        return oh_fail(err, OH_INVALID, "it has %s, and the limit is %s; save it without weights",
                       oh_size_text(about.st_size).text, oh_size_text(OH_MAX_FILE_BYTES).text);
    void *bytes = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return oh_fail(err, OH_INVALID, "cannot map its %s: %s; raise `ulimit -v`",
                       oh_size_text(about.st_size).text, strerror(errno));
    *file = (oh_file){.bytes = bytes, .length = (size_t)about.st_size, .mapped = true};
    return OH_OK;
}

oh_status oh_file_open(const char *path, oh_file *file, oh_error *err) {
    *file = (oh_file){0};
    const bool piped = oh_equal(path, "-");
    const int descriptor = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    const oh_status status = read_descriptor(descriptor, file, err);
    if (!piped && descriptor >= 0) close(descriptor);
    if (status == OH_OK) return OH_OK;
    oh_file_close(file);
    return oh_wrap(err, status, "%s", path);
}

oh_file oh_file_from_bytes(const void *bytes, size_t length) {
    oh_file file = {.bytes = oh_alloc(length + 1, 1), .length = length};
    if (length) memcpy(file.bytes, bytes, length);
    return file;
}

void oh_file_close(oh_file *file) {
    if (file->mapped)
        munmap(file->bytes, file->length);
    else
        free(file->bytes);
    *file = (oh_file){0};
}

void oh_file_drop_pages(const oh_file *file) {
    if (file->mapped) madvise(file->bytes, file->length, MADV_DONTNEED);
}

bool oh_file_exists(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && !S_ISDIR(about.st_mode);
}

const char *oh_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Closes the descriptor. Returns 0 or an errno. */
static int write_all(int descriptor, const char *bytes, size_t length) {
    if (descriptor < 0) return errno;
    int problem = 0;
    while (length > 0 && !problem) {
        const ssize_t wrote = write(descriptor, bytes, length);
        if (wrote < 0) {
            problem = errno;
        } else {
            bytes += wrote;
            length -= (size_t)wrote;
        }
    }
    return close(descriptor) != 0 && !problem ? errno : problem;
}

/* `old` is what is there now, or NULL. */
static int replace(const char *path, const struct stat *old, const void *bytes, size_t length) {
    char resolved[PATH_MAX], partial[PATH_MAX + 32];
    if (realpath(path, resolved)) path = resolved; /* write through a link, not over it */
    snprintf(partial, sizeof partial, "%s.%ld.part", path, (long)getpid());
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const int descriptor =
        open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
    if (old && descriptor >= 0) {
        /* Only root may keep another's ownership; the mode is kept all the same. */
        if (fchown(descriptor, old->st_uid, old->st_gid) != 0) errno = 0;
        fchmod(descriptor, old->st_mode & 0777);
    }
    int problem = write_all(descriptor, bytes, length);
    if (!problem && rename(partial, path) != 0) problem = errno;
    if (problem && descriptor >= 0) unlink(partial);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return problem;
}

oh_status oh_file_check_destination(const char *path, oh_error *err) {
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode)) return OH_OK;
    if (is_input(&about))
        return oh_fail(err, OH_INVALID,
                       "%s is one of this command's inputs, and would be lost; choose another name",
                       path);
    /* Renaming over a file asks only the folder, and root is refused nothing. */
    if (!(about.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) || access(path, W_OK) != 0)
        return oh_fail(err, OH_INVALID, "%s is read-only; choose another name", path);
    return OH_OK;
}

oh_status oh_file_write(const char *path, const void *bytes, size_t length, oh_error *err) {
    struct stat about;
    OH_TRY(oh_file_check_destination(path, err));
    const bool exists = stat(path, &about) == 0, special = exists && !S_ISREG(about.st_mode);
    const int problem = special ? write_all(open(path, O_WRONLY | O_CLOEXEC), bytes, length)
                                : replace(path, exists ? &about : NULL, bytes, length);
    if (!problem) return OH_OK;
    return oh_fail(err, OH_INVALID, "%s: cannot write it: %s; choose another place", path,
                   strerror(problem));
}
