/* How the recorder, the virtual GPU and the sandbox's manners get into a program. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/program/command.h"
#include "vgpu/vgpu.h"

typedef struct {
    oh_words words;
    oh_arena *arena;
} settings;

static void set(settings *s, const char *name, const char *value) {
    *OH_PUSH(s->words) = value ? oh_arena_printf(s->arena, "%s=%s", name, value) : name;
}

/* 0 unsets it. */
static void set_number(settings *s, const char *name, int64_t value) {
    set(s, name, value > 0 ? oh_arena_printf(s->arena, "%" PRId64, value) : NULL);
}

static void put_first(settings *s, const char *name, const char *value) {
    const char *rest = getenv(name);
    set(s, name, rest && *rest ? oh_arena_printf(s->arena, "%s:%s", value, rest) : value);
}

oh_status oh_program_find_own(const char *name, oh_arena *arena, const char **path, oh_error *err) {
    char program[PATH_MAX], found[PATH_MAX];
    if (!realpath("/proc/self/exe", program)) program[0] = 0;
    const int folder = (int)(oh_path_name(program) - program);
    static const char *const places[] = {"", OH_MODULE_FOLDER "/"};
    for (int i = 0; i < OH_COUNT(places) && folder; i++) {
        /* Beside an installed ophunt, "python" is an interpreter. */
        if (!realpath(oh_arena_printf(arena, "%.*s%s%s/", folder, program, places[i], name), found))
            continue;
        *path = oh_arena_string(arena, found);
        if (!strchr(found, ':')) return OH_OK;
        return oh_fail(err, OH_INVALID, "%s: a search path cannot hold a colon; move ophunt",
                       found);
    }
    return oh_fail(err, OH_INVALID,
                   "ophunt's folder '%s' is neither beside it nor in %s; install it again", name,
                   OH_MODULE_FOLDER);
}

static const char *list_changes(oh_launch *launch) {
    const oh_request *request = &launch->program->request;
    oh_text text = {0};
    for (int i = 0; i < request->changes.count; i++)
        oh_text_printf(&text, "%s ", request->changes.items[i]);
    if (request->accumulate > 1)
        oh_text_printf(&text, "accumulate=%" PRId64 " ", request->accumulate);
    if (launch->variation.changes) oh_text_printf(&text, "%s ", launch->variation.changes);
    const char *list =
        text.length ? oh_arena_copy(&launch->arena, text.bytes, text.length - 1) : NULL;
    oh_text_free(&text);
    return list;
}

static void describe_card(settings *s, const oh_launch *launch) {
    const oh_target *target = launch->target;
    const bool limited = target->limited && !launch->variation.unlimited;
    const int64_t gpus =
        launch->variation.gpus ? launch->variation.gpus : launch->program->request.gpus;
    set(s, OH_VGPU_NAME, target->card ? target->card->name : NULL);
    set_number(s, OH_VGPU_CAPACITY, limited ? target->capacity : 0);
    set_number(s, OH_VGPU_CONTEXT, target->context);
    set_number(s, OH_VGPU_OTHERS, target->others);
    set_number(s, OH_VGPU_CAPABILITY, target->compute_capability);
    set_number(s, OH_VGPU_SMS, target->card ? target->card->sms : 0);
    set_number(s, OH_VGPU_DEVICES, gpus > 0 ? gpus : target->gpu_count);
    set_number(s, OH_VGPU_RANKS, gpus);
}

oh_words oh_launch_settings(oh_launch *launch) {
    const oh_program *program = launch->program;
    const oh_variation *variation = &launch->variation;
    const oh_target *target = launch->target;
    settings s = {.arena = &launch->arena};
    const int64_t batch =
        variation->batch ? variation->batch : oh_command_given_dim(program, "batch");
    const bool stands_in = oh_launch_is_real(launch) && !target->limit_is_real;
    set(&s, "OPHUNT_OUT", launch->folder);
    set(&s, "OPHUNT_WITH", list_changes(launch));
    set(&s, "OPHUNT_SIZES", variation->low_sizes ? "lower" : "upper");
    set(&s, "OPHUNT_DETAIL", variation->details ? "1" : "0");
    set_number(&s, "OPHUNT_BATCH", oh_command_has_dim(program, "batch") ? 0 : batch);
    set_number(&s, "OPHUNT_SECONDS", oh_launch_time_limit(launch));
    set_number(&s, "OPHUNT_LIMIT", stands_in ? oh_max(1, target->capacity - target->others) : 0);
    if (program->request.all_iterations || variation->uncut)
        set(&s, "OPHUNT_ITERS", "all");
    else
        set_number(&s, "OPHUNT_ITERS", program->request.iterations);
    if (!oh_launch_is_real(launch)) describe_card(&s, launch);
    return s.words;
}

