#include "harness/report/recorded.h"

#define TEXT(...) oh_arena_printf(&doc->arena, __VA_ARGS__)

const char *oh_report_line(oh_document *doc, const char *file, int line) {
    return file ? TEXT("%s:%d", file, line) : "";
}

const char *oh_report_maker(oh_document *doc, const oh_site *site) {
    const char *module = site->module;
    /* The children of an outermost nn.Sequential have only numbers, which `*` may stand for. */
    if (module && oh_equal(module, "*")) module = NULL;
    if (module && !module[strspn(module, "0123456789.*")]) module = TEXT("module %s", module);
    if (*site->type && module) return TEXT("%s in %s", site->type, module);
    return module ? module : site->type;
}

const char *oh_turn_noun(const oh_loop *loop, int64_t count) {
    if (loop && !loop->trains && loop->over_loader) return count == 1 ? "batch" : "batches";
    if (loop && !loop->trains) return count == 1 ? "turn" : "turns";
    return count == 1 ? "step" : "steps";
}

static const char *name_loop(oh_document *doc, const oh_loop *loop) {
    return loop->file ? TEXT("the loop at %s:%d", loop->file, loop->line) : "a loop";
}

const char *oh_report_step(oh_document *doc, const oh_loop *loop, int64_t step) {
    const char *numbered = TEXT("%s %s", oh_turn_noun(loop, 1), oh_grouped_text(step).text);
    return loop->trains || !loop->file ? numbered
                                       : TEXT("%s of %s", numbered, name_loop(doc, loop));
}

static const char *name_part(const oh_moment *moment) {
    switch (moment->site.phase) {
    case OH_PHASE_FORWARD:
        return moment->in_eval ? "a forward pass in eval mode" : "the forward pass";
    case OH_PHASE_BACKWARD: return "the backward pass";
    case OH_PHASE_UPDATE: return "the update";
    default: return NULL;
    }
}

static const char *name_time(oh_document *doc, const oh_moment *moment) {
    const char *part = name_part(moment);
    const oh_loop *loop = moment->loop;
    if (moment->site.phase == OH_PHASE_SETUP) return "in the set-up";
    if (!loop && moment->site.phase == OH_PHASE_FORWARD && moment->in_eval)
        return TEXT("in %s", part);
    if (!loop) return part ? TEXT("in %s of the first step", part) : "";
    if (moment->after_loop)
        return TEXT("%safter %s", moment->in_eval ? "in evaluation, " : "",
                    loop->trains ? TEXT("training %s", oh_report_step(doc, loop, moment->step - 1))
                                 : name_loop(doc, loop));
    const char *step = oh_report_step(doc, loop, moment->step);
    return part && loop->trains ? TEXT("in %s of %s", part, step) : TEXT("in %s", step);
}

const char *oh_report_moment(oh_document *doc, const oh_moment *moment) {
    const char *time = name_time(doc, moment);
    if (!moment->site.file) return time;
    return TEXT("at %s:%d%s%s", moment->site.file, moment->site.line, *time ? ", " : "", time);
}

const char *oh_module_pattern(const char *module, oh_arena *arena) {
    if (!module) return NULL;
    char *pattern = oh_arena_string(arena, module), *out = pattern;
    for (const char *part = module; *part;) {
        const size_t length = strcspn(part, "./");
        const bool is_number = length && strspn(part, "0123456789") == length;
        out = is_number ? mempcpy(out, "*", 1) : mempcpy(out, part, length);
        part += length;
        if (*part) *out++ = *part++;
    }
    *out = '\0';
    return pattern;
}
