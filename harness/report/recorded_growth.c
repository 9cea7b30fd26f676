#include "harness/report/recorded.h"

#define TEXT(...) oh_arena_printf(&doc->arena, __VA_ARGS__)
#define SIZE(bytes) oh_size_text(bytes).text

static const struct {
    const char *name, *story, *cure;
} causes[] = {
    [OH_RISE_INPUT] = {.name = "larger-inputs"},
    [OH_RISE_CACHE] = {.name = "cache"},
    [OH_RISE_GRAPH] = {"kept-with-graph", "a loss or an output is kept, and its graph with it",
                       "keep loss.item() or output.detach().cpu(), not the tensor"},
    [OH_RISE_NO_GRAD] = {"no-no-grad", "results are kept with a graph that no backward pass frees",
                         "run the loop under torch.no_grad(), and keep only .item() or .cpu()"},
    [OH_RISE_CTX] = {"stored-on-ctx", "an autograd.Function stores a tensor on ctx",
                     "pass it to ctx.save_for_backward()"},
    [OH_RISE_TENSORS] = {"kept", "something keeps them, such as a list or a running sum",
                         "keep only .item() or .detach().cpu()"},
    [OH_RISE_GATHERED] =
        {"gathered", "results are gathered on the GPU, and copied each time",
         "move each to the CPU first; for the Trainer, set eval_accumulation_steps"},
};

const char *oh_rise_name(oh_rise_cause cause) {
    return causes[cause].name;
}

const char *oh_rise_cure(oh_rise_cause cause) {
    return causes[cause].cure;
}

/* A run that fails early has too few steps to show anything. */
const oh_trace *oh_rising_trace(const oh_answer *a) {
    return a->run.findings->rising && !a->need->findings->rising ? &a->run : a->need;
}

static const char *describe_holder(oh_document *doc, const oh_site *site) {
    oh_site layers = *site;
    if (site->module && strchr(site->module, '.'))
        layers.module = oh_module_pattern(site->module, &doc->arena);
    const char *maker = oh_report_maker(doc, &layers);
    if (!site->file) return *maker ? maker : "a place that is not known";
    return TEXT("%s:%d%s", site->file, site->line, *maker ? TEXT(" (%s)", maker) : "");
}

static const char *describe_rate(oh_document *doc, const oh_loop *loop) {
    const int64_t bytes = loop->rise.bytes;
    return TEXT("%s bytes%s in each %s", oh_grouped_text(bytes).text,
                bytes >= OH_MIB ? TEXT(" (%s)", SIZE(bytes)) : "", oh_turn_noun(loop, 1));
}

static bool is_same_line(const oh_site *a, const oh_site *b) {
    return a->line == b->line && oh_equal(a->file ? a->file : "", b->file ? b->file : "");
}

static void add_leak(oh_document *doc, const oh_trace *trace) {
    const oh_loop *loop = trace->findings->rising;
    const oh_rise *rise = &loop->rise;
    const oh_site *top = &trace->growth.holder;
    if (oh_rise_is_slight(rise) && !trace->failure.extrapolated) {
        oh_document_add(doc, OH_DETAIL, "a slight leak: %s, from %s; keep .item(), not the tensor",
                        describe_rate(doc, loop), describe_holder(doc, top));
        return;
    }
    bool one_line = true;
    for (int i = 0; i < rise->holders.count; i++)
        one_line &= is_same_line(&rise->holders.items[i].site, top);
    oh_document_add(doc, OH_DETAIL, "a leak: %s, %sfrom %s", describe_rate(doc, loop),
                    one_line ? "" : "most of it ", describe_holder(doc, top));
    const bool has_graph = rise->cause == OH_RISE_GRAPH || rise->cause == OH_RISE_NO_GRAD;
    const bool names_end =
        has_graph && rise->last_made.file && !is_same_line(&rise->last_made, top);
    oh_document_add(
        doc, OH_DETAIL, "%s%s: %s", causes[rise->cause].story,
        names_end ? TEXT(" (it ends at %s:%d)", rise->last_made.file, rise->last_made.line) : "",
        causes[rise->cause].cure);
}

static void add_rise(oh_document *doc, const oh_trace *trace) {
    const oh_loop *loop = trace->findings->rising;
    if (oh_rise_is_leak(&loop->rise))
        add_leak(doc, trace);
    else if (loop->rise.cause == OH_RISE_CACHE)
        oh_document_add(doc, OH_DETAIL, "no leak: a cache at %s grows by %s",
                        describe_holder(doc, &trace->growth.holder), describe_rate(doc, loop));
    else
        oh_document_add(doc, OH_DETAIL, "no leak: memory grows because the inputs do");
}

void oh_report_recorded_growth(oh_document *doc, const oh_answer *a) {
    const oh_trace *trace = oh_rising_trace(a);
    const oh_growth *growth = &trace->growth;
    if (trace->findings->rising) {
        add_rise(doc, trace);
    } else if (growth->trend == OH_WARM_UP) {
        const char *late = oh_report_split(doc, growth->late, true);
        oh_document_add(doc, OH_DETAIL, "warm-up, not a leak: memory is level from %s %d on%s",
                        oh_turn_noun(trace->findings->loops, 1), growth->level_from,
                        late ? TEXT("; what came late: %s", late) : "");
    } else if (growth->trend == OH_FOLLOWS_INPUT) {
        oh_document_add(doc, OH_DETAIL, "no leak: memory goes up and down from step to step");
    }
}
