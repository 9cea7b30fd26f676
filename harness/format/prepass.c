#include "harness/format/prepass.h"

#include "harness/base/limits.h"
#include "harness/format/wire.h"
#include "stored.pb-c.h"

enum { STORED_FIELD = 1000, LONGEST_INLINE = 4096 /* bytes of an argument's list */ };
#define MOST_UNPACKED (400 * OH_MIB)
#define PAGE_DROP_STEP (8 * OH_MIB)

typedef struct {
    const oh_file *file;
    const uint8_t *resident_from;
    bool keeps_unknown; /* a fork's own fields; our schema of ONNX leaves out much on purpose */
    oh_text out;
    oh_error *err;
} prepass;

static oh_status damaged(prepass *p, const uint8_t *at, const ProtobufCMessageDescriptor *type) {
    return oh_fail(p->err, OH_INVALID,
                   "damaged or cut short at byte %td of %zu, in a %s; copy or download it again",
                   at - p->file->bytes, p->file->length, type->short_name);
}

static oh_status too_large(oh_error *err) {
    return oh_fail(err, OH_INVALID, "even without its weights it is far larger than any real net");
}

static void passed(prepass *p, const uint8_t *at) {
    if (at - p->resident_from < PAGE_DROP_STEP) return;
    oh_file_drop_pages(p->file);
    p->resident_from = at;
}

static oh_wire_type wire_type_of(const ProtobufCFieldDescriptor *field) {
    if (field->type == PROTOBUF_C_TYPE_FLOAT) return OH_FIXED32;
    if (field->type == PROTOBUF_C_TYPE_DOUBLE) return OH_FIXED64;
    return field->type >= PROTOBUF_C_TYPE_STRING ? OH_DELIMITED : OH_VARINT;
}

/* The most bytes of the field that are copied; -1 if it holds no tensor values. */
static int64_t inline_limit(const ProtobufCMessageDescriptor *type,
                            const ProtobufCFieldDescriptor *field) {
    if (type->fields[type->n_fields - 1].id != STORED_FIELD) return -1;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING) return -1;
    if (oh_equal(type->short_name, "TensorProto"))
        return oh_ends_with(field->name, "_data") ? 0 : -1;
    const bool list = oh_equal(field->name, "floats") || oh_equal(field->name, "ints");
    return list || oh_equal(field->name, "s") ? LONGEST_INLINE : -1;
}

/* Moves past the further elements of a list that is not packed; gives how many it has in all. */
static int64_t skip_run(prepass *p, const uint8_t *first, const uint8_t **at, const uint8_t *end) {
    int64_t count = 1;
    oh_wire_field field;
    for (const uint8_t *next = *at; next < end && *next == *first; *at = next, count++) {
        if ((*first & 7) == OH_FIXED32 && end - next >= 5)
            next += 5;
        else if (!oh_wire_next(&next, end, &field))
            break;
        passed(p, next);
    }
    return count;
}

static int64_t packed_count(const ProtobufCFieldDescriptor *known, const oh_wire_field *field) {
    if (wire_type_of(known) == OH_FIXED32) return (int64_t)field->value / 4;
    if (wire_type_of(known) != OH_VARINT) return (int64_t)field->value;
    int64_t count = 0;
    for (uint64_t i = 0; i < field->value; i++) count += field->bytes[i] < 0x80;
    return count;
}

static void copy_values(prepass *p, const ProtobufCFieldDescriptor *known, int64_t limit,
                        const oh_wire_field *field, const uint8_t *start, const uint8_t **at,
                        const uint8_t *end) {
    const bool tagged = field->type != OH_DELIMITED;
    int64_t count = tagged && *start < 0x80 ? skip_run(p, start, at, end) : 1;
    if (*at - start <= limit) {
        oh_text_add(&p->out, start, (size_t)(*at - start));
        return;
    }
    if (!tagged && limit) count = packed_count(known, field);
    const uint8_t *from = tagged ? start : field->bytes;
    const size_t opened = oh_wire_open(&p->out, STORED_FIELD);
    const uint8_t *after_tag = start + 1;
    while (after_tag[-1] >= 0x80) after_tag++;
    const int64_t stored[] = {field->number, from - p->file->bytes, *at - from, count,
                              tagged,        from - after_tag};
    for (int i = 0; i < OH_COUNT(stored); i++) oh_wire_int(&p->out, (uint32_t)i + 1, stored[i]);
    oh_wire_close(&p->out, opened);
}

static oh_status copy_field(prepass *p, const uint8_t *start, const uint8_t *end) {
    if (end - start > OH_MAX_STRUCTURE_BYTES) return too_large(p->err);
    oh_text_add(&p->out, start, (size_t)(end - start));
    return OH_OK;
}

