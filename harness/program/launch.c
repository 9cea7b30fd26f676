#include "harness/program/launch.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "harness/program/command.h"

enum {
    MOST_AT_ONCE = 2, /* each may hold a data set in the host's memory */
    USUAL_TIME_LIMIT = 600,
    GRACE_SECONDS = 20, /* after the limit, for the recorder to stop it and write */
    TICK_MILLISECONDS = 250,
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int64_t oh_launch_time_limit(const oh_launch *launch) {
    const oh_request *request = &launch->program->request;
    if (launch->variation.seconds) return launch->variation.seconds;
    if (request->timeout >= 0) return request->timeout;
    return request->all_iterations || request->iterations > 0 ? 0 : USUAL_TIME_LIMIT;
}

static oh_sandbox_rules rules_for(const oh_launch *launch) {
    const oh_request *request = &launch->program->request;
    return (oh_sandbox_rules){.allow_writes = request->allow_writes,
                              .network = request->network,
                              .gpu = oh_launch_is_real(launch)};
}

/* Runs must not meet in a real GPU, in the user's files, or at the machine's ports. */
static int most_at_once(const oh_launch *launch) {
    const oh_request *request = &launch->program->request;
    cpu_set_t cores;
    if (launch->target->gpu_count || request->allow_writes || request->network ||
        sched_getaffinity(0, sizeof cores, &cores) != 0)
        return 1;
    return (int)oh_min(CPU_COUNT(&cores), MOST_AT_ONCE);
}

static const char *path_of(oh_launch *launch, const char *name) {
    return oh_arena_printf(&launch->arena, "%s/%s", launch->folder, name);
}

/* Without a limit there is one run, and no imports to save. */
static bool can_be_served(const oh_launch *launch) {
    const oh_program *program = launch->program;
    const char *wanted = getenv("OPHUNT_FORK");
    return program->server.state != OH_SERVER_GONE && !(wanted && oh_equal(wanted, "0")) &&
           launch->target->limited && !launch->target->gpu_count &&
           oh_starts_with(oh_path_name(program->command.items[0]), "python");
}

static oh_status start_server(oh_launch *launch, const oh_words *settings, oh_error *err) {
    oh_program *program = launch->program;
    oh_words own = {0};
    oh_words_add(&own, settings->items, settings->count);
    *OH_PUSH(own) = "OPHUNT_OUT";
    *OH_PUSH(own) = oh_arena_printf(&launch->arena, "OPHUNT_SERVE=%d", OH_PASSED_DESCRIPTOR);
    const oh_sandbox_command command = {.arguments = oh_command_arguments(launch),
                                        .environment = oh_launch_environment(launch, &own)};
    free(own.items);
    return oh_server_start(&program->server, program->scratch, rules_for(launch), command, err);
}

static bool serve(oh_launch *launch, const oh_words *settings) {
    oh_server *server = &launch->program->server;
    oh_error ignored; /* a run of its own meets the same problem, and tells it */
    if (server->state == OH_SERVER_UNUSED && start_server(launch, settings, &ignored) != OH_OK)
        return false;
    if (oh_view_open(&server->sandbox, &launch->view, &ignored) == OH_OK &&
        oh_server_run(server, &(oh_server_request){.id = launch->id,
                                                   .arguments = oh_command_arguments(launch),
                                                   .settings = settings,
                                                   .root = launch->view.root,
                                                   .output = path_of(launch, "output")}))
        return true;
    oh_view_discard(&launch->view);
    return false;
}

static oh_status prepare_folder(oh_launch *launch, oh_error *err) {
    oh_program *program = launch->program;
    if (!program->scratch) OH_TRY(oh_scratch_acquire(&program->scratch, err));
    char *folder = oh_arena_printf(&launch->arena, "%s/run-XXXXXX", program->scratch->shared);
    if (!mkdtemp(folder))
        return oh_fail(err, OH_INVALID, "cannot make %s: %s; set TMPDIR to another place", folder,
                       strerror(errno));
    launch->folder = folder;
    return oh_output_open(&launch->output, path_of(launch, "output"), launch->variation.shown, err);
}

static oh_status begin(oh_launch *launch, oh_error *err) {
    OH_TRY(prepare_folder(launch, err));
    launch->started = now();
    oh_words settings = oh_launch_settings(launch);
    launch->served = can_be_served(launch) && serve(launch, &settings);
    oh_status status = OH_OK;
    if (!launch->served) {
        const oh_sandbox_command command = {.arguments = oh_command_arguments(launch),
                                            .environment = oh_launch_environment(launch, &settings),
                                            .output = launch->output.to,
                                            .passed = -1};
        status = oh_sandbox_start(&launch->sandbox, launch->program->scratch, rules_for(launch),
                                  &command, err);
    }
    free(settings.items);
    return status;
}

/* Ends its processes, if any are left, and discards what they wrote. */
static void stop(oh_launch *launch) {
    if (launch->served) oh_server_cancel(&launch->program->server, launch->id);
    launch->served = false;
    oh_sandbox_close(&launch->sandbox);
    oh_view_discard(&launch->view);
}

static void clear_away(oh_launch *launch) {
    oh_output_close(&launch->output);
    if (launch->folder) oh_remove_tree(launch->folder);
    launch->folder = NULL;
}

static void complete(oh_launch *launch, oh_launch_ending ending) {
    stop(launch);
    oh_output_drain(&launch->output, &launch->program->console);
    launch->status = oh_launch_conclude(launch, ending, &launch->err);
    launch->state = OH_LAUNCH_DONE;
    clear_away(launch);
}

static void start_queued(oh_program *program) {
    int running = 0;
    for (int i = 0; i < program->launches.count; i++)
        running += program->launches.items[i]->state == OH_LAUNCH_RUNNING;
    for (int i = 0; i < program->launches.count; i++) {
        oh_launch *launch = program->launches.items[i];
        if (launch->state != OH_LAUNCH_QUEUED || running >= most_at_once(launch)) continue;
        launch->status = begin(launch, &launch->err);
        launch->state = launch->status == OH_OK ? OH_LAUNCH_RUNNING : OH_LAUNCH_DONE;
        running += launch->status == OH_OK;
    }
}

static bool is_readable(int descriptor) {
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0) > 0;
}

