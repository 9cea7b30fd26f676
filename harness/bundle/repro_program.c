/* The program has none of the user's code. It gives PyTorch's allocator the segments that it had
 * at the failure, each with its blocks and gaps, and makes the request that failed. */
#include <stdlib.h>

#include "harness/bundle/bundle.h"
#include "harness/recording/granted.h"
#include "harness/recording/layout.h"
#include "harness/report/recorded.h"

enum { HOLDERS_NAMED = 6, LINE_WIDTH = 96 };

static const char limit_code[] =
    "\n\n"
    "def take(size):\n"
    "    return torch.empty(size, dtype=torch.uint8, device=\"cuda\")\n"
    "\n\n"
    "# This program loads fewer libraries than the original, so the allocator is held to its "
    "room.\n"
    "total = torch.cuda.get_device_properties(0).total_memory\n"
    "if total <= CARD or \"--limit\" in sys.argv:\n"
    "    torch.cuda.set_per_process_memory_fraction(min(1.0, ROOM / total))\n"
    "\n";

static const char segments_code[] =
    "streams = {0: torch.cuda.default_stream()}\n"
    "held, gaps = [], []\n"
    "for count, stream, is_cut_up, pieces in SEGMENTS:\n"
    "    if stream not in streams:\n"
    "        streams[stream] = torch.cuda.Stream()\n"
    "    with torch.cuda.stream(streams[stream]):\n"
    "        for _ in range(count):\n"
    "            if is_cut_up:  # dropped at once, it leaves the one free block for the pieces\n"
    "                take(sum(map(abs, pieces)))\n"
    "            for size in pieces:\n"
    "                (held if size > 0 else gaps).append(take(abs(size)))\n"
    "gaps.clear()\n"
    "with torch.cuda.stream(streams.get(REQUEST_STREAM) or torch.cuda.Stream()):\n"
    "    take(REQUEST)\n"
    "print(\"It fits on this card; --limit makes the card as small as the original.\")\n";

static const char growth_code[] =
    "held = [take(HELD)]\n"
    "for step in range(STEPS):\n"
    "    held.append(take(LEFT_BY_EACH_STEP))\n"
    "print(\"It fits on this card; --limit makes the card as small as the original.\")\n";

/* Names come from a user's files; none may end its comment, or declare the file's encoding. */
static void add_comment(oh_text *out, const char *text) {
    oh_text_puts(out, *text ? "# " : "#");
    for (; *text; text++) oh_text_putc(out, *text >= ' ' && *text <= '~' ? *text : '?');
    oh_text_putc(out, '\n');
}

static void describe_failure(const oh_answer *a, const oh_words *limit, oh_text *out) {
    oh_document doc = {0};
    const oh_failure *failure = &a->run.failure;
    const oh_site *site = &failure->asker.site;
    oh_text words = {0};
    oh_words_quote(limit, &words);
    add_comment(out,
                "Runs out of memory as the reported program does, with none of its code or data.");
    add_comment(out, "");
    add_comment(out, "On a GPU:    python repro.py --limit");
    add_comment(out, oh_arena_printf(&doc.arena, "Without one: ophunt%s -- python repro.py%s",
                                     oh_text_string(&words), limit->count ? "" : " --limit"));
    add_comment(out, "");
    add_comment(out, oh_arena_printf(&doc.arena, "What %s: %s %s",
                                     failure->extrapolated ? "grows" : "fails",
                                     oh_report_line(&doc, site->file, site->line),
                                     oh_report_maker(&doc, site)));
    add_comment(out, "What is held then:");
    const oh_holders holders = oh_holders_as_shown(&failure->holders, &doc.arena);
    for (int i = 0; i < holders.count && i < HOLDERS_NAMED; i++) {
        const oh_holder *holder = &holders.items[i];
        add_comment(out,
                    oh_arena_printf(&doc.arena, "%12s  %s %s %s", oh_size_text(holder->bytes).text,
                                    oh_report_kind(holder->kind, true),
                                    oh_report_line(&doc, holder->site.file, holder->site.line),
                                    oh_report_maker(&doc, &holder->site)));
    }
    oh_text_free(&words);
    oh_document_free(&doc);
}

static void add_imports(const oh_recording *recording, oh_text *out) {
    const oh_pool_options options = oh_recording_pool_options(recording);
    oh_text_puts(out, "import os\nimport sys\n\nos.environ[\"PYTORCH_CUDA_ALLOC_CONF\"] = ");
    oh_text_printf(out, "\"expandable_segments:%s", options.expandable ? "True" : "False");
    if (options.max_split_bytes)
        oh_text_printf(out, ",max_split_size_mb:%" PRId64, options.max_split_bytes / OH_MIB);
    oh_text_puts(out, "\"\n\nimport torch\n\n");
}

static void add_card(const oh_answer *a, oh_text *out) {
    const oh_failure *failure = &a->run.failure;
    const int64_t device_free = a->run.findings->device_free;
    const int64_t context = a->run.gpus[failure->gpu].context;
    const int64_t room = device_free >= 0 && !failure->extrapolated
                             ? failure->usage.reserved + device_free
                         : a->target->limited ? a->settings.limit
                                              : failure->usage.reserved;
    const int64_t card = a->target->limited ? a->target->capacity : room + context;
    oh_text_printf(out,
                   "CARD = %" PRId64 "  # bytes\nROOM = %" PRId64
                   "  # of them, for PyTorch's allocator\n",
                   card, room);
}

