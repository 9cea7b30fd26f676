#include "harness/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void oh_error_set(oh_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
}

void oh_error_prefix(oh_error *err, const char *format, ...) {
    const oh_error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text / 2, format, args);
    va_end(args);
    const size_t used = strlen(err->text);
    const size_t room = sizeof err->text - used;
    snprintf(err->text + used, room, ": %.*s", (int)room - 3, cause.text);
}
