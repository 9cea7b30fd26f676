#include <inttypes.h>

#include "harness/format/text_proto.h"
#include "harness/format/wire.h"
#include "harness/op/element.h"

static void print_string(oh_text *text, const oh_wire_field *field) {
    oh_text_puts(text, ": \"");
    for (uint64_t i = 0; i < field->value; i++) {
        const uint8_t byte = field->bytes[i];
        if (byte >= ' ' && byte <= '~' && !strchr("\"\\`", byte))
            oh_text_putc(text, (char)byte);
        else
            oh_text_printf(text, "\\%03o", byte);
    }
    oh_text_puts(text, "\"\n");
}

static void print_number(const ProtobufCFieldDescriptor *known, uint64_t bits, oh_text *text) {
    const ProtobufCEnumValue *named =
        known->type == PROTOBUF_C_TYPE_ENUM
            ? protobuf_c_enum_descriptor_get_value(known->descriptor, (int)bits)
            : NULL;
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    if (named)
        oh_text_printf(text, ": %s\n", named->name);
    else if (known->type == PROTOBUF_C_TYPE_FLOAT)
        oh_text_printf(text, ": %.9g\n", oh_float_from_bits((uint32_t)bits));
    else if (known->type == PROTOBUF_C_TYPE_DOUBLE)
        oh_text_printf(text, ": %.17g\n", wide);
    else
        oh_text_printf(text, ": %" PRId64 "\n", (int64_t)bits);
}

static void print_packed(const ProtobufCFieldDescriptor *known, const oh_wire_field *field,
                         int indent, oh_text *text) {
    const ptrdiff_t fixed = known->type == PROTOBUF_C_TYPE_FLOAT    ? 4
                            : known->type == PROTOBUF_C_TYPE_DOUBLE ? 8
                                                                    : 0;
    for (const uint8_t *at = field->bytes, *end = at + field->value; end - at >= fixed;
         at += fixed) {
        uint64_t bits = 0;
        memcpy(&bits, at, (size_t)fixed);
        if (!fixed && !oh_wire_varint(&at, end, &bits)) return;
        oh_text_printf(text, "%*s%s", indent, "", known->name);
        print_number(known, bits, text);
    }
}

static void print_message(const ProtobufCMessageDescriptor *type, const uint8_t *at,
                          const uint8_t *end, int indent, oh_text *text) {
    oh_wire_field field;
    while (at < end && oh_wire_next(&at, end, &field)) {
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, field.number);
        if (!known) {
            oh_text_printf(text, "%*s# field %" PRIu32 " has no name; a binary file keeps it\n",
                           indent, "", field.number);
            continue;
        }
        if (field.type == OH_DELIMITED && known->type < PROTOBUF_C_TYPE_STRING) {
            print_packed(known, &field, indent, text);
            continue;
        }
        oh_text_printf(text, "%*s%s", indent, "", known->name);
        if (known->type == PROTOBUF_C_TYPE_MESSAGE) {
            oh_text_puts(text, " {\n");
            print_message(known->descriptor, field.bytes, at, indent + 2, text);
            oh_text_printf(text, "%*s}\n", indent, "");
        } else if (field.type == OH_DELIMITED) {
            print_string(text, &field);
        } else {
            print_number(known, field.value, text);
        }
    }
}

void oh_text_proto_print(const ProtobufCMessageDescriptor *type, const oh_text *wire,
                         oh_text *text) {
    const uint8_t *bytes = (const uint8_t *)oh_text_string(wire);
    print_message(type, bytes, bytes + wire->length, 0, text);
}
