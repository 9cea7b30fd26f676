/* Unpacks a user's protobuf file safely. protobuf-c has no nesting limit, gives no reason when it
 * fails and copies every weight, so it sees only what a pre-pass has checked and slimmed. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "harness/base/alloc.h"
#include "harness/base/file.h"

/* `*message` lives in `arena`. Values of tensors stay in `file`: see protos/stored.proto. */
oh_status oh_proto_unpack(const ProtobufCMessageDescriptor *type, const oh_file *file,
                          oh_arena *arena, void *message, oh_error *err);
/* Makes the message pack with its values again, which are still not copied: each ophunt.Stored in
 * it becomes an unknown field that points into `file`. */
void oh_proto_restore_values(ProtobufCMessage *message, const oh_file *file, oh_arena *arena);
