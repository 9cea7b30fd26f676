/* The sandbox's own processes, network and mounts. Only the warden calls these. */
#pragma once

#include "harness/base/alloc.h"
#include "harness/sandbox/sandbox.h"

typedef struct {
    char *path;
    unsigned long flags; /* MS_RDONLY and MS_NOEXEC, as they are outside */
} oh_mount;

/* Each comes after the one that it lies in. */
typedef OH_VECTOR(oh_mount) oh_mounts;

/* The caller's next child is the first process in them. */
oh_status oh_namespaces_enter(const oh_sandbox *sandbox, oh_error *err);
/* In that child. Unless writes are allowed, makes all but the scratch folder read-only, and lists
 * the mounts. */
oh_status oh_namespaces_mount(const oh_sandbox *sandbox, oh_mounts *mounts, oh_error *err);
/* overlay.c: puts a writable overlay of each of those under the view's root. */
oh_status oh_overlay_mount(const oh_sandbox *sandbox, const oh_mounts *mounts, const oh_view *view,
                           oh_error *err);
