/* The cards that ophunt predicts for. */
#pragma once

#include "harness/base/size.h"

typedef struct {
    const char *name;
    const char *keys; /* what people type, in lower case and without punctuation */
    int compute_capability, sms;
    int64_t total_mib;  /* as nvidia-smi shows it */
    int64_t usable_mib; /* read it through oh_card_capacity */
    bool is_part; /* of a laptop, a system or a larger card: never offered as the smallest card */
} oh_card;

/* From the smallest to the largest. */
extern const oh_card oh_cards[];
extern const int oh_card_count;

oh_status oh_card_find(const char *typed, const oh_card **card, oh_error *err);
/* What CUDA can use, context included. */
int64_t oh_card_capacity(const oh_card *card);
bool oh_card_capacity_is_estimated(const oh_card *card);
const char *oh_generation_name(int compute_capability);
/* The context and the libraries' code, where CUDA loads kernels on first use or all at once. */
int64_t oh_context_bytes(int compute_capability, bool loads_lazily);
