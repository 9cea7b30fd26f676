/* One page that needs no network. The scripts in page/ draw the charts and the table of operators.
 */
#include "harness/report/document.h"

static const char style[] = {
#include "page.css.inc"
};
static const char script[] = {
#include "page.js.inc"
};

static void add_element(const char *tag, const char *class_name, const char *text, oh_text *out) {
    oh_text clean = {0};
    oh_text_add_printable(&clean, text);
    oh_text_printf(out, *class_name ? "<%s class=\"%s\">" : "<%s%s>", tag, class_name);
    for (const char *at = oh_text_string(&clean); *at; at++) {
        if (strchr("<>&\"'", *at))
            oh_text_printf(out, "&#%d;", *at);
        else
            oh_text_putc(out, *at);
    }
    oh_text_printf(out, "</%s>", tag);
    oh_text_free(&clean);
}

static void add_grid(const oh_part *grid, oh_text *out) {
    oh_text_puts(out, "<table>");
    for (int i = 0; i < grid->cells.count; i++) {
        if (i % grid->columns == 0) oh_text_puts(out, "\n<tr>");
        add_element(i < grid->columns ? "th" : "td",
                    grid->numeric >> i % grid->columns % 64 & 1 ? "number" : "",
                    grid->cells.items[i], out);
    }
    oh_text_puts(out, "</table>");
}

/* "<" occurs only inside JSON's strings, where its escape means the same. */
static void add_data(const json_t *data, oh_text *out) {
    oh_text json = {0};
    oh_render_json(data, &json);
    oh_text_puts(out, "<script type=\"application/json\" id=\"data\">");
    for (const char *at = json.bytes; *at; at++) {
        const size_t plain = strcspn(at, "<");
        oh_text_add(out, at, plain);
        at += plain;
        if (!*at) break;
        oh_text_puts(out, "\\u003c");
    }
    oh_text_printf(out, "</script>\n<script>\n%s</script>\n", script);
    oh_text_free(&json);
}

void oh_render_html(const oh_document *doc, const json_t *data, oh_text *out) {
    static const char *const elements[][2] = {
        [OH_HEADING] = {"h2", ""},       [OH_LINE] = {"p", ""},
        [OH_DETAIL] = {"p", "detail"},   [OH_CODE] = {"pre", ""},
        [OH_GOOD_NEWS] = {"h1", "good"}, [OH_DOUBTFUL_NEWS] = {"h1", "doubtful"},
        [OH_BAD_NEWS] = {"h1", "bad"}};
    oh_text_printf(out,
                   "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                   "<meta name=\"viewport\" content=\"width=device-width\">\n"
                   "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                   "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
                   "<title>ophunt report</title>\n<style>\n%s</style>\n<body>\n",
                   style);
    for (int index = 0; index < doc->parts.count; index++) {
        const oh_part *part = &doc->parts.items[index];
        if (part->kind == OH_GRID)
            add_grid(part, out);
        else
            add_element(elements[part->kind][0], elements[part->kind][1], part->text, out);
        oh_text_putc(out, '\n');
    }
    if (data) add_data(data, out);
    oh_text_puts(out, "</body>\n</html>\n");
}
