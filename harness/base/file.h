/* Whole files: reading without copying, and writing whole or not at all. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "harness/base/error.h"

/* Zeroed is empty. */
typedef struct {
    uint8_t *bytes;
    size_t length;
    bool mapped; /* else from malloc */
} oh_file;

/* "-" is standard input. The message names the file. */
oh_status oh_file_open(const char *path, oh_file *file, oh_error *err);
oh_file oh_file_from_bytes(const void *bytes, size_t length);
void oh_file_close(oh_file *file);
/* Lets the system drop the pages of a mapped file that were read so far. They stay readable. */
void oh_file_drop_pages(const oh_file *file);

bool oh_file_exists(const char *path);
/* The part after the last slash. */
const char *oh_path_name(const char *path);

/* A file that this process has opened is never replaced. This adds one that it only refers to. */
void oh_file_protect(const char *path);
/* Refuses such a file, and one that is read-only. */
oh_status oh_file_check_destination(const char *path, oh_error *err);
/* On failure, or on a signal, whatever was at `path` is still there. A replaced file keeps its
 * mode. */
oh_status oh_file_write(const char *path, const void *bytes, size_t length, oh_error *err);
