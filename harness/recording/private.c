#include "harness/recording/private.h"

#include <ctype.h>
#include <stdlib.h>

#include "harness/base/file.h"
#include "harness/base/size.h"

static bool is_slash(char c) {
    return c == '/' || c == '\\';
}

static bool leaves_working_folder(const char *path) {
    const bool on_drive = isalpha((unsigned char)path[0]) && path[1] == ':' && is_slash(path[2]);
    /* The last two are what a home looks like from a working folder at the root. */
    return is_slash(path[0]) || on_drive || oh_starts_with(path, "~/") ||
           oh_starts_with(path, "../") || oh_starts_with(path, "..\\") ||
           oh_starts_with(path, "home/") || oh_starts_with(path, "Users/");
}

static const char *last_part(const char *path, const char *end) {
    while (end > path && !is_slash(end[-1])) end--;
    return end;
}

/* As from a working folder that lies above the user's home. */
static bool passes_through_home(const char *path) {
    const char *home = getenv("HOME"), *name = home ? oh_path_name(home) : "";
    const size_t length = strlen(name);
    for (const char *at = path; length && (at = strstr(at, name)); at++)
        if ((at == path || is_slash(at[-1])) && is_slash(at[length])) return true;
    return false;
}

const char *oh_public_path(const char *path) {
    return path && (leaves_working_folder(path) || passes_through_home(path))
               ? last_part(path, path + strlen(path))
               : path;
}

void oh_text_add_public(oh_text *out, const char *sentence) {
    static const char gaps[] = " \t\"'`=(),;";
    while (*sentence && *sentence != '\n') {
        const char *end =
            sentence + oh_min((int64_t)strcspn(sentence, gaps), (int64_t)strcspn(sentence, "\n"));
        const bool is_path = end - sentence > 1 && leaves_working_folder(sentence);
        const char *start = is_path ? last_part(sentence, end) : sentence;
        sentence = end + strspn(end, gaps);
        oh_text_add(out, start, (size_t)(sentence - start));
    }
}
