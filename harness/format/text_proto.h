/* Protobuf's text format, to and from the wire format, driven by protobuf-c's descriptors. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "harness/base/text.h"

/* `text` is terminated. A field that Caffe2 does not have is skipped, and named in `warnings`. */
oh_status oh_text_proto_parse(const ProtobufCMessageDescriptor *type, const char *text,
                              oh_text *wire, oh_notes *warnings, oh_error *err);
/* A field that the schema lacks has no name, and becomes a comment. */
void oh_text_proto_print(const ProtobufCMessageDescriptor *type, const oh_text *wire,
                         oh_text *text);
