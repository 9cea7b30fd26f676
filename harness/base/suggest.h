/* "Did you mean": finds the candidate nearest to a mistyped word. */
#pragma once

/* Start with {.word = typed}, then offer every candidate. */
typedef struct {
    const char *word;
    const char *best; /* NULL while nothing is near enough */
    int distance;
    char phrase[160];
} oh_suggestion;

void oh_suggest_offer(oh_suggestion *suggestion, const char *candidate);
/* "; did you mean 'best'?", or "". */
const char *oh_suggest_phrase(oh_suggestion *suggestion);
