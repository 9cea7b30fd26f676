/* Protobuf's wire format, field by field. */
#pragma once

#include "harness/base/text.h"

typedef enum { OH_VARINT = 0, OH_FIXED64 = 1, OH_DELIMITED = 2, OH_FIXED32 = 5 } oh_wire_type;

typedef struct {
    uint32_t number;
    oh_wire_type type;
    uint64_t value;       /* a number's bits, or the payload's length */
    const uint8_t *bytes; /* the payload */
} oh_wire_field;

/* Reads one field and moves past it. False if it is damaged or runs past `end`. */
bool oh_wire_next(const uint8_t **at, const uint8_t *end, oh_wire_field *field);
bool oh_wire_varint(const uint8_t **at, const uint8_t *end, uint64_t *value);

/* For the pre-pass and the text parser, which have no message to pack. */
void oh_wire_int(oh_text *out, uint32_t number, int64_t value);
void oh_wire_float(oh_text *out, uint32_t number, float value);
void oh_wire_double(oh_text *out, uint32_t number, double value);
/* A nested message or string is what is written between these two. */
size_t oh_wire_open(oh_text *out, uint32_t number);
void oh_wire_close(oh_text *out, size_t opened);
