#include "harness/memory/cards.h"

#include <ctype.h>

#include "harness/base/suggest.h"
#include "harness/base/text.h"

enum { UNSEEN = 0, UNSEEN_WITH_ECC = -1, LONGEST_KEY = 64, SHORTEST_START = 4 };
#define DIGITS "0123456789"

#define ROW(title, typed, capability, count, total, usable, part)                                  \
    {.name = title,                                                                                \
     .keys = typed,                                                                                \
     .compute_capability = capability,                                                             \
     .sms = count,                                                                                 \
     .total_mib = total,                                                                           \
     .usable_mib = usable,                                                                         \
     .is_part = part},
#define CARD(...) ROW(__VA_ARGS__, false)
#define PART(...) ROW(__VA_ARGS__, true)

const oh_card oh_cards[] = {
#include "harness/memory/cards.inc"
};
const int oh_card_count = OH_COUNT(oh_cards);

static const struct {
    int first_capability;
    const char *name;
    int64_t eager_mib, lazy_mib; /* before and after CUDA began to load kernels on first use */
    /* The driver's reserve, as on the cards of the table where it was seen: a fixed part, and a
     * part of the total. */
    int64_t reserve_mib, reserve_per_mille;
} generations[] = {
    /* On an H200, PyTorch 2.11 took 694 to 782 MiB, as kernels loaded. */
    {100, "Blackwell", 800, 800, 400, 5}, {90, "Hopper", 800, 800, 400, 5},
    {89, "Ada", 1500, 400, 400, 5},       {80, "Ampere", 1500, 400, 400, 5},
    {75, "Turing", 800, 300, 400, 5},     {70, "Volta", 800, 300, 0, 20},
    {60, "Pascal", 500, 200, 0, 12},      {50, "Maxwell", 250, 150, 0, 12},
    {0, "Kepler", 250, 150, 0, 12},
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
    const int i = generation_of(card->compute_capability);
    return (mib - generations[i].reserve_mib - mib * generations[i].reserve_per_mille / 1000) *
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

/* What follows `key` in the first of the card's keys that starts with it, or NULL. */
static const char *rest_of_key(const oh_card *card, const char *key) {
    for (const char *at = card->keys; at; at = strchr(at + 1, ' '))
        if (oh_starts_with(at + (*at == ' '), key)) return at + (*at == ' ') + strlen(key);
    return NULL;
}

/* "p100" is short for "p10016gb"; but "a400" is not for "a4000", nor "1050" for "1050ti". */
static bool makes_another_card(const char *rest) {
    static const char *const models[] = {"ada", "laptop", "super", "ti"};
    for (int i = 0; i < OH_COUNT(models); i++)
        if (oh_starts_with(rest, models[i])) return true;
    const size_t digits = strspn(rest, DIGITS);
    return digits && (*rest == '0' || !oh_starts_with(rest + digits, "gb"));
}

/* A slip of the hand swaps digits. Other digits name another card, which must not be suggested. */
static bool has_same_digits(const char *a, const char *b) {
    int surplus[10] = {0};
    for (; (a = strpbrk(a, DIGITS)); a++) surplus[*a - '0']++;
    for (; (b = strpbrk(b, DIGITS)); b++) surplus[*b - '0']--;
    return memcmp(surplus, (int[10]){0}, sizeof surplus) == 0;
}

static oh_status refuse_unknown(const char *typed, const char *key, oh_error *err) {
    oh_suggestion near = {.word = key};
    char keys[OH_COUNT(oh_cards)][LONGEST_KEY] = {0};
    for (int i = 0; i < oh_card_count; i++) {
        memcpy(keys[i], oh_cards[i].keys, strcspn(oh_cards[i].keys, " "));
        if (has_same_digits(key, keys[i])) oh_suggest_offer(&near, keys[i]);
    }
    return oh_fail(err, OH_INVALID,
                   "--card: '%s' is not in `ophunt cards`, so give its size with --memory%s", typed,
                   oh_suggest_phrase(&near));
}

static oh_status find_by_start(const char *typed, const char *key, const oh_card **card,
                               oh_error *err) {
    oh_text matches = {0};
    int count = 0;
    for (const oh_card *each = oh_cards; *key && each < oh_cards + oh_card_count; each++) {
        if (each->is_part || !rest_of_key(each, key)) continue;
        oh_text_printf(&matches, "%s%.*s (%s)", count++ ? ", " : "", (int)strcspn(each->keys, " "),
                       each->keys, each->name);
        *card = each;
    }
    if (count > 1) oh_error_set(err, "--card %s could be: %s", typed, matches.bytes);
    oh_text_free(&matches);
    if (count > 1) return OH_INVALID;
    const bool is_sure =
        count && strlen(key) >= SHORTEST_START && !makes_another_card(rest_of_key(*card, key));
    return is_sure ? OH_OK : refuse_unknown(typed, key, err);
}

/* Words of nvidia-smi's names that tell no two cards apart, and those that tell only a few. */
#define FILLER "nvidia geforce tesla gpu generation server workstation edition maxq"
#define BRANDS_AND_SOCKETS "gtx rtx sxm2 sxm3 sxm4 sxm6 pcie"

oh_status oh_card_find(const char *typed, const oh_card **card, oh_error *err) {
    static const char *const noise[] = {FILLER, FILLER " " BRANDS_AND_SOCKETS};
    char key[LONGEST_KEY];
    for (int pass = 0; pass < OH_COUNT(noise); pass++) {
        make_key(typed, noise[pass], key);
        for (*card = oh_cards; *key && *card < oh_cards + oh_card_count; ++*card)
            if (oh_has_word((*card)->keys, key)) return OH_OK;
    }
    return find_by_start(typed, key, card, err);
}
