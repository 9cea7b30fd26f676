/* A Detectron config, flattened to keys such as "TRAIN.SCALES". */
#include <ctype.h>
#include <stdlib.h>
#include <yaml.h>

#include "harness/base/limits.h"
#include "nets/detectron/config.h"

enum { LONGEST_KEY = 256 };

typedef struct {
    yaml_document_t document;
    oh_config *config;
    int visited;
    oh_notes *warnings;
    oh_error *err;
} reader;

static oh_status visit(reader *r, int id, int depth, yaml_node_t **node) {
    *node = yaml_document_get_node(&r->document, id);
    if (*node && depth <= OH_MAX_NESTING && ++r->visited <= OH_MAX_CONFIG_VALUES) return OH_OK;
    return oh_fail(r->err, OH_INVALID,
                   "with its aliases expanded it nests over %d deep or has over %d values",
                   OH_MAX_NESTING, OH_MAX_CONFIG_VALUES);
}

/* PyYAML reads YAML 1.1, where 1_333 and 0x10 are numbers, and so is 0600: an octal one. */
static void write_scalar(const yaml_node_t *node, oh_text *value) {
    const char *text = (const char *)node->data.scalar.value;
    const char *digits = text + (*text == '-' || *text == '+');
    char number[64] = "", *end;
    const bool may_be_number = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                               isdigit((uint8_t)*digits) && strlen(text) < sizeof number;
    for (size_t from = 0, to = 0; may_be_number && text[from]; from++)
        if (text[from] != '_') number[to++] = text[from];
    const long long whole = strtoll(number, &end, 0);
    if (*number && !*end) {
        oh_text_printf(value, "%lld", whole);
        return;
    }
    (void)strtod(number, &end);
    oh_text_printf(value, "%.1000s", *number && !*end ? number : text);
}

/* A list becomes a Python tuple, as the config's own tuples are. */
static oh_status write_value(reader *r, const yaml_node_t *node, int depth, oh_text *value) {
    if (node->type == YAML_SCALAR_NODE) write_scalar(node, value);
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

typedef struct {
    const char *name;
    int value; /* a node */
} entry;

/* The entries of one mapping, those that win first. */
typedef struct {
    OH_VECTOR(entry) list;
    oh_map taken;
    bool own; /* none has been merged yet */
} entries;

static const char *name_of(const yaml_node_t *key) {
    return key->type == YAML_SCALAR_NODE ? (const char *)key->data.scalar.value : "?";
}

/* As in PyYAML: of a repeated key the last counts, whole. What `<<` merges yields to the mapping's
 * own keys, and in a list the earlier mapping wins. */
static oh_status collect(reader *r, int id, int depth, entries *found) {
    yaml_node_t *node;
    OH_TRY(visit(r, id, depth, &node));
    if (node->type == YAML_SEQUENCE_NODE) {
        for (const int *item = node->data.sequence.items.start;
             item < node->data.sequence.items.top; item++)
            OH_TRY(collect(r, *item, depth + 1, found));
        return OH_OK;
    }
    if (node->type != YAML_MAPPING_NODE)
        return oh_fail(r->err, OH_INVALID, "line %zu: `<<` takes a mapping, or a list of them",
                       node->start_mark.line + 1);
    const yaml_node_pair_t *pairs = node->data.mapping.pairs.start;
    for (int merges = 0; merges < 2; merges++) {
        for (ptrdiff_t i = node->data.mapping.pairs.top - pairs - 1; i >= 0; i--) {
            const char *name = name_of(yaml_document_get_node(&r->document, pairs[i].key));
            if (oh_equal(name, "<<") != merges) continue;
            if (merges) {
                OH_TRY(collect(r, pairs[i].value, depth + 1, found));
            } else if (oh_map_get(&found->taken, name) < 0) {
                oh_map_put(&found->taken, name, 0);
                *OH_PUSH(found->list) = (entry){name, pairs[i].value};
            } else if (found->own) {
                oh_notes_add(
                    r->warnings,
                    "Line %zu: %.80s comes again further down, and only the last one counts, as in "
                    "Detectron.",
                    yaml_document_get_node(&r->document, pairs[i].key)->start_mark.line + 1, name);
            }
        }
        found->own = false;
    }
    return OH_OK;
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
    entries found = {.own = true};
    oh_status status = collect(r, id, depth, &found);
    /* The config that Detectron saves beside its weights is a pickled AttrDict. Its keys are in
     * `dictitems`, and its `state` only says whether it is frozen. */
    const bool is_pickled = oh_map_get(&found.taken, "dictitems") >= 0;
    for (int i = found.list.count - 1; i >= 0 && status == OH_OK; i--) {
        const entry *next = &found.list.items[i];
        if (is_pickled && oh_equal(next->name, "state")) continue;
        char longer[LONGEST_KEY];
        snprintf(longer, sizeof longer, "%s%s%s", key, *key ? "." : "", next->name);
        status =
            read_entry(r, oh_equal(next->name, "dictitems") ? key : longer, next->value, depth + 1);
    }
    free(found.list.items);
    oh_map_free(&found.taken);
    return status;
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

/* PyYAML's load() takes one document only. */
static oh_status refuse_more(yaml_parser_t *parser, oh_error *err) {
    yaml_document_t next;
    if (!yaml_parser_load(parser, &next))
        return oh_fail(err, OH_INVALID, "line %zu: this is not valid YAML: %s",
                       parser->problem_mark.line + 1, parser->problem ? parser->problem : "");
    const yaml_node_t *root = yaml_document_get_root_node(&next);
    const size_t line = root && root->type != YAML_SCALAR_NODE ? root->start_mark.line + 1 : 0;
    yaml_document_delete(&next);
    return line ? oh_fail(err, OH_INVALID,
                          "line %zu: a second document begins; remove the `---` above it", line)
                : OH_OK;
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
        if (status == OH_OK) status = refuse_more(&parser, r->err);
    }
    yaml_parser_delete(&parser);
    return status;
}

oh_status oh_yaml_read(const oh_text *text, oh_config *config, oh_notes *warnings, oh_error *err) {
    if (text->length > OH_MAX_CONFIG_BYTES)
        return oh_fail(err, OH_INVALID, "a config may have at most %s",
                       oh_size_text(OH_MAX_CONFIG_BYTES).text);
    oh_text spaced = {0};
    reader r = {.config = config, .warnings = warnings, .err = err};
    const oh_status status =
        expand_tabs(text, &spaced)
            ? parse(&spaced, &r)
            : oh_fail(err, OH_INVALID, "it nests too deep or has too many aliases");
    oh_text_free(&spaced);
    config->from_file = true;
    return status;
}
