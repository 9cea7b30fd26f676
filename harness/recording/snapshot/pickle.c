/* The opcodes are those of Python's pickletools. */
#include "harness/recording/snapshot/pickle.h"

#include <stdlib.h>

#include "harness/base/size.h"

#define BYTES_BETWEEN_DROPS (16 * OH_MIB)

enum {
    MOST_VALUES = 1 << 28, /* in any one table */
    LONGEST_STRING = 4096, /* the rest is left out */
    MOST_KEYS_SEARCHED = 64,
    NEWEST_PROTOCOL = 5,
};

typedef enum {
    MARK = '(',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINUNICODE = 'X',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    APPEND = 'a',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    SETITEMS = 'u',
    TUPLE = 't',
    EMPTY_TUPLE = ')',
    EMPTY_LIST = ']',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    EMPTY_SET = 0x8f,
    ADDITEMS = 0x90,
    FROZENSET = 0x91,
    MEMOIZE = 0x94,
    FRAME = 0x95,

    GLOBAL = 'c',
    INST = 'i',
    OBJ = 'o',
    REDUCE = 'R',
    BUILD = 'b',
    PERSID = 'P',
    BINPERSID = 'Q',
    NEWOBJ = 0x81,
    EXT1 = 0x82,
    EXT2 = 0x83,
    EXT4 = 0x84,
    NEWOBJ_EX = 0x92,
    STACK_GLOBAL = 0x93,
} opcode;

/* Of the little-endian number that follows an opcode: its argument, or the length of that. */
static const uint8_t argument_bytes[256] = {
    [BININT1] = 1,
    [BINGET] = 1,
    [BINPUT] = 1,
    [PROTO] = 1,
    [LONG1] = 1,
    [SHORT_BINBYTES] = 1,
    [SHORT_BINUNICODE] = 1,
    [BININT2] = 2,
    [BININT] = 4,
    [BINUNICODE] = 4,
    [BINBYTES] = 4,
    [LONG_BINGET] = 4,
    [LONG_BINPUT] = 4,
    [BINFLOAT] = 8,
    [FRAME] = 8,
};

typedef enum { GOING, STOPPED, CUT_SHORT, DAMAGED, NOT_PLAIN, TOO_LARGE } progress;

typedef struct {
    oh_pickle *pickle;
    const uint8_t *at, *end;
    oh_values_list stack, memo;
    OH_VECTOR(int) marks; /* heights of the stack */
} machine;

static oh_value value_of(oh_value_type type, int index) {
    return (oh_value)index << OH_VALUE_TYPE_BITS | type;
}

static inline progress push_on(oh_values_list *list, oh_value value) {
    if (list->count == list->capacity) {
        if (list->count >= MOST_VALUES) return TOO_LARGE;
        list->items = oh_grow(list->items, list->count, &list->capacity, sizeof value);
    }
    list->items[list->count++] = value;
    return GOING;
}

static inline progress push(machine *m, oh_value value) {
    return push_on(&m->stack, value);
}

static progress push_integer(machine *m, int64_t number) {
    if (number >= 0 && number < MOST_VALUES)
        return push(m, value_of(OH_VALUE_SMALL_INTEGER, (int)number));
    if (m->pickle->integers.count >= MOST_VALUES) return TOO_LARGE;
    *OH_PUSH(m->pickle->integers) = number;
    return push(m, value_of(OH_VALUE_INTEGER, m->pickle->integers.count - 1));
}

static inline uint64_t little_endian(const uint8_t *bytes, size_t count) {
    uint64_t number = 0;
    for (size_t i = 0; i < count; i++) number |= (uint64_t)bytes[i] << 8 * i;
    return number;
}

