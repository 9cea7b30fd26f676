#include <inttypes.h>

#include "harness/format/text_proto.h"
#include "harness/format/wire.h"
#include "harness/op/element.h"

static void print_string(oh_text *text, const oh_wire_field *field) {
    oh_text_puts(text, ": \"");
    for (uint64_t i = 0; i < field->value; i++) {
        const uint8_t byte = field->bytes[i];
        const bool plain = byte >= ' ' && byte <= '~' && !strchr("\"\\`", byte);
        oh_text_printf(text, plain ? "%c" : "\\%03o", byte);
    }
    oh_text_puts(text, "\"\n");
}

static void print_message(const ProtobufCMessageDescriptor *type, const uint8_t *at,
                          const uint8_t *end, int indent, oh_text *text) {
    oh_wire_field field;
    while (at < end && oh_wire_next(&at, end, &field)) {
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, field.number);
        oh_text_printf(text, "%*s%s", indent, "", known->name);
        if (known->type == PROTOBUF_C_TYPE_MESSAGE) {
            oh_text_puts(text, " {\n");
            print_message(known->descriptor, field.bytes, at, indent + 2, text);
            oh_text_printf(text, "%*s}\n", indent, "");
        } else if (field.type == OH_DELIMITED) {
            print_string(text, &field);
        } else if (field.type == OH_FIXED32) {
            oh_text_printf(text, ": %.9g\n", oh_float_from_bits((uint32_t)field.value));
        } else {
            oh_text_printf(text, ": %" PRId64 "\n", (int64_t)field.value);
        }
    }
}

void oh_text_proto_print(const ProtobufCMessageDescriptor *type, const oh_text *wire,
                         oh_text *text) {
    const uint8_t *bytes = (const uint8_t *)oh_text_string(wire);
    print_message(type, bytes, bytes + wire->length, 0, text);
}