static void wait_for_news(const oh_program *program) {
    OH_VECTOR(struct pollfd) watched = {0};
    if (program->server.state == OH_SERVER_RUNNING) {
        OH_PUSH(watched)->fd = program->server.socket;
        OH_PUSH(watched)->fd = program->server.output.from;
    }
    for (int i = 0; i < program->launches.count; i++) {
        const oh_launch *launch = program->launches.items[i];
        if (launch->state != OH_LAUNCH_RUNNING) continue;
        OH_PUSH(watched)->fd = launch->output.from;
        if (!launch->served) OH_PUSH(watched)->fd = launch->sandbox.channel;
    }
    for (int i = 0; i < watched.count; i++) watched.items[i].events = POLLIN;
    poll(watched.items, (nfds_t)watched.count, TICK_MILLISECONDS);
    free(watched.items);
}

/* What the server was running is run afresh, which also shows why if the program is to blame. */
static void do_without_server(oh_program *program) {
    oh_server_close(&program->server);
    for (int i = 0; i < program->launches.count; i++) {
        oh_launch *launch = program->launches.items[i];
        if (!launch->served) continue;
        stop(launch);
        clear_away(launch);
        launch->state = OH_LAUNCH_QUEUED;
    }
}

static void attend_server(oh_program *program) {
    oh_output_drain(&program->server.output, &program->console);
    for (int id, wait_status; oh_server_next_ending(&program->server, &id, &wait_status);) {
        for (int i = 0; i < program->launches.count; i++) {
            oh_launch *launch = program->launches.items[i];
            if (launch->served && launch->id == id)
                complete(launch, (oh_launch_ending){.command.wait_status = wait_status});
        }
    }
    if (program->server.state == OH_SERVER_GONE) do_without_server(program);
}

