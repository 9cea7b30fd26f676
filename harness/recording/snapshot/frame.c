#include "harness/recording/snapshot/frame.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>

#include "harness/base/file.h"

static bool has_any(const char *path, const char *const *parts) {
    for (; *parts; parts++)
        if (strstr(path, *parts)) return true;
    return false;
}

/* Without debugging information, newer releases give the binary as the file, and an offset in it as
 * the line. */
static bool is_binary(const char *name) {
    return !fnmatch("*.so.[0-9]*", name, 0) ||
           !fnmatch("python?(3*([.0-9])?([dt]))", name, FNM_EXTMATCH);
}

/* A Python script can have any name, so it is native code that is told by its own. */
static bool is_native(const char *path, const char *function, int64_t line) {
    const char *name = oh_path_name(path), *suffix = strrchr(name, '.');
    return line <= 0 || !*path || oh_equal(path, "??") || strpbrk(function, ":(?") ||
           is_binary(name) ||
           (suffix && oh_has_word("c cc cpp cxx cu cuh h hpp inc tcc o rs s S so", suffix + 1));
}

static bool is_standard_library(const char *path) {
    const bool on_windows = path[0] && path[1] == ':';
    return strstr(path, "/lib/python3") || strstr(path, "/lib64/python3") ||
           oh_starts_with(path, "<frozen ") ||
           (on_windows &&
            (strstr(path, "/Lib/") || (strcasestr(path, "python") && strstr(path, "/lib/"))));
}

static oh_code_owner owner_of(const char *path) {
    /* The last ones also find a PyTorch that was built in its own source tree. */
    static const char *const torch[] = {
        "-packages/torch/",     "/torch/nn/",          "/torch/autograd/", "/torch/optim/",
        "/torch/utils/_",       "/torch/utils/checkp", "/torch/_",         "/torch/cuda/",
        "/torch/functional.py", "/torch/distributed/", "/torch/amp/",      NULL};
    static const char *const library[] = {"/site-packages/", "/dist-packages/", "/torchinductor_",
                                          "<eval_with_key>", NULL};
    if (has_any(path, torch)) return OH_CODE_TORCH;
    if (has_any(path, library) || is_standard_library(path)) return OH_CODE_LIBRARY;
    return oh_equal(path, "<string>") ? OH_CODE_STRING : OH_CODE_USER;
}

static oh_activity activity_of(const oh_frame *frame) {
    const bool in_torch = frame->owner == OH_CODE_TORCH;
    if (in_torch && oh_has_word("backward _engine_run_backward unpack_hook", frame->function))
        return OH_DOING_BACKWARD;
    if (in_torch && strstr(frame->path, "/torch/optim/") && !oh_equal(frame->function, "__init__"))
        return OH_DOING_UPDATE;
    if (in_torch && oh_equal(frame->function, "_call_impl")) return OH_DOING_MODULE;
    if (in_torch && oh_equal(frame->function, "_apply")) return OH_DOING_SETUP;
    if (oh_has_word("__init__ from_pretrained load_state_dict load_file", frame->function))
        return OH_DOING_SETUP;
    return OH_DOING_ANYTHING;
}

/* The text between `prefix` and `suffix` in a C++ name, or NULL. */
static char *name_between(oh_arena *arena, const char *name, const char *prefix,
                          const char *suffix) {
    if (!oh_starts_with(name, prefix)) return NULL;
    const char *start = name + strlen(prefix);
    const size_t length = strcspn(start, ":<(");
    return oh_starts_with(start + length, suffix) ? oh_arena_copy(arena, start, length) : NULL;
}

static const char *operator_of(oh_arena *arena, const char *function) {
    char *name = name_between(arena, function, "at::_ops::", "::call(");
    for (char *at = name; at && *at; at++)
        if (at > name && at[0] == '_' && isupper((unsigned char)at[1])) {
            *at = 0; /* "add_Tensor" is an overload of "add" */
            break;
        }
    if (!name) name = name_between(arena, function, "torch::autograd::generated::", "::apply(");
    if (!name && oh_starts_with(function, "torch::autograd::AccumulateGrad::apply("))
        return "AccumulateGrad";
    return name;
}

oh_frame oh_frame_read(oh_arena *arena, const char *filename, const char *function, int64_t line) {
    if (is_native(filename, function, line)) {
        const bool in_engine = oh_starts_with(function, "torch::autograd::Engine::");
        return (oh_frame){.owner = OH_CODE_NATIVE,
                          .activity = in_engine ? OH_DOING_BACKWARD : OH_DOING_ANYTHING,
                          .function = function,
                          .operator_name = operator_of(arena, function)};
    }
    char *path = oh_arena_string(arena, filename);
    for (char *at = path; (at = strchr(at, '\\'));) *at = '/';
    oh_frame frame = {.owner = owner_of(path),
                      .path = path,
                      .function = function,
                      .line = line < INT_MAX ? (int)line : INT_MAX};
    frame.activity = activity_of(&frame);
    return frame;
}

void oh_file_names_add(oh_file_names *names, const char *path) {
    if (oh_map_get(&names->name_starts, path) >= 0) return;
    *OH_PUSH(names->paths) = path;
    oh_map_put(&names->name_starts, path, (int)(oh_path_name(path) - path));
}

static int count_folders(const char *path) {
    int count = 0;
    for (; *path; path++) count += *path == '/';
    return count;
}

static int shallowest_first(const void *left, const void *right) {
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    const int deeper = count_folders(a) - count_folders(b);
    return deeper ? deeper : strcmp(a, b);
}

static const char *after_folder(const char *path) {
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : path;
}

/* What is left without the folders that can name a person: the first two, or those down to a home
 * directory. */
static const char *impersonal_part(const char *path) {
    const char *part = after_folder(after_folder(after_folder(path)));
    for (const char *const *homes = (const char *[]){"/home/", "/users/", NULL}; *homes; homes++) {
        const char *found = strcasestr(path, *homes);
        if (found && after_folder(found + strlen(*homes)) > part)
            part = after_folder(found + strlen(*homes));
    }
    return part;
}

void oh_file_names_choose(oh_file_names *names) {
    if (!names->paths.count) return;
    qsort(names->paths.items, names->paths.count, sizeof(char *), shallowest_first);
    oh_map taken = {0};
    for (int i = 0; i < names->paths.count; i++) {
        const char *path = names->paths.items[i], *longest = impersonal_part(path);
        const char *name = oh_path_name(path);
        while (name > longest && oh_map_get(&taken, name) >= 0)
            for (name--; name > longest && name[-1] != '/';) name--;
        oh_map_put(&taken, name, i);
        oh_map_put(&names->name_starts, path, (int)(name - path));
    }
    oh_map_free(&taken);
}

const char *oh_file_names_get(const oh_file_names *names, const char *path) {
    return path + oh_map_get(&names->name_starts, path);
}

void oh_file_names_free(oh_file_names *names) {
    free(names->paths.items);
    oh_map_free(&names->name_starts);
}