/* --gpu counts among the GPUs that are visible already. */
static const char *visible_gpus(const oh_target *target, oh_arena *arena) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *list = "";
    for (int i = 0; i < target->gpu_count; i++) {
        const char *name = visible ? visible : oh_arena_printf(arena, "%d", target->indices[i]);
        for (int skip = visible ? target->indices[i] : 0; skip && strchr(name, ','); skip--)
            name = strchr(name, ',') + 1;
        list =
            oh_arena_printf(arena, "%s%s%.*s", list, i ? "," : "", (int)strcspn(name, ","), name);
    }
    return list;
}

static void choose_gpu(settings *s, const oh_launch *launch) {
    const char *folder = launch->program->vgpu_folder;
    const bool real = oh_launch_is_real(launch);
    set_number(s, "OPHUNT_VIRTUAL", !real);
    set(s, "CUDA_VISIBLE_DEVICES", real ? visible_gpus(launch->target, s->arena) : NULL);
    if (real) return;
    /* LD_PRELOAD cannot hold a space, which a folder's name can. */
    put_first(s, "LD_PRELOAD",
              strchr(folder, ' ') ? OH_VGPU_PRELOAD
                                  : oh_arena_printf(s->arena, "%s/%s", folder, OH_VGPU_PRELOAD));
    put_first(s, "LD_LIBRARY_PATH", folder);
    set(s, "TRITON_LIBCUDA_PATH", folder);
}

/* Compilers would remember choices that they made from invented timings. */
static void make_caches_private(settings *s, const oh_scratch *scratch) {
    static const struct {
        const char *variable, *folder;
    } places[] = {{"TMPDIR", "tmp"},
                  {"TRITON_CACHE_DIR", "triton"},
                  {"TORCHINDUCTOR_CACHE_DIR", "inductor"},
                  {"PYTORCH_KERNEL_CACHE_PATH", "kernels"},
                  {"CUDA_CACHE_PATH", "cuda"}};
    for (int i = 0; i < OH_COUNT(places); i++) {
        const char *path = oh_arena_printf(s->arena, "%s/%s", scratch->shared, places[i].folder);
        mkdir(path, S_IRWXU);
        set(s, places[i].variable, path);
    }
}

/* So that libraries use what they have downloaded, in place of trying again and again. */
static void announce_no_network(settings *s) {
    static const char *const offline[] = {"HF_HUB_OFFLINE=1",      "HF_DATASETS_OFFLINE=1",
                                          "WANDB_MODE=disabled",   "COMET_MODE=offline",
                                          "NEPTUNE_MODE=debug",    "CLEARML_OFFLINE_MODE=1",
                                          "UV_OFFLINE=1",          "GLOO_SOCKET_IFNAME=lo",
                                          "NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1"};
    oh_words_add(&s->words, offline, OH_COUNT(offline));
}

static bool is_set_later(const oh_words *words, int index) {
    const char *word = words->items[index];
    const size_t length = strcspn(word, "=");
    for (int i = index + 1; i < words->count; i++)
        if (strcspn(words->items[i], "=") == length && !strncmp(words->items[i], word, length))
            return true;
    return false;
}

char **oh_launch_environment(oh_launch *launch, const oh_words *particular) {
    const oh_program *program = launch->program;
    settings s = {.arena = &launch->arena};
    for (char **entry = environ; *entry; entry++) *OH_PUSH(s.words) = *entry;
    put_first(&s, "PYTHONPATH", program->python_folder);
    set(&s, "PYTHONUNBUFFERED", "1"); /* it writes to a pipe, and may be stopped at any time */
    set(&s, "OPHUNT_SERVE", NULL);
    /* OpenMP's idle threads would spin, on the cores that another run needs. */
    if (!getenv("OMP_WAIT_POLICY")) set(&s, "OMP_WAIT_POLICY", "PASSIVE");
    choose_gpu(&s, launch);
    make_caches_private(&s, program->scratch);
    if (!program->request.network) announce_no_network(&s);
    oh_words_add(&s.words, particular->items, particular->count);

    char **environment = oh_arena_alloc(s.arena, s.words.count + 1, sizeof *environment);
    for (int i = 0, count = 0; i < s.words.count; i++)
        if (strchr(s.words.items[i], '=') && !is_set_later(&s.words, i))
            environment[count++] = oh_arena_string(s.arena, s.words.items[i]);
    free(s.words.items);
    return environment;
}
