#include "harness/memory/cards.h"

#include <ctype.h>

#include "harness/base/suggest.h"
#include "harness/base/text.h"

enum { UNSEEN = 0, UNSEEN_WITH_ECC = -1, LONGEST_KEY = 64 };

const oh_card oh_cards[] = {
#include "harness/memory/cards.inc"
};
const int oh_card_count = OH_COUNT(oh_cards);

static const struct {
    int first_capability;
    const char *name;
    int64_t eager_mib, lazy_mib; /* before and after CUDA began to load kernels on first use */
    int64_t reserve_per_mille;   /* the driver's, as on the cards of the table where it was seen */
} generations[] = {
    /* On an H200, PyTorch 2.11 took 694 to 782 MiB, as kernels loaded. */
    {100, "Blackwell", 800, 800, 30}, {90, "Hopper", 800, 800, 30},  {89, "Ada", 1500, 400, 30},
    {80, "Ampere", 1500, 400, 30},    {75, "Turing", 800, 300, 40},  {70, "Volta", 800, 300, 20},
    {60, "Pascal", 500, 200, 12},     {50, "Maxwell", 250, 150, 12}, {0, "Kepler", 250, 150, 12},
};

static int generation_of(int compute_capability) {
    int i = 0;
    while (i < OH_COUNT(generations) - 1 && compute_capability < generations[i].first_capability)
        i++;
    return i;
}

const char *oh_generation_name(int compute_capability) {
    return generations[generation_of(compute_capability)].name;
}

int64_t oh_context_bytes(int compute_capability, bool loads_lazily) {
    const int i = generation_of(compute_capability);
    return (loads_lazily ? generations[i].lazy_mib : generations[i].eager_mib) * OH_MIB;
}

bool oh_card_capacity_is_estimated(const oh_card *card) {
    return card->usable_mib <= UNSEEN;
}

int64_t oh_card_capacity(const oh_card *card) {
    if (!oh_card_capacity_is_estimated(card)) return card->usable_mib * OH_MIB;
    /* ECC takes a sixteenth of GDDR memory. */
    const int64_t mib =
        card->total_mib - (card->usable_mib == UNSEEN_WITH_ECC ? card->total_mib / 16 : 0);
    return (mib -
            mib * generations[generation_of(card->compute_capability)].reserve_per_mille / 1000) *
           OH_MIB;
}

/* Lower-case letters and digits, without the space-separated `noise`. */
static void make_key(const char *typed, const char *noise, char key[LONGEST_KEY]) {
    size_t length = 0;
    for (; *typed && length < LONGEST_KEY - 1; typed++)
        if (isalnum((uint8_t)*typed)) key[length++] = (char)tolower((uint8_t)*typed);
    key[length] = 0;
    for (size_t width; *noise; noise += width + (noise[width] != 0)) {
        width = strcspn(noise, " ");
        char *found = memmem(key, strlen(key), noise, width);
        if (found) memmove(found, found + width, strlen(found + width) + 1);
    }
}

static bool has_key_that_starts(const oh_card *card, const char *key) {
    for (const char *at = card->keys; at; at = strchr(at + 1, ' '))
        if (oh_starts_with(at + (*at == ' '), key)) return true;
    return false;
}

oh_status oh_card_find(const char *typed, const oh_card **card, oh_error *err) {
    static const char *const noise[] = {"nvidia geforce tesla",
                                        "nvidia geforce tesla gtx rtx sxm2 sxm3 sxm4 pcie"};
    char key[LONGEST_KEY];
    for (int pass = 0; pass < OH_COUNT(noise); pass++) {
        make_key(typed, noise[pass], key);
        for (*card = oh_cards; *key && *card < oh_cards + oh_card_count; ++*card)
            if (oh_has_word((*card)->keys, key)) return OH_OK;
    }
    oh_text matches = {0};
    oh_suggestion near = {.word = key};
    char keys[OH_COUNT(oh_cards)][LONGEST_KEY] = {0};
    int count = 0;
    for (int i = 0; i < oh_card_count; i++) {
        memcpy(keys[i], oh_cards[i].keys, strcspn(oh_cards[i].keys, " "));
        oh_suggest_offer(&near, keys[i]);
        if (!*key || !has_key_that_starts(&oh_cards[i], key)) continue;
        oh_text_printf(&matches, "%s%s (%s)", count++ ? ", " : "", keys[i], oh_cards[i].name);
        *card = &oh_cards[i];
    }
    /* "1050" is not short for the larger "1050ti". */
    const bool sure = count == 1 && !oh_ends_with((*card)->name, " Ti") && strlen(key) >= 4;
    if (count > 1) oh_error_set(err, "--card %s could be: %s", typed, matches.bytes);
    if (count <= 1 && !sure)
        oh_error_set(err, "--card: '%s' is not in `ophunt cards`, so give its size with --memory%s",
                     typed, oh_suggest_phrase(&near));
    oh_text_free(&matches);
    return sure ? OH_OK : OH_INVALID;
}
