/* A pasted log, cleaned, and the patterns that search it. */
#pragma once

#include "harness/base/file.h"
#include "harness/base/text.h"

typedef enum { OH_GAP_NONE, OH_GAP_SPACE, OH_GAP_LINE } oh_gap;

/* The paste without colours, quoting, prefixes and escapes. */
typedef struct {
    oh_text words;  /* with one space or line end between them */
    oh_text packed; /* without any space, so that wrapping does not matter */
    oh_text folded; /* the same in lower case */
    oh_text gaps;   /* the oh_gap before each byte of `packed`, and one after the last */
} oh_paste;

/* Offsets in `packed`. */
typedef struct {
    size_t start, end;
} oh_span;

/* paste.c */
oh_status oh_paste_clean(const oh_file *file, oh_paste *paste, oh_error *err);
void oh_paste_free(oh_paste *paste);
oh_span oh_paste_whole(const oh_paste *paste);
/* Up to `length` bytes from an offset on, or before it. */
oh_span oh_paste_after(const oh_paste *paste, size_t start, size_t length);
oh_span oh_paste_before(size_t end, size_t length);
/* With its spaces back. */
const char *oh_paste_text(const oh_paste *paste, oh_span span, oh_arena *arena);
/* The end of the letters, digits and underscores that start there. */
size_t oh_paste_word_end(const oh_paste *paste, size_t start);

/* What a pattern can read. */
typedef enum {
    OH_SAYS_GPU,
    OH_SAYS_OP_INDEX,
    OH_SAYS_PROCESS, /* the largest of the others */
    OH_SAYS_LINE,
    OH_SAYS_TOKENS, /* the longest sequence that vLLM has room for */
    OH_SAYS_COUNTS,
    /* Sizes. */
    OH_SAYS_REQUESTED = OH_SAYS_COUNTS,
    OH_SAYS_TOTAL,
    OH_SAYS_FREE,
    OH_SAYS_ALLOCATED,
    OH_SAYS_RESERVED,   /* with the allocated */
    OH_SAYS_IDLE,       /* cached, without them */
    OH_SAYS_OWN,        /* the whole process */
    OH_SAYS_ALLOWED,    /* a configured cap */
    OH_SAYS_POOL,       /* TensorFlow's Limit */
    OH_SAYS_FREE_FIRST, /* before the framework started */
    OH_SAYS_TRACKED,    /* Caffe2's last tracking line */
    OH_SAYS_NEEDED,     /* by a whole XLA computation */
    OH_SAYS_METAL,      /* this process's, outside PyTorch's allocator */
    OH_SAYS_SMI_USED,
    OH_SAYS_SMI_TOTAL,
    OH_SAYS_OTHERS, /* named in the message */
    OH_SAYS_NUMBERS,
    /* The rest are text. */
    OH_SAYS_OP = OH_SAYS_NUMBERS,
    OH_SAYS_OUTPUT,
    OH_SAYS_INPUT,
    OH_SAYS_NODE,
    OH_SAYS_SHAPE,
    OH_SAYS_TYPE,
    OH_SAYS_FIELDS,
} oh_log_field;

typedef struct {
    oh_span span;
    oh_span field[OH_SAYS_FIELDS]; /* empty where the pattern has no such field */
    int64_t number[OH_SAYS_NUMBERS];
} oh_match;

/* pattern.c. In a pattern, spaces mean nothing and a small letter matches its capital too. "~"
 * skips a little, "^" is the edge of a word, "$" the end of a line, and "{name}" reads a field.
 * It starts with literal text, which must lie in `within`. `match` may be NULL. */
bool oh_find_first(const oh_paste *paste, oh_span within, const char *pattern, oh_match *match);
bool oh_find_last(const oh_paste *paste, oh_span within, const char *pattern, oh_match *match);
/* The last match of any of `patterns`, which are separated by "|". */
bool oh_find_any(const oh_paste *paste, oh_span within, const char *patterns, oh_match *match);
/* Reads a number with an optional unit from packed text, and gives its end or NULL. */
const char *oh_log_size(const char *at, int64_t *bytes);
