/* A Detectron config, flattened to keys such as "TRAIN.SCALES". */
#include <yaml.h>

#include "harness/base/limits.h"
#include "nets/detectron/config.h"

enum { LONGEST_KEY = 256 };

typedef struct {
    yaml_document_t document;
    oh_config *config;
    int visited;
    oh_error *err;
} reader;

static oh_status visit(reader *r, int id, int depth, yaml_node_t **node) {
    *node = yaml_document_get_node(&r->document, id);
    if (*node && depth <= OH_MAX_NESTING && ++r->visited <= OH_MAX_CONFIG_VALUES) return OH_OK;
    return oh_fail(r->err, OH_INVALID,
                   "with its aliases expanded it nests over %d deep or has over %d values",
                   OH_MAX_NESTING, OH_MAX_CONFIG_VALUES);
}

/* A list becomes a Python tuple, as the config's own tuples are. */
static oh_status write_value(reader *r, const yaml_node_t *node, int depth, oh_text *value) {
    if (node->type == YAML_SCALAR_NODE)
        oh_text_printf(value, "%.1000s", (const char *)node->data.scalar.value);
    if (node->type != YAML_SEQUENCE_NODE) return OH_OK;
    oh_text_putc(value, '(');
    for (const int *id = node->data.sequence.items.start; id < node->data.sequence.items.top;
         id++) {
        yaml_node_t *item;
        OH_TRY(visit(r, *id, depth + 1, &item));
        OH_TRY(write_value(r, item, depth + 1, value));
        oh_text_putc(value, ',');
    }
    oh_text_putc(value, ')');
    return OH_OK;
}

/* The config that Detectron saves beside its weights is a pickled AttrDict in YAML's notation. */
static bool is_transparent(const char *key) {
    return oh_equal(key, "<<") || oh_equal(key, "dictitems");
}

static oh_status read_entry(reader *r, const char *key, int id, int depth) {
    yaml_node_t *node;
    OH_TRY(visit(r, id, depth, &node));
    if (node->type != YAML_MAPPING_NODE) {
        if (!*key)
            return oh_fail(r->err, OH_INVALID, "a config must be a mapping of keys to values");
        oh_text value = {0};
        const oh_status status = write_value(r, node, depth, &value);
        oh_config_set(r->config, key, oh_text_string(&value));
        oh_text_free(&value);
        return status;
    }
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        yaml_node_t *name;
        OH_TRY(visit(r, pair->key, depth, &name));
        const char *part = name->type == YAML_SCALAR_NODE ? (char *)name->data.scalar.value : "?";
        char longer[LONGEST_KEY];
        snprintf(longer, sizeof longer, "%s%s%s", key, *key ? "." : "", part);
        OH_TRY(read_entry(r, is_transparent(part) ? key : longer, pair->value, depth + 1));
    }
    return OH_OK;
}

/* A tab is one level: as wide as the least indentation that the file writes with spaces. */
static int tab_width(const char *text) {
    size_t width = 8;
    for (const char *at = strstr(text, "\n "); at; at = strstr(at + 1, "\n ")) {
        const size_t spaces = strspn(at + 1, " ");
        if (spaces < width && !strchr("\t\n#", at[1 + spaces])) width = spaces;
    }
    return (int)width;
}

/* YAML forbids the tabs that editors indent with. False if brackets nest too deep for libyaml,
 * which then takes quadratic time. */
static bool expand_tabs(const oh_text *text, oh_text *spaced) {
    const int width = tab_width(oh_text_string(text));
    int column = 0, depth = 0, anchors = 0;
    for (const char *at = oh_text_string(text); *at; at++) {
        do oh_text_putc(spaced, (char)(*at == '\t' ? ' ' : *at));
        while (++column % width && *at == '\t');
        if (*at == '\n') column = 0;
        if (*at == '[' || *at == '{') depth++;
        if ((*at == ']' || *at == '}') && depth) depth--;
        anchors += *at == '&';
        if (depth > 4 * OH_MAX_NESTING || anchors > OH_MAX_CONFIG_VALUES) return false;
    }
    return true;
}

static oh_status parse(const oh_text *text, reader *r) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return oh_fail(r->err, OH_INVALID, "libyaml has no memory");
    yaml_parser_set_input_string(&parser, (const uint8_t *)oh_text_string(text), text->length);
    oh_status status = OH_OK;
    if (!yaml_parser_load(&parser, &r->document)) {
        status = oh_fail(r->err, OH_INVALID, "line %zu: this is not valid YAML: %s",
                         parser.problem_mark.line + 1, parser.problem ? parser.problem : "");
    } else {
        status = yaml_document_get_root_node(&r->document)
                     ? read_entry(r, "", 1, 0)
                     : oh_fail(r->err, OH_INVALID, "the config is empty");
        yaml_document_delete(&r->document);
    }
    yaml_parser_delete(&parser);
    return status;
}

oh_status oh_yaml_read(const oh_text *text, oh_config *config, oh_error *err) {
    if (text->length > OH_MAX_CONFIG_BYTES)
        return oh_fail(err, OH_INVALID, "a config may have at most %s",
                       oh_size_text(OH_MAX_CONFIG_BYTES).text);
    oh_text spaced = {0};
    reader r = {.config = config, .err = err};
    const oh_status status =
        expand_tabs(text, &spaced)
            ? parse(&spaced, &r)
            : oh_fail(err, OH_INVALID, "it nests too deep or has too many aliases");
    oh_text_free(&spaced);
    config->from_file = true;
    return status;
}
