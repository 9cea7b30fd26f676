#include "harness/base/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "harness/base/size.h"

enum { LONGEST_WORD = 96 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edits from a to b; swapping two neighbours is one edit. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int rows[3][LONGEST_WORD + 1] = {{0}};
    for (int j = 0; j <= b_length; j++) rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            int64_t cost = oh_min(oh_min(above[j], row[j - 1]) + 1,
                                  above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                cost = oh_min(cost, two_above[j - 2] + 1);
            row[j] = (int)cost;
        }
    }
    return rows[a_length % 3][b_length];
}

void oh_suggest_offer(oh_suggestion *suggestion, const char *candidate) {
    const size_t typed = strlen(suggestion->word), length = strlen(candidate);
    if (typed > LONGEST_WORD || length > LONGEST_WORD) return;
    const int distance = edit_distance(suggestion->word, (int)typed, candidate, (int)length);
    if (distance > oh_min(3, 1 + (int64_t)typed / 4)) return;
    if (suggestion->best && distance >= suggestion->distance) return;
    suggestion->best = candidate;
    suggestion->distance = distance;
}

const char *oh_suggest_phrase(oh_suggestion *suggestion) {
    if (!suggestion->best) return "";
    snprintf(suggestion->phrase, sizeof suggestion->phrase, "; did you mean '%s'?",
             suggestion->best);
    return suggestion->phrase;
}