/* Two's complement. A ninth byte of zero lets an unsigned 64-bit address through. */
static progress push_long(machine *m, const uint8_t *bytes, size_t length) {
    if (length > 9 || (length == 9 && bytes[8])) return push(m, OH_VALUE_NOTHING);
    uint64_t bits = little_endian(bytes, length < 8 ? length : 8);
    if (length > 0 && length < 8 && bytes[length - 1] & 0x80) bits |= UINT64_MAX << 8 * length;
    return push_integer(m, (int64_t)bits);
}

oh_value oh_pickle_word(oh_pickle *pickle, const char *text) {
    int index = oh_map_get(&pickle->string_index, text);
    if (index < 0) {
        index = pickle->strings.count;
        const char *kept = oh_arena_string(&pickle->arena, text);
        *OH_PUSH(pickle->strings) = kept;
        oh_map_put(&pickle->string_index, kept, index);
    }
    return value_of(OH_VALUE_STRING, index);
}

static progress push_string(machine *m, const uint8_t *bytes, size_t length) {
    if (m->pickle->strings.count >= MOST_VALUES) return TOO_LARGE;
    char text[LONGEST_STRING + 1];
    if (length > LONGEST_STRING) length = LONGEST_STRING;
    memcpy(text, bytes, length);
    text[length] = 0;
    return push(m, oh_pickle_word(m->pickle, text));
}

static progress push_counted(machine *m, opcode code, uint64_t length) {
    if (length > (uint64_t)(m->end - m->at)) return CUT_SHORT;
    const uint8_t *bytes = m->at;
    m->at += length;
    if (code == LONG1) return push_long(m, bytes, length);
    if (code == BINBYTES || code == SHORT_BINBYTES) return push(m, OH_VALUE_NOTHING);
    return push_string(m, bytes, length);
}

/* How many values lie above the last mark, which this uses up; -1 without one. */
static int pop_mark(machine *m) {
    return m->marks.count ? m->stack.count - m->marks.items[--m->marks.count] : -1;
}

static bool stack_has(const machine *m, int count) {
    const int floor = m->marks.count ? m->marks.items[m->marks.count - 1] : 0;
    return count >= 0 && m->stack.count - floor >= count;
}

/* Moves the top of the stack into a container. Most get all their items at once. */
static progress move_items(machine *m, oh_value container, int count) {
    oh_values_list *list = &m->pickle->containers.items[oh_value_index(container)];
    if (count == 0) return GOING;
    if (count > MOST_VALUES - list->count) return TOO_LARGE;
    if (list->count + count > list->capacity) {
        list->capacity = (int)oh_max(list->count + count, 2 * (int64_t)list->count);
        oh_value *items = oh_arena_alloc(&m->pickle->arena, list->capacity, sizeof *items);
        if (list->count) memcpy(items, list->items, list->count * sizeof *items);
        list->items = items;
    }
    m->stack.count -= count;
    memcpy(list->items + list->count, m->stack.items + m->stack.count, count * sizeof(oh_value));
    list->count += count;
    m->pickle->item_count += count;
    return GOING;
}

static progress push_container(machine *m, oh_value_type type, int count) {
    if (!stack_has(m, count)) return DAMAGED;
    if (m->pickle->containers.count >= MOST_VALUES) return TOO_LARGE;
    const oh_value container = value_of(type, m->pickle->containers.count);
    (void)OH_PUSH(m->pickle->containers);
    const progress moved = move_items(m, container, count);
    return moved == GOING ? push(m, container) : moved;
}

static progress add_items(machine *m, oh_value_type type, int count) {
    if (count < 0 || !stack_has(m, count + 1)) return DAMAGED;
    const oh_value container = m->stack.items[m->stack.count - count - 1];
    if (oh_value_type_of(container) != type || (type == OH_VALUE_DICT && count % 2)) return DAMAGED;
    return move_items(m, container, count);
}

static progress discard(machine *m, int count) {
    if (!stack_has(m, count)) return DAMAGED;
    m->stack.count -= count;
    return GOING;
}

/* Every pickler numbers its memo in order. */
static progress remember(machine *m, uint64_t index) {
    if (!stack_has(m, 1) || index != (uint64_t)m->memo.count) return DAMAGED;
    return push_on(&m->memo, m->stack.items[m->stack.count - 1]);
}

