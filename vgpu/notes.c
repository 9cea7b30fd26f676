#include "vgpu/notes.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "vgpu/card.h"

enum { KINDS = OH_VGPU_PROBLEM + 1, MOST_NOTES = 64, LONGEST_NOTE = 320 };
/* Being wrong by the whole of a smaller estimate stays well inside the band of `tight`. */
enum { WARNING_PERCENT = 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char notes[KINDS][MOST_NOTES][LONGEST_NOTE];
static int counts[KINDS];

/* Whether it is new. */
static bool add(oh_vgpu_note_kind kind, const char *text) {
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < counts[kind] && strcmp(notes[kind][at], text) != 0) at++;
    const bool is_new = at == counts[kind] && at < MOST_NOTES;
    if (is_new) snprintf(notes[kind][counts[kind]++], LONGEST_NOTE, "%s", text);
    pthread_mutex_unlock(&lock);
    return is_new;
}

void oh_notes_add(oh_vgpu_note_kind kind, const char *format, ...) {
    char text[LONGEST_NOTE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    add(kind, text);
}

void oh_notes_estimate(const char *what, int64_t bytes) {
    oh_notes_add(OH_VGPU_ASSUMPTION, "The size of %s comes from a formula.", what);
    if (bytes > oh_twin_card()->capacity / 100 * WARNING_PERCENT)
        oh_notes_add(OH_VGPU_WARNING,
                     "The size of %s is only estimated, and is over %d%% of the card.", what,
                     WARNING_PERCENT);
}

int oh_notes_missing(const char *call, int status) {
    if (add(OH_VGPU_MISSING, call))
        fprintf(stderr, "ophunt: the virtual GPU does not provide %s\n", call);
    return status;
}

void oh_vgpu_add_note(oh_vgpu_note_kind kind, const char *text) {
    if ((unsigned)kind < KINDS) add(kind, text);
}

const char *oh_vgpu_note(oh_vgpu_note_kind kind, int index) {
    pthread_mutex_lock(&lock);
    const bool exists = (unsigned)kind < KINDS && index >= 0 && index < counts[kind];
    pthread_mutex_unlock(&lock);
    return exists ? notes[kind][index] : NULL;
}