/* A held piece is positive, and a gap negative. */
typedef OH_VECTOR(int64_t) pieces;

/* Neighbours that are held become one piece, but each must stay a request of its segment's pool. */
static void add_piece(pieces *list, int64_t bytes, bool is_held, bool is_small) {
    int64_t *last = list->count ? &list->items[list->count - 1] : NULL;
    const int64_t sign = is_held ? 1 : -1;
    const bool must_join =
        !is_small && last && (bytes <= OH_LARGEST_SMALL || llabs(*last) <= OH_LARGEST_SMALL);
    if (last && (must_join || (is_held && *last > 0))) {
        const int64_t joined = is_small ? oh_min(bytes, OH_LARGEST_SMALL - *last) : bytes;
        *last = (llabs(*last) + joined) * (is_held || *last > 0 ? 1 : -1);
        bytes -= joined;
    }
    for (int64_t part; bytes > 0; bytes -= part) {
        part = is_small ? oh_min(bytes, OH_LARGEST_SMALL) : bytes;
        *OH_PUSH(*list) = sign * part;
    }
}

static void write_segment(const oh_recording *recording, const oh_layout *layout,
                          const oh_placed_segment *segment, oh_text *out) {
    const oh_span *span = &segment->span;
    const bool is_small = span->small && span->bytes <= OH_GIB;
    pieces list = {0};
    int64_t used = 0;
    for (int i = 0; i < segment->block_count; i++) {
        const oh_placed_block *block = &layout->blocks.items[segment->first_block + i];
        const int64_t start = oh_max(used, (int64_t)(block->address - span->address));
        const int64_t end =
            oh_min(span->bytes, start + recording->allocations.items[block->allocation].granted);
        add_piece(&list, start - used, false, is_small);
        add_piece(&list, end - start, true, is_small);
        used = end;
    }
    add_piece(&list, span->bytes - used, false, is_small);
    const bool is_cut_up = list.count > 1 && !span->small && !span->expandable;
    oh_text_printf(out, "%d, %s, [", span->stream, is_cut_up ? "True" : "False");
    for (size_t i = 0, line_start = 0; i < (size_t)list.count; i++) {
        const bool wraps = out->length - line_start > LINE_WIDTH - 24;
        if (i) oh_text_puts(out, wraps ? ",\n        " : ", ");
        if (wraps) line_start = out->length;
        oh_text_printf(out, "%" PRId64, list.items[i]);
    }
    oh_text_putc(out, ']');
    free(list.items);
}

/* Segments that are alike share a line. */
static void add_segments(const oh_trace *run, oh_text *out) {
    oh_layout layout =
        oh_layout_after(run->recording, run->findings->failure_event, run->failure.gpu);
    oh_arena arena = {0};
    oh_map index = {0};
    oh_words texts = {0};
    int *counts = oh_alloc((size_t)layout.segments.count + 1, sizeof *counts);
    for (int i = 0; i < layout.segments.count; i++) {
        oh_text text = {0};
        write_segment(run->recording, &layout, &layout.segments.items[i], &text);
        if (oh_map_get(&index, text.bytes) < 0) {
            *OH_PUSH(texts) = oh_arena_string(&arena, text.bytes);
            oh_map_put(&index, texts.items[texts.count - 1], texts.count - 1);
        }
        counts[oh_map_get(&index, text.bytes)]++;
        oh_text_free(&text);
    }
    oh_text_puts(out, "# How many, their stream, whether to take each whole first, and its bytes: "
                      "held, or free if < 0.\n"
                      "SEGMENTS = [\n");
    for (int i = 0; i < texts.count; i++)
        oh_text_printf(out, "    (%d, %s),\n", counts[i], texts.items[i]);
    oh_text_puts(out, "]\n");
    free(counts);
    free(texts.items);
    oh_map_free(&index);
    oh_arena_free(&arena);
    oh_layout_free(&layout);
}

static void add_request(const oh_trace *run, oh_text *out) {
    const oh_recording *recording = run->recording;
    const oh_refusal *refusal =
        &recording->refusals.items[recording->events.items[run->findings->failure_event].subject];
    oh_text_printf(out, "REQUEST = %" PRId64 "\nREQUEST_STREAM = %d\n", run->failure.asker.bytes,
                   recording->allocations.items[refusal->allocation].stream);
}

/* A few more steps allow for blocks that the allocator packs more closely. */
static void add_growth(const oh_trace *run, oh_text *out) {
    const int64_t each = run->findings->rising->rise.peak_step;
    const int64_t steps =
        oh_min(run->growth.full_iteration + 1, run->failure.usage.allocated / each);
    oh_text_printf(out,
                   "HELD = %" PRId64 "  # all that does not grow, at a step's peak\n"
                   "LEFT_BY_EACH_STEP = %" PRId64 "\nSTEPS = %" PRId64 "\n",
                   run->failure.usage.reserved - steps * each, each, steps + steps / 10 + 2);
}

void oh_write_repro_program(const oh_answer *a, const oh_words *limit, oh_text *out) {
    const bool grows = a->run.failure.extrapolated;
    describe_failure(a, limit, out);
    add_imports(a->run.recording, out);
    add_card(a, out);
    if (grows) {
        add_growth(&a->run, out);
    } else {
        add_request(&a->run, out);
        add_segments(&a->run, out);
    }
    oh_text_puts(out, limit_code);
    oh_text_puts(out, grows ? growth_code : segments_code);
}
