#include "harness/op/plugin.h"

#include <dlfcn.h>
#include <regex.h>
#include <stdlib.h>

#include "harness/include/ophunt/plugin.h"

/* The part of gradient.h's recipes that the installed header describes. */
static bool is_recipe(const char *text) {
    regex_t recipe;
    if (regcomp(&recipe, "^[A-Za-z_][A-Za-z0-9_.]*\\(([ISOG][0-9] ?)+\\) -> (D[0-9] ?)+$",
                REG_EXTENDED | REG_NOSUB))
        return false;
    const bool matches = regexec(&recipe, text, 0, NULL, 0) == 0;
    regfree(&recipe);
    return matches;
}

static oh_status check_operator(const ophunt_operator *own, oh_error *err) {
    if (!own->name || !*own->name) return oh_fail(err, OH_INVALID, "an operator has no name");
    if (!own->plan) return oh_fail(err, OH_INVALID, "%s has no `plan`", own->name);
    if (own->min_inputs < 0 || own->max_inputs < own->min_inputs || own->min_outputs < 1 ||
        own->max_outputs < own->min_outputs)
        return oh_fail(err, OH_INVALID, "%s needs the least and the most of its inputs and outputs",
                       own->name);
    if (own->gradient && *own->gradient && !is_recipe(own->gradient))
        return oh_fail(err, OH_INVALID, "%s: write its gradient like 'SwishGradient(I0 G0) -> D0'",
                       own->name);
    return OH_OK;
}

static const oh_case *adopt_cases(const ophunt_operator *own, oh_arena *arena) {
    oh_case *cases = oh_arena_alloc(arena, (size_t)oh_max(own->case_count, 1), sizeof *cases);
    for (int i = 0; i < own->case_count; i++) {
        const ophunt_case *given = &own->cases[i];
        cases[i] = (oh_case){.name = given->name ? given->name : "", .args = given->arguments};
        memcpy(cases[i].in, given->inputs, sizeof given->inputs);
        memcpy(cases[i].out, given->outputs, sizeof given->outputs);
    }
    return cases;
}

static const oh_op *adopt(const ophunt_operator *own, oh_arena *arena) {
    oh_plugin_op *adopted = oh_arena_alloc(arena, 1, sizeof *adopted);
    adopted->definition = own;
    adopted->op = (oh_op){.name = own->name,
                          .doc = own->doc ? own->doc : "",
                          .dialects = OH_IN_BOTH,
                          OH_INPUTS(own->min_inputs, own->max_inputs),
                          OH_OUTPUTS(own->min_outputs, own->max_outputs),
                          .args = own->arguments,
                          .in_place = own->in_place,
                          /* Planning would otherwise run it on constants, even without a kernel. */
                          .flags = OH_OP_HOST_CODE | (own->run ? 0 : OH_OP_RANDOM),
                          .plan = oh_plugin_plan,
                          .run = oh_plugin_run,
                          .gradient = own->gradient,
                          .cases = adopt_cases(own, arena),
                          .case_count = own->case_count};
    return &adopted->op;
}

static oh_status load(oh_plugins *plugins, const char *path, oh_registry *registry, oh_error *err) {
    /* Without a slash, the loader would search the system's folders. */
    void *library =
        dlopen(oh_arena_printf(&plugins->arena, "%s%s", strchr(path, '/') ? "" : "./", path),
               RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return oh_fail(err, OH_INVALID, "%s; give a library built with -shared -fPIC", dlerror());
    *OH_PUSH(plugins->libraries) = library;
    oh_file_protect(path);
    const ophunt_plugin *table = dlsym(library, "ophunt_plugin_table");
    if (!table)
        return oh_fail(err, OH_INVALID,
                       "it does not define ophunt_plugin_table; see <ophunt/plugin.h>");
    if (table->version != OPHUNT_PLUGIN_VERSION)
        return oh_fail(
            err, OH_INVALID,
            "it is for version %d of <ophunt/plugin.h>, and this ophunt has %d; build it again",
            table->version, OPHUNT_PLUGIN_VERSION);
    for (int i = 0; i < table->operator_count; i++) {
        OH_TRY(check_operator(&table->operators[i], err));
        oh_registry_add(registry, adopt(&table->operators[i], &plugins->arena));
    }
    return OH_OK;
}

oh_status oh_plugins_load(oh_plugins *plugins, const char *path, oh_registry *registry,
                          oh_error *err) {
    const oh_status status = load(plugins, path, registry, err);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "--plugin %s", path);
}

void oh_plugins_close(oh_plugins *plugins) {
    for (int i = 0; i < plugins->libraries.count; i++) dlclose(plugins->libraries.items[i]);
    free(plugins->libraries.items);
    oh_arena_free(&plugins->arena);
}
