/* What one frame of a snapshot's stack says. Snapshots mix Python's frames with those of C++. */
#pragma once

#include "harness/base/map.h"
#include "harness/base/text.h"

typedef enum {
    OH_CODE_NATIVE,
    OH_CODE_TORCH,
    OH_CODE_LIBRARY, /* other packages, the standard library, and what compilers generate */
    OH_CODE_STRING,  /* run by `python -c`, or by exec() in a library */
    OH_CODE_USER,
} oh_code_owner;

/* What the program is doing while that frame is on the stack. Of several, the last here counts. */
typedef enum {
    OH_DOING_ANYTHING,
    OH_DOING_SETUP,
    OH_DOING_MODULE, /* the call of an nn.Module */
    OH_DOING_UPDATE,
    OH_DOING_BACKWARD,
} oh_activity;

typedef struct {
    oh_code_owner owner;
    oh_activity activity;
    const char *path; /* with forward slashes */
    const char *function;
    const char *operator_name; /* of a native frame: "addmm", "MmBackward0"; or NULL */
    int line;
} oh_frame;

/* Its strings are `function`, or in the arena. */
oh_frame oh_frame_read(oh_arena *arena, const char *filename, const char *function, int64_t line);

/* The user's files, under names that hold no more of their paths than tells them apart. */
typedef struct {
    OH_VECTOR(const char *) paths; /* borrowed */
    oh_map name_starts;            /* by path: where in it the name starts */
} oh_file_names;

void oh_file_names_add(oh_file_names *names, const char *path);
/* After the last path has been added. */
void oh_file_names_choose(oh_file_names *names);
const char *oh_file_names_get(const oh_file_names *names, const char *path);
void oh_file_names_free(oh_file_names *names);
