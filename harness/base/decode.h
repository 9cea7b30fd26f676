/* Text as people save and paste it. */
#pragma once

#include "harness/base/text.h"

/* Whether the first bytes look like UTF-8, Latin-1 or UTF-16 text. */
bool oh_looks_like_text(const uint8_t *bytes, size_t length);
/* Appends it as UTF-8 with "\n" line ends, no byte-order mark and plain spaces. */
void oh_decode_text(const uint8_t *bytes, size_t length, oh_text *text);
/* If there are Markdown fences, blanks all that is outside them. Line numbers stay. */
void oh_keep_fenced(oh_text *text);
/* Appends a Unicode character as UTF-8. */
void oh_text_add_character(oh_text *text, uint32_t code);
/* The length of the valid UTF-8 character at `at`, or 0. */
int oh_utf8_length(const char *at);