static progress set_mark(machine *m) {
    if (m->marks.count >= MOST_VALUES) return TOO_LARGE;
    *OH_PUSH(m->marks) = m->stack.count;
    return GOING;
}

static inline progress step(machine *m) {
    if (m->at == m->end || m->end - m->at <= argument_bytes[*m->at]) return CUT_SHORT;
    const opcode code = (opcode)*m->at++;
    const uint64_t argument = little_endian(m->at, argument_bytes[code]);
    m->at += argument_bytes[code];
    switch (code) {
    case BINGET:
    case LONG_BINGET:
        return argument < (uint64_t)m->memo.count ? push(m, m->memo.items[argument]) : DAMAGED;
    case MEMOIZE: return remember(m, (uint64_t)m->memo.count);
    case BINPUT:
    case LONG_BINPUT: return remember(m, argument);
    case MARK: return set_mark(m);
    case POP: return discard(m, 1);
    case POP_MARK: return discard(m, pop_mark(m));

    case BINFLOAT:
    case NONE: return push(m, OH_VALUE_NOTHING);
    case NEWTRUE:
    case NEWFALSE: return push_integer(m, code == NEWTRUE);
    case BININT1:
    case BININT2:
    case BININT: return push_integer(m, (int32_t)argument);
    case LONG1:
    case SHORT_BINUNICODE:
    case BINUNICODE:
    case SHORT_BINBYTES:
    case BINBYTES: return push_counted(m, code, argument);

    case EMPTY_DICT: return push_container(m, OH_VALUE_DICT, 0);
    case EMPTY_LIST:
    case EMPTY_TUPLE:
    case EMPTY_SET: return push_container(m, OH_VALUE_LIST, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: return push_container(m, OH_VALUE_LIST, (int)(code - TUPLE1) + 1);
    case TUPLE:
    case FROZENSET: return push_container(m, OH_VALUE_LIST, pop_mark(m));
    case APPEND: return add_items(m, OH_VALUE_LIST, 1);
    case APPENDS:
    case ADDITEMS: return add_items(m, OH_VALUE_LIST, pop_mark(m));
    case SETITEM: return add_items(m, OH_VALUE_DICT, 2);
    case SETITEMS: return add_items(m, OH_VALUE_DICT, pop_mark(m));

    case PROTO: return argument <= NEWEST_PROTOCOL ? GOING : DAMAGED;
    case FRAME: return GOING;
    case STOP: return stack_has(m, 1) ? STOPPED : DAMAGED;

    case GLOBAL:
    case STACK_GLOBAL:
    case INST:
    case OBJ:
    case REDUCE:
    case BUILD:
    case NEWOBJ:
    case NEWOBJ_EX:
    case PERSID:
    case BINPERSID:
    case EXT1:
    case EXT2:
    case EXT4: return NOT_PLAIN;
    }
    return DAMAGED;
}

/* "module.name", if the opcode just read names a global. */
static void add_global_name(const machine *m, oh_text *name) {
    if (m->at[-1] == STACK_GLOBAL && stack_has(m, 2)) {
        const oh_value *top = m->stack.items + m->stack.count;
        oh_text_printf(name, "%.80s.%.80s", oh_pickle_text(m->pickle, top[-2]),
                       oh_pickle_text(m->pickle, top[-1]));
    }
    if (m->at[-1] != GLOBAL && m->at[-1] != INST) return;
    int lines = 0;
    for (const uint8_t *at = m->at; at < m->end && name->length < 160; at++) {
        if (*at == '\n' && ++lines == 2) break;
        oh_text_putc(name, (char)(*at == '\n' ? '.' : *at));
    }
}

static oh_status refuse_object(const machine *m, oh_error *err) {
    oh_text name = {0};
    add_global_name(m, &name);
    for (size_t i = 0; i < name.length; i++)
        if (name.bytes[i] < ' ' || name.bytes[i] > '~') name.bytes[i] = '?';
    oh_error_set(err,
                 "the pickle refers to a Python global (%s), which could run code, and so is "
                 "refused; a memory snapshot is plain data, so save it with "
                 "torch.cuda.memory._dump_snapshot() and add nothing to it",
                 name.length ? name.bytes : "an object or a call");
    oh_text_free(&name);
    return OH_INVALID;
}

static oh_status conclude(const machine *m, progress state, int64_t offset, oh_error *err) {
    if (state == NOT_PLAIN) return refuse_object(m, err);
    if (state == CUT_SHORT)
        return oh_fail(err, OH_INVALID,
                       "the pickle is cut short: its writer or its download stopped early; save "
                       "or copy it again");
    if (state == TOO_LARGE)
        return oh_fail(err, OH_INVALID,
                       "the pickle has more than %s values of one kind; record with a lower "
                       "max_entries",
                       oh_grouped_text(MOST_VALUES).text);
    if (state == DAMAGED)
        return oh_fail(err, OH_INVALID,
                       "the pickle is damaged near byte %s; copy it again, as a binary file",
                       oh_grouped_text(offset).text);
    m->pickle->root = m->stack.items[m->stack.count - 1];
    return OH_OK;
}

oh_status oh_pickle_read(const oh_file *file, oh_pickle *pickle, oh_error *err) {
    if (!file->length) return oh_fail(err, OH_INVALID, "it is empty");
    machine m = {.pickle = pickle, .at = file->bytes, .end = file->bytes + file->length};
    progress state = GOING;
    while (state == GOING) {
        const uint8_t *from = m.at;
        while (state == GOING && m.at - from < BYTES_BETWEEN_DROPS) state = step(&m);
        oh_file_drop_pages(file);
    }
    const oh_status status = conclude(&m, state, m.at - file->bytes, err);
    free(m.stack.items);
    free(m.memo.items);
    free(m.marks.items);
    return status;
}

void oh_pickle_free(oh_pickle *pickle) {
    oh_arena_free(&pickle->arena);
    free(pickle->integers.items);
    free(pickle->strings.items);
    free(pickle->containers.items);
    oh_map_free(&pickle->string_index);
    *pickle = (oh_pickle){0};
}

static oh_values_list items_of(const oh_pickle *pickle, oh_value value, oh_value_type type) {
    if (oh_value_type_of(value) != type) return (oh_values_list){0};
    return pickle->containers.items[oh_value_index(value)];
}

oh_values_list oh_pickle_list(const oh_pickle *pickle, oh_value list) {
    return items_of(pickle, list, OH_VALUE_LIST);
}

oh_values_list oh_pickle_pairs(const oh_pickle *pickle, oh_value dict) {
    return items_of(pickle, dict, OH_VALUE_DICT);
}

/* The bound keeps a file linear that refers to one long dict many times. */
oh_value oh_pickle_get(const oh_pickle *pickle, oh_value dict, oh_value key) {
    const oh_values_list pairs = oh_pickle_pairs(pickle, dict);
    for (int i = 0; i < pairs.count && i < 2 * MOST_KEYS_SEARCHED; i += 2)
        if (pairs.items[i] == key) return pairs.items[i + 1];
    return OH_VALUE_NOTHING;
}

const char *oh_pickle_text(const oh_pickle *pickle, oh_value string) {
    if (oh_value_type_of(string) != OH_VALUE_STRING) return "";
    return pickle->strings.items[oh_value_index(string)];
}

int64_t oh_pickle_integer(const oh_pickle *pickle, oh_value integer, int64_t absent) {
    if (oh_value_type_of(integer) == OH_VALUE_SMALL_INTEGER) return oh_value_index(integer);
    if (oh_value_type_of(integer) != OH_VALUE_INTEGER) return absent;
    return pickle->integers.items[oh_value_index(integer)];
}
