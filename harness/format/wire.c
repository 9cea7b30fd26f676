#include "harness/format/wire.h"

enum { LONGEST_VARINT = 10 };

bool oh_wire_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        const uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

bool oh_wire_next(const uint8_t **at, const uint8_t *end, oh_wire_field *field) {
    uint64_t tag;
    if (!oh_wire_varint(at, end, &tag) || tag < 8 || tag > UINT32_MAX) return false;
    *field = (oh_wire_field){
        .number = (uint32_t)(tag >> 3), .type = (oh_wire_type)(tag & 7), .bytes = *at};
    if (field->type == OH_VARINT) return oh_wire_varint(at, end, &field->value);
    uint64_t length = field->type == OH_FIXED32 ? 4 : 8;
    if (field->type == OH_DELIMITED) {
        if (!oh_wire_varint(at, end, &length)) return false;
        field->value = length;
        field->bytes = *at;
    } else if (field->type != OH_FIXED32 && field->type != OH_FIXED64) {
        return false;
    }
    if (length > (uint64_t)(end - *at)) return false;
    if (field->type != OH_DELIMITED) memcpy(&field->value, *at, length);
    *at += length;
    return true;
}

static size_t encode_varint(uint64_t value, uint8_t *bytes) {
    size_t length = 0;
    for (; value >= 0x80; value >>= 7) bytes[length++] = (uint8_t)(value | 0x80);
    bytes[length++] = (uint8_t)value;
    return length;
}

/* A tag and a varint after it, unless the type has a fixed size. */
static void add_head(oh_text *out, uint32_t number, oh_wire_type type, uint64_t value) {
    uint8_t bytes[2 * LONGEST_VARINT];
    size_t length = encode_varint((uint64_t)number << 3 | type, bytes);
    if (type == OH_VARINT || type == OH_DELIMITED) length += encode_varint(value, bytes + length);
    oh_text_add(out, bytes, length);
}

void oh_wire_int(oh_text *out, uint32_t number, int64_t value) {
    add_head(out, number, OH_VARINT, (uint64_t)value);
}

void oh_wire_float(oh_text *out, uint32_t number, float value) {
    add_head(out, number, OH_FIXED32, 0);
    oh_text_add(out, &value, sizeof value);
}

void oh_wire_double(oh_text *out, uint32_t number, double value) {
    add_head(out, number, OH_FIXED64, 0);
    oh_text_add(out, &value, sizeof value);
}

size_t oh_wire_open(oh_text *out, uint32_t number) {
    add_head(out, number, OH_DELIMITED, 0);
    return out->length;
}

void oh_wire_close(oh_text *out, size_t opened) {
    uint8_t head[LONGEST_VARINT];
    const size_t length = out->length - opened, extra = encode_varint(length, head) - 1;
    if (extra) {
        oh_text_add(out, head, extra);
        memmove(out->bytes + opened + extra, out->bytes + opened, length);
    }
    memcpy(out->bytes + opened - 1, head, extra + 1);
}
