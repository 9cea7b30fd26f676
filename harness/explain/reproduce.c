/* The log's card as ophunt's options, and the command that runs the program on it. */
#include <stdlib.h>

#include "harness/explain/diagnosis.h"
#include "harness/memory/cards.h"

#define DRIVERS_DIFFER_BY (16 * OH_MIB) /* with the rounding of a figure in GiB */
#define CROWDED_UP_TO (12 * OH_GIB)     /* more cards share each such size than the table lists */

/* Cards of one size and generation behave alike. */
static const oh_card *card_of_size(int64_t capacity) {
    const oh_card *found = NULL;
    if (capacity <= CROWDED_UP_TO) return NULL;
    for (const oh_card *card = oh_cards; card < oh_cards + oh_card_count; card++) {
        if (llabs(oh_card_capacity(card) - capacity) > DRIVERS_DIFFER_BY) continue;
        if (found && found->compute_capability != card->compute_capability) return NULL;
        if (!found) found = card;
    }
    return found && !oh_card_capacity_is_estimated(found) ? found : NULL;
}

static const char *in_mib(oh_log *log, int64_t bytes) {
    return oh_arena_printf(&log->arena, "%" PRId64 "MiB", (bytes + OH_MIB / 2) / OH_MIB);
}

void oh_card_options(oh_log *log, int64_t capacity, oh_words *options) {
    const oh_card *card = log->card                   ? log->card
                          : log->signs & OH_SIGN_ROCM ? NULL
                                                      : card_of_size(capacity);
    *OH_PUSH(*options) = card ? "--card" : "--memory";
    *OH_PUSH(*options) = card ? card->name : in_mib(log, capacity);
}

static int64_t reserved_bytes(const oh_log *log) {
    return oh_size_add(log->number[OH_SAYS_ALLOCATED], oh_log_idle_bytes(log));
}

int64_t oh_log_context_bytes(const oh_log *log) {
    const int64_t *says = log->number;
    if (says[OH_SAYS_ALLOCATED] < 0 || says[OH_SAYS_TOTAL] <= 0 || says[OH_SAYS_FREE] < 0)
        return -1;
    /* Where the message does not tell its process from others, all counts as context. */
    const int64_t own = says[OH_SAYS_OWN] >= 0
                            ? says[OH_SAYS_OWN]
                            : oh_max(0, says[OH_SAYS_TOTAL] - says[OH_SAYS_FREE]);
    return own > reserved_bytes(log) && own <= says[OH_SAYS_TOTAL] ? own - reserved_bytes(log) : -1;
}

int64_t oh_log_others_bytes(const oh_log *log) {
    const int64_t *says = log->number;
    if (says[OH_SAYS_OWN] < 0 || says[OH_SAYS_TOTAL] <= 0 || says[OH_SAYS_FREE] < 0) return -1;
    return oh_max(0, oh_max(0, says[OH_SAYS_TOTAL] - says[OH_SAYS_FREE]) - says[OH_SAYS_OWN]);
}

/* The name goes into a command that people paste, so it must be plain. */
static const char *script_of(const oh_log *log) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    for (int i = 0; i < log->frame_count; i++) {
        const oh_frame *frame = &log->frames[i];
        if (!frame->is_users) continue;
        const char *name = oh_path_last_part(frame->file);
        const bool is_main = oh_equal(frame->function, "module") || name == frame->file;
        const bool is_script = oh_ends_with(name, ".py") && !strstr(frame->file, "ipykernel");
        return is_main && is_script && *name != '-' && !name[strspn(name, plain)] ? name : NULL;
    }
    return NULL;
}

const char *oh_command_to_reproduce(oh_log *log, const oh_diagnosis *diagnosis, int64_t capacity) {
    const bool is_server =
        log->application == OH_UNDER_VLLM || log->application == OH_UNDER_COMFYUI;
    if (log->framework != OH_FROM_PYTORCH || !oh_error_is_on_gpu(log->error) || is_server ||
        (log->signs & OH_SIGN_APPLE) || diagnosis->cause == OH_CAUSE_NOT_OOM)
        return NULL;
    oh_words words = {0};
    if (capacity >= OH_MIB && capacity <= OH_SIZE_LIMIT)
        oh_card_options(log, capacity, &words);
    else
        oh_words_add(&words, (const char *[]){"--card", "CARD"}, 2);
    const int64_t others =
        oh_log_others_bytes(log) >= 0 ? oh_log_others_bytes(log) : oh_log_context_bytes(log);
    if (diagnosis->cause == OH_CAUSE_OTHER_PROCESS && others > 0 && others <= OH_SIZE_LIMIT)
        oh_words_add(&words, (const char *[]){"--others", in_mib(log, others)}, 2);
    const char *script = script_of(log);
    oh_words_add(&words, (const char *[]){"--", "python", script ? script : "SCRIPT.py"}, 3);
    oh_text line = {0};
    oh_words_quote(&words, &line);
    const char *command = oh_arena_printf(&log->arena, "ophunt%s", line.bytes);
    oh_text_free(&line);
    free(words.items);
    return command;
}
