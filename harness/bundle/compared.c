#include "harness/bundle/bundle.h"

json_t *oh_compared_fields(const json_t *report) {
    static const struct {
        const char *field, *part;
    } fields[] = {{"source"},
                  {"card", "name"},
                  {"card", "bytes"},
                  {"verdict"},
                  {"failure", "op"},
                  {"failure", "type"},
                  {"failure", "output"},
                  {"failure", "module"},
                  {"failure", "file"},
                  {"failure", "line"},
                  {"failure", "iteration"},
                  {"failure", "requested_bytes"},
                  {"peak", "tensor_bytes"},
                  {"peak", "device_bytes"},
                  {"smallest_card", "name"}};
    json_t *compared = json_object();
    for (int i = 0; i < OH_COUNT(fields); i++) {
        const char *field = fields[i].field, *part = fields[i].part;
        json_t *value = json_object_get(report, field);
        if (part) value = json_object_get(value, part);
        const bool is_plain = json_is_integer(value) || json_string_length(value) > 0;
        oh_text name = {0};
        oh_text_printf(&name, "%s%s%s", field, part ? "." : "", part ? part : "");
        json_object_set(compared, name.bytes, is_plain ? value : json_null());
        oh_text_free(&name);
    }
    return compared;
}
