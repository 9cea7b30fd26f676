/* The files that one command reads. Each is opened once, so that a pipe can be read again. */
#pragma once

#include "harness/base/alloc.h"
#include "harness/base/file.h"

/* Zeroed is empty. */
typedef struct {
    oh_arena arena;
    struct oh_open_file *newest;
    bool sealed; /* only what was added exists: a bundle must not reach the disk */
} oh_files;

oh_status oh_files_get(oh_files *files, const char *path, const oh_file **file, oh_error *err);
/* Takes the file over. */
const oh_file *oh_files_add(oh_files *files, const char *path, oh_file file);
/* The path of `name` in the folder of `path`, whether or not it exists. */
const char *oh_files_sibling(oh_files *files, const char *path, const char *name);
/* The first of the space-separated `names` that lies beside `path` and is not it; or NULL. */
const char *oh_files_beside(oh_files *files, const char *path, const char *names);
void oh_files_close(oh_files *files);
