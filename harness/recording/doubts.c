#include "harness/recording/doubts.h"

#include "harness/recording/loops.h"

enum { PLACES_NAMED = 3 };

static void doubt_made_up(oh_trace *trace, bool sizes) {
    const oh_recording *recording = trace->recording;
    oh_text places = {0};
    int count = 0;
    for (int i = 0; i < recording->made_up.count; i++) {
        const oh_made_up *place = &recording->made_up.items[i];
        if (place->is_size != sizes || ++count > PLACES_NAMED) continue;
        oh_text_puts(&places, count > 1 ? ", " : "");
        if (place->file)
            oh_text_printf(&places, "%s:%d", place->file, place->line);
        else
            oh_text_puts(&places, "a library's line");
    }
    if (count > PLACES_NAMED) oh_text_printf(&places, " and %d more", count - PLACES_NAMED);
    if (count && sizes)
        oh_notes_add(&trace->warnings,
                     "Sizes at %s depend on values that the virtual GPU does not compute; the "
                     "verdict is for the largest that they can be.",
                     places.bytes);
    else if (count)
        oh_notes_add(
            &trace->warnings,
            "The program branched on a made-up value at %s; a real run may go another way.",
            places.bytes);
    oh_text_free(&places);
}

static void doubt_growth(oh_trace *trace) {
    const oh_loop *loop = trace->findings->rising;
    const int64_t full = trace->growth.full_iteration;
    if (!loop || trace->failure.happened || full < 0) return;
    if (trace->growth.gaps_may_fill_card) {
        oh_notes_add(&trace->warnings,
                     "What the steps that were left out keep would fill the card after about %s "
                     "steps. Gaps between those blocks can halve that, and so may end this run; "
                     "--iters all shows whether they do.",
                     oh_grouped_text(full).text);
        return;
    }
    if (oh_rise_is_slight(&loop->rise) && full > OH_LEAK_HORIZON) return;
    if (oh_rise_is_leak(&loop->rise))
        oh_notes_add(&trace->warnings,
                     "The leak fills the card if the loop runs for about %s steps.",
                     oh_grouped_text(full).text);
    else if (loop->cut && !loop->skipped)
        oh_notes_add(&trace->warnings,
                     "Memory was still growing when the loop was stopped, and its length is not "
                     "known; the card is full after about %s steps.",
                     oh_grouped_text(full).text);
}

void oh_add_doubts(oh_trace *trace) {
    doubt_growth(trace);
    doubt_made_up(trace, true);
    doubt_made_up(trace, false);
}