static void attend(oh_launch *launch) {
    oh_program *program = launch->program;
    const int64_t limit = oh_launch_time_limit(launch);
    oh_output_drain(&launch->output, &program->console);
    if (!launch->served && is_readable(launch->sandbox.channel))
        complete(launch, (oh_launch_ending){.command = oh_sandbox_wait(&launch->sandbox)});
    else if (limit && now() - launch->started > (double)(limit + oh_min(limit, GRACE_SECONDS) + 1))
        complete(launch, (oh_launch_ending){.overdue = true});
    else if (oh_scratch_is_full(program->scratch))
        complete(launch, (oh_launch_ending){.disk_full = true});
}

static void tell_progress(oh_launch *launch) {
    char path[PATH_MAX], stage[120] = "starting", line[200];
    snprintf(path, sizeof path, "%s/progress", launch->folder);
    FILE *file = fopen(path, "re");
    if (file && fgets(stage, sizeof stage, file)) stage[strcspn(stage, "\n")] = 0;
    if (file) fclose(file);
    snprintf(line, sizeof line, "run %d%s, %.0f s: %s", launch->id,
             launch->variation.unlimited ? ", without the limit" : "", now() - launch->started,
             stage);
    oh_console_tell_progress(&launch->program->console, line, now());
}

oh_launch *oh_launch_start(oh_program *program, const oh_target *target, oh_variation variation) {
    oh_launch *launch = oh_alloc(1, sizeof *launch);
    launch->program = program;
    launch->target = target;
    launch->variation = variation;
    launch->id = ++program->launches_made;
    *OH_PUSH(program->launches) = launch;
    start_queued(program);
    return launch;
}

oh_status oh_launch_finish(oh_launch *launch, oh_error *err) {
    oh_program *program = launch->program;
    for (start_queued(program); launch->state != OH_LAUNCH_DONE; start_queued(program)) {
        wait_for_news(program);
        if (program->server.socket) attend_server(program);
        for (int i = 0; i < program->launches.count; i++)
            if (program->launches.items[i]->state == OH_LAUNCH_RUNNING)
                attend(program->launches.items[i]);
        if (launch->state == OH_LAUNCH_RUNNING) tell_progress(launch);
    }
    oh_console_settle(&program->console);
    if (launch->status != OH_OK) *err = launch->err;
    return launch->status;
}

oh_trace oh_launch_take_trace(oh_launch *launch) {
    const oh_trace trace = launch->trace;
    launch->trace = (oh_trace){0};
    return trace;
}

oh_trial oh_launch_trial(const oh_launch *launch) {
    return (oh_trial){
        .verdict = launch->verdict,
        .device_bytes = oh_trace_device_bytes(&launch->trace),
        .failure = oh_failure_outline(&launch->trace.failure, &launch->program->source.arena)};
}

void oh_launch_free(oh_launch *launch) {
    if (!launch) return;
    oh_program *program = launch->program;
    int kept = 0;
    for (int i = 0; i < program->launches.count; i++)
        if (program->launches.items[i] != launch)
            program->launches.items[kept++] = program->launches.items[i];
    program->launches.count = kept;
    stop(launch);
    clear_away(launch);
    oh_trace_free(&launch->trace);
    oh_recording_free(&launch->recording);
    oh_arena_free(&launch->arena);
    free(launch);
}

void oh_launches_close(oh_program *program) {
    oh_server_close(&program->server);
    for (int i = program->launches.count - 1; i >= 0; i--)
        oh_launch_free(program->launches.items[i]);
    free(program->launches.items);
    if (program->scratch) oh_scratch_release();
}
