#include "harness/recording/layout.h"
#include "harness/report/page_data.h"

enum { MOST_SEGMENTS = 4000, MOST_BLOCKS = 50000 };

/* Neighbours of one holder, or too thin to see, are drawn as one. */
typedef struct {
    int64_t offset, bytes;
    int holder;
} stretch;

static void add_stretch(json_t *blocks, const stretch *s) {
    if (!s->bytes) return;
    json_array_append_new(
        blocks, json_pack("[IIi]", (json_int_t)s->offset, (json_int_t)s->bytes, s->holder));
}

static json_t *blocks_json(const oh_recording *recording, const oh_layout *layout,
                           const oh_placed_segment *segment, const oh_page_holders *holders) {
    const int64_t too_thin = segment->span.bytes / 2000;
    json_t *blocks = json_array();
    stretch open = {0};
    for (int i = 0; i < segment->block_count; i++) {
        const oh_placed_block *placed = &layout->blocks.items[segment->first_block + i];
        const oh_allocation *block = &recording->allocations.items[placed->allocation];
        const stretch next = {.offset = (int64_t)(placed->address - segment->span.address),
                              .bytes = block->granted,
                              .holder = oh_page_holder_of(holders, block)};
        const bool alike =
            next.holder == open.holder || (open.bytes < too_thin && next.bytes < too_thin);
        if (open.bytes && open.offset + open.bytes == next.offset && alike) {
            open.bytes += next.bytes;
        } else {
            add_stretch(blocks, &open);
            open = next;
        }
    }
    add_stretch(blocks, &open);
    return blocks;
}

json_t *oh_segments_json(const oh_recording *recording, int event_count, int gpu,
                         const oh_page_holders *holders) {
    oh_layout layout = oh_layout_after(recording, event_count, gpu);
    json_t *listed = json_array();
    size_t block_count = 0;
    int64_t unlisted_bytes = 0;
    for (int i = 0; i < layout.segments.count; i++) {
        const oh_span *span = &layout.segments.items[i].span;
        json_t *blocks = blocks_json(recording, &layout, &layout.segments.items[i], holders);
        if (json_array_size(listed) == MOST_SEGMENTS ||
            block_count + json_array_size(blocks) > MOST_BLOCKS) {
            unlisted_bytes += span->bytes;
            json_decref(blocks);
            continue;
        }
        block_count += json_array_size(blocks);
        json_array_append_new(listed, json_pack("{sIsisbso}", "bytes", (json_int_t)span->bytes,
                                                "stream", span->stream, "expandable",
                                                span->expandable, "blocks", blocks));
    }
    oh_layout_free(&layout);
    return json_pack("{sosI}", "listed", listed, "unlisted_bytes", (json_int_t)unlisted_bytes);
}
