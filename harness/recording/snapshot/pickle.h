/* The plain data of a Python pickle, protocols 2 to 5. There is no code here that could import or
 * call anything: each opcode that would is refused. */
#pragma once

#include "harness/base/file.h"
#include "harness/base/map.h"
#include "harness/base/text.h"

/* A type in the low bits; above them a small integer, or an index into that type's table. */
typedef uint32_t oh_value;

typedef enum {
    OH_VALUE_NOTHING, /* None, a float, bytes, an integer beyond 64 bits, or a key that is absent */
    OH_VALUE_SMALL_INTEGER,
    OH_VALUE_INTEGER,
    OH_VALUE_STRING,
    OH_VALUE_LIST, /* also a tuple or a set */
    OH_VALUE_DICT, /* its items are keys and values in turn */
} oh_value_type;

enum { OH_VALUE_TYPE_BITS = 3 };

typedef struct {
    oh_value *items;
    int count, capacity;
} oh_values_list;

/* Zeroed is empty. Equal strings are one value. */
typedef struct {
    oh_arena arena;
    OH_VECTOR(int64_t) integers;
    OH_VECTOR(const char *) strings;
    OH_VECTOR(oh_values_list) containers;
    oh_map string_index;
    int64_t item_count; /* in all containers */
    oh_value root;
} oh_pickle;

/* The pickle keeps nothing of the file. Free it also after a failure. */
oh_status oh_pickle_read(const oh_file *file, oh_pickle *pickle, oh_error *err);
void oh_pickle_free(oh_pickle *pickle);

static inline oh_value_type oh_value_type_of(oh_value value) {
    return (oh_value_type)(value & ((1 << OH_VALUE_TYPE_BITS) - 1));
}

static inline int oh_value_index(oh_value value) {
    return (int)(value >> OH_VALUE_TYPE_BITS);
}

/* The value of that string, to look for and compare with. */
oh_value oh_pickle_word(oh_pickle *pickle, const char *text);

/* Each accepts a value of any type, and gives for the wrong one: no items, nothing, "", `absent`.
 */
oh_values_list oh_pickle_list(const oh_pickle *pickle, oh_value list);
oh_values_list oh_pickle_pairs(const oh_pickle *pickle, oh_value dict);
oh_value oh_pickle_get(const oh_pickle *pickle, oh_value dict, oh_value key);
const char *oh_pickle_text(const oh_pickle *pickle, oh_value string);
int64_t oh_pickle_integer(const oh_pickle *pickle, oh_value integer, int64_t absent);
