/* A view without mounts: a tree of copies, made as a program changes things. A folder's copy holds
 * a stand-in for each of its entries: a marked link to the original. Removing or renaming a file is
 * then doing that to its stand-in. Functions return 0 or an errno. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    const char *scratch; /* whatever lies in this folder is the program's own */
    char root[PATH_MAX]; /* the copy of "/" */
    bool changed;        /* else there is no copy yet */
} oh_shadow;

typedef struct {
    char seen[PATH_MAX];     /* as the program knows it, without links or dots; "" for "/" */
    char entry[PATH_MAX];    /* where its name is: a stand-in, or the same as `real` */
    char real[PATH_MAX];     /* where its content is, or would be made */
    char stand_in[PATH_MAX]; /* the last one on the way there */
    bool indirect;           /* the way was not the one that the path spells */
} oh_place;

/* Follows an absolute path as the kernel would for `process`. Its last part need not exist. */
int oh_shadow_find(oh_shadow *shadow, pid_t process, const char *path, bool follow_last,
                   oh_place *place);
bool oh_shadow_owns(const oh_shadow *shadow, const char *real);
/* A path under the root as the program knows it; any other as it is. */
const char *oh_shadow_as_seen(const oh_shadow *shadow, const char *real);

/* Copies the folders on the way, so that `entry` is the program's own. */
int oh_shadow_own_name(oh_shadow *shadow, oh_place *place);
/* Also copies the folder or file itself, so that `real` is. `emptied`: its bytes are not needed. */
int oh_shadow_own_content(oh_shadow *shadow, oh_place *place, bool emptied);