static oh_status copy_message(prepass *p, const ProtobufCMessageDescriptor *type, const uint8_t *at,
                              const uint8_t *end, int depth) {
    if (depth > OH_MAX_NESTING)
        return oh_fail(p->err, OH_INVALID, "messages nest more than %d deep at byte %td",
                       OH_MAX_NESTING, at - p->file->bytes);
    while (at < end) {
        const uint8_t *start = at;
        oh_wire_field field;
        if (!oh_wire_next(&at, end, &field)) return damaged(p, start, type);
        if (p->out.length > OH_MAX_STRUCTURE_BYTES) return too_large(p->err);
        passed(p, start);
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, field.number);
        if (field.number == STORED_FIELD || (!known && !p->keeps_unknown)) continue;
        if (!known) {
            OH_TRY(copy_field(p, start, at));
            continue;
        }
        const bool packed = known->label == PROTOBUF_C_LABEL_REPEATED && field.type == OH_DELIMITED;
        const bool fits = field.type == wire_type_of(known) || packed;
        if (!fits && oh_equal(known->name, "extra_info")) continue; /* for a time, hip_gpu_id */
        if (!fits) return damaged(p, start, type);
        const int64_t limit = inline_limit(type, known);
        if (known->type == PROTOBUF_C_TYPE_MESSAGE) {
            const size_t opened = oh_wire_open(&p->out, field.number);
            OH_TRY(copy_message(p, known->descriptor, field.bytes, at, depth + 1));
            oh_wire_close(&p->out, opened);
        } else if (limit >= 0) {
            copy_values(p, known, limit, &field, start, &at, end);
        } else {
            OH_TRY(copy_field(p, start, at));
        }
    }
    return OH_OK;
}

typedef struct {
    oh_arena *arena;
    size_t used;
} budget;

static void *budget_alloc(void *context, size_t bytes) {
    budget *b = context;
    b->used += bytes + sizeof(void *);
    return b->used > MOST_UNPACKED ? NULL : oh_arena_alloc(b->arena, 1, bytes);
}

static void budget_free(void *context, void *block) {
    (void)context, (void)block;
}

oh_status oh_proto_unpack(const ProtobufCMessageDescriptor *type, const oh_file *file,
                          oh_arena *arena, void *message, oh_error *err) {
    prepass p = {.file = file,
                 .resident_from = file->bytes,
                 .keeps_unknown = oh_equal(type->package_name, "caffe2"),
                 .err = err};
    oh_status status =
        file->length ? copy_message(&p, type, file->bytes, file->bytes + file->length, 0) : OH_OK;
    budget b = {arena};
    ProtobufCAllocator allocator = {
        .alloc = budget_alloc, .free = budget_free, .allocator_data = &b};
    ProtobufCMessage *unpacked = NULL;
    if (status == OH_OK)
        unpacked = protobuf_c_message_unpack(type, &allocator, p.out.length,
                                             (const uint8_t *)oh_text_string(&p.out));
    if (status == OH_OK && !unpacked)
        status =
            b.used > MOST_UNPACKED
                ? too_large(err)
                : oh_fail(err, OH_INVALID, "a list of numbers in it is damaged; copy it again");
    memcpy(message, &unpacked, sizeof unpacked);
    oh_text_free(&p.out);
    return status;
}

/* The packer writes an unknown field's tag, and then its bytes unread. So a run of tagged elements
 * can pass for the first one's payload. */
static void restore(ProtobufCMessage *message, Ophunt__Stored *const *stored, size_t count,
                    const oh_file *file, oh_arena *arena) {
    ProtobufCMessageUnknownField *fields =
        oh_arena_alloc(arena, message->n_unknown_fields + count, sizeof *fields);
    for (unsigned i = 0; i < message->n_unknown_fields; i++) fields[i] = message->unknown_fields[i];
    message->unknown_fields = fields;
    for (size_t i = 0; i < count; i++) {
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(message->descriptor, stored[i]->field);
        fields[message->n_unknown_fields++] = (ProtobufCMessageUnknownField){
            .tag = stored[i]->field,
            .wire_type =
                (ProtobufCWireType)(stored[i]->tagged ? wire_type_of(known) : OH_DELIMITED),
            .len = (size_t)(stored[i]->length + stored[i]->head),
            .data = file->bytes + stored[i]->offset - stored[i]->head};
    }
}

void oh_proto_restore_values(ProtobufCMessage *message, const oh_file *file, oh_arena *arena) {
    const ProtobufCMessageDescriptor *type = message->descriptor;
    for (const ProtobufCFieldDescriptor *field = type->fields;
         field < type->fields + type->n_fields; field++) {
        if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        ProtobufCMessage **member = (ProtobufCMessage **)((char *)message + field->offset);
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            if (*member) oh_proto_restore_values(*member, file, arena);
            continue;
        }
        size_t *count = (size_t *)((char *)message + field->quantifier_offset);
        if (!*count) continue;
        if (field->id == STORED_FIELD) {
            restore(message, *(Ophunt__Stored ***)member, *count, file, arena);
            *count = 0;
        }
        for (size_t i = 0; i < *count; i++)
            oh_proto_restore_values((*(ProtobufCMessage ***)member)[i], file, arena);
    }
}
