#include "harness/session/files.h"

#include "harness/base/text.h"

struct oh_open_file {
    struct oh_open_file *older;
    const char *path;
    oh_file file;
};

const oh_file *oh_files_add(oh_files *files, const char *path, oh_file file) {
    struct oh_open_file *entry = oh_arena_alloc(&files->arena, 1, sizeof *entry);
    *entry = (struct oh_open_file){files->newest, oh_arena_string(&files->arena, path), file};
    files->newest = entry;
    return &entry->file;
}

oh_status oh_files_get(oh_files *files, const char *path, const oh_file **file, oh_error *err) {
    for (const struct oh_open_file *entry = files->newest; entry; entry = entry->older) {
        *file = &entry->file;
        if (oh_equal(entry->path, path)) return OH_OK;
    }
    if (files->sealed) return oh_fail(err, OH_INVALID, "%s is not in the bundle", path);
    oh_file opened;
    OH_TRY(oh_file_open(path, &opened, err));
    *file = oh_files_add(files, path, opened);
    return OH_OK;
}

const char *oh_files_sibling(oh_files *files, const char *path, const char *name) {
    return oh_arena_printf(&files->arena, "%.*s%.*s", (int)(oh_path_name(path) - path), path,
                           (int)strcspn(name, " "), name);
}

const char *oh_files_beside(oh_files *files, const char *path, const char *names) {
    if (files->sealed || oh_equal(path, "-")) return NULL;
    for (; *names; names += strcspn(names, " "), names += strspn(names, " ")) {
        const char *sibling = oh_files_sibling(files, path, names);
        if (!oh_equal(sibling, path) && oh_file_exists(sibling)) return sibling;
    }
    return NULL;
}

void oh_files_close(oh_files *files) {
    for (struct oh_open_file *entry = files->newest; entry; entry = entry->older)
        oh_file_close(&entry->file);
    oh_arena_free(&files->arena);
    *files = (oh_files){0};
}
