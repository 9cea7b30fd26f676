/* From what a launch's processes left behind to its verdict, or to the reason why it has none. */
#include <dirent.h>
#include <errno.h>
#include <recording.pb-c.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "harness/program/launch.h"
#include "harness/recording/replay.h"
#include "harness/recording/stored.h"

#define ENDING(name) OPHUNT__OUTCOME__ENDING__##name

enum { SHELL_SIGNAL_BASE = 128 }; /* a shell's status for a command that a signal ended */

typedef struct {
    oh_launch *launch;
    oh_launch_ending ending;
    int gpu_processes; /* that left a recording */
    bool one_crashed;  /* before it used the GPU */
    bool one_died;     /* after it had used the GPU, without leaving one */
    const char *python_without_torch;
} findings;

static const Ophunt__Outcome *outcome_of(const oh_recording *recording) {
    static const Ophunt__Outcome none = OPHUNT__OUTCOME__INIT;
    return recording->message && recording->message->outcome ? recording->message->outcome : &none;
}

static const char *string_of(const oh_recording *recording, uint32_t index) {
    return index < recording->message->n_strings ? recording->message->strings[index] : "";
}

/* An optimizer's state appears in the first step, and meets the activations in the second. */
static bool was_stopped_too_soon(const oh_recording *recording) {
    return outcome_of(recording)->ending == ENDING(TIME_LIMIT) && outcome_of(recording)->steps < 2;
}

/* Of several processes, the one that says most stands for the program. */
static int importance(const oh_recording *recording) {
    const Ophunt__Outcome__Ending ending = outcome_of(recording)->ending;
    if (!recording->message) return 0;
    if (ending == ENDING(OUT_OF_MEMORY)) return 7;
    if (ending == ENDING(UNSUPPORTED)) return 6;
    if (recording->device_count)
        return ending == ENDING(CRASHED) || was_stopped_too_soon(recording) ? 5 : 4;
    if (ending == ENDING(CPU_ONLY_TORCH) || ending == ENDING(OLD_TORCH)) return 3;
    return ending == ENDING(CRASHED) ? 2 : 1;
}

static int64_t most_reserved(const oh_recording *recording) {
    int64_t most = 0;
    for (int gpu = 0; gpu < recording->device_count; gpu++)
        most = oh_max(most, recording->counted[gpu].reserved);
    return most;
}

static oh_status consider_recording(findings *f, const char *path, oh_error *err) {
    oh_recording *best = &f->launch->recording, other = {0};
    oh_file file;
    oh_status status = oh_file_open(path, &file, err);
    if (status == OH_OK) status = oh_recording_read(&file, &other, err);
    oh_file_close(&file);
    f->gpu_processes += other.device_count > 0;
    f->one_crashed |= !other.device_count && outcome_of(&other)->ending == ENDING(CRASHED);
    const int lead = importance(&other) - importance(best);
    if (status == OH_OK && (lead > 0 || (!lead && most_reserved(&other) > most_reserved(best)))) {
        const oh_recording beaten = *best;
        *best = other;
        other = beaten;
    }
    oh_recording_free(&other);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "the program's recording is damaged");
}

static oh_status consider_file(findings *f, const char *name, oh_error *err) {
    oh_arena *arena = &f->launch->arena;
    const char *path = oh_arena_printf(arena, "%s/%s", f->launch->folder, name);
    if (oh_ends_with(name, ".pb")) return consider_recording(f, path, err);
    if (oh_ends_with(name, ".started")) {
        const int stem = (int)(strlen(path) - strlen(".started"));
        f->one_died |= !oh_file_exists(oh_arena_printf(arena, "%.*s.pb", stem, path));
    } else if (oh_equal(name, "no-torch")) {
        oh_file file;
        OH_TRY(oh_file_open(path, &file, err));
        f->python_without_torch = file.length ? oh_arena_copy(arena, file.bytes, file.length) : "";
        oh_file_close(&file);
    }
    return OH_OK;
}

static oh_status gather(findings *f, oh_error *err) {
    DIR *listing = opendir(f->launch->folder);
    if (!listing)
        return oh_fail(err, OH_INVALID, "the program removed the folder for its recording");
    oh_status status = OH_OK;
    for (const struct dirent *entry; status == OH_OK && (entry = readdir(listing));)
        status = consider_file(f, entry->d_name, err);
    closedir(listing);
    return status;
}

static const char *last_words(const findings *f, const char *exception) {
    return oh_output_last_line(&f->launch->output, exception, &f->launch->arena);
}

static void add_position(oh_text *text, const oh_recording *recording) {
    const Ophunt__Outcome *outcome = outcome_of(recording);
    const Ophunt__Position *innermost = NULL, *users = NULL;
    for (size_t i = 0; i < outcome->n_traceback; i++) {
        innermost = outcome->traceback[i];
        if (innermost->users) users = innermost;
    }
    if (users) oh_text_printf(text, " at %s:%u", string_of(recording, users->file), users->line);
    if (innermost != users)
        oh_text_printf(text, users ? " (in %s:%u)" : " at %s:%u",
                       string_of(recording, innermost->file), innermost->line);
}

/* What ophunt does to a program that may have caused this. */
static void add_suspects(oh_text *text, const oh_launch *launch) {
    const oh_recording *recording = &launch->recording;
    const char *exception = outcome_of(recording)->exception;
    if (!launch->program->request.network &&
        oh_has_word("OSError URLError gaierror ConnectionError ConnectError ConnectionRefusedError "
                    "MaxRetryError OfflineModeIsEnabled LocalEntryNotFoundError "
                    "EndpointConnectionError DistNetworkError",
                    exception))
        oh_text_puts(text, " It had no network: download what it needs first, and turn off its "
                           "uploads. --network allows both.");
    if (oh_equal(exception, "EOFError"))
        oh_text_puts(text, " Its standard input is empty: give it what it asks for another way.");
    if (oh_equal(exception, "ModuleNotFoundError"))
        oh_text_puts(text, " Install that, or name the Python that has it.");
    if (recording->made_up.count) {
        const oh_made_up *last = &recording->made_up.items[recording->made_up.count - 1];
        oh_text_puts(text, " A made-up value may be why: the virtual GPU computes nothing, and the "
                           "program used one");
        if (last->file) oh_text_printf(text, " at %s:%d", last->file, last->line);
        oh_text_puts(text, ". On a real GPU, --gpu 0 measures it.");
    } else if (recording->device_count && !recording->measured) {
        oh_text_puts(text, " No branch or size had come from a made-up value.");
    }
}

static oh_status explain_crash(const findings *f, oh_error *err) {
    const oh_recording *recording = &f->launch->recording;
    const Ophunt__Outcome *outcome = outcome_of(recording);
    const char *said = last_words(f, outcome->exception);
    oh_text text = {0};
    if (*outcome->exception)
        oh_text_puts(&text, "the program failed");
    else
        oh_text_printf(&text, "the program ended with status %d", outcome->exit_status);
    add_position(&text, recording);
    oh_text_printf(&text, ", and not for lack of GPU memory%s%s", *said ? ": " : "", said);
    if (!oh_ends_with(said, ".")) oh_text_putc(&text, '.');
    add_suspects(&text, f->launch);
    oh_error_set(err, "%s", text.bytes);
    oh_text_free(&text);
    return OH_INVALID;
}

static int signal_in(int wait_status) {
    if (WIFSIGNALED(wait_status)) return WTERMSIG(wait_status);
    const int number = WEXITSTATUS(wait_status) - SHELL_SIGNAL_BASE;
    return number > 0 && number < SIGRTMIN ? number : 0;
}

static oh_status explain_death(const findings *f, oh_error *err) {
    const int number = signal_in(f->ending.command.wait_status);
    const char *said = last_words(f, "");
    const char *cause =
        number == SIGKILL ? "The host may have run out of memory; close other programs."
        : oh_launch_is_real(f->launch)
            ? "Run it without ophunt to see whether that is its own doing."
            : "A library may need more of CUDA than the virtual GPU provides; on a real GPU, --gpu "
              "0 measures it.";
    return oh_fail(err, OH_INVALID, "the program died without a result (%s)%s%s. %s",
                   number ? strsignal(number) : "one of its processes left no recording",
                   *said ? "; its last line was: " : "", said, cause);
}

static oh_status explain_status(const findings *f, oh_error *err) {
    const int status = f->ending.command.wait_status;
    const char *said = last_words(f, "");
    if (signal_in(status)) return explain_death(f, err);
    return oh_fail(err, OH_INVALID, "the command failed with status %d%s%s%s", WEXITSTATUS(status),
                   f->gpu_processes ? "" : " before it used the GPU", *said ? ": " : "", said);
}

static oh_status explain_time_limit(const findings *f, oh_error *err) {
    return oh_fail(err, OH_INVALID,
                   "the program was stopped at the time limit of %" PRId64
                   " s, before it had shown what it needs; raise --timeout, or give it less data",
                   oh_launch_time_limit(f->launch));
}

static const char *torch_version(const oh_recording *recording) {
    return recording->torch ? recording->torch : "";
}

static oh_status explain_no_gpu_use(const findings *f, oh_error *err) {
    const oh_recording *recording = &f->launch->recording;
    const Ophunt__Outcome__Ending ending = outcome_of(recording)->ending;
    if (ending == ENDING(CPU_ONLY_TORCH))
        return oh_fail(
            err, OH_INVALID,
            "its PyTorch %s is built without CUDA. Install a CUDA build, as `pip install "
            "torch` does on Linux; it needs no GPU",
            torch_version(recording));
    if (ending == ENDING(OLD_TORCH))
        return oh_fail(err, OH_INVALID,
                       "its PyTorch %s is too old; install 2.6 or newer, or export the model to "
                       "ONNX and give ophunt that",
                       torch_version(recording));
    if (ending == ENDING(CRASHED)) return explain_crash(f, err);
    if (ending == ENDING(TIME_LIMIT)) return explain_time_limit(f, err);
    if (f->python_without_torch && !recording->message)
        return oh_fail(err, OH_INVALID,
                       "%s cannot import PyTorch; activate the environment that has it, or give "
                       "the path of its Python after --",
                       f->python_without_torch);
    if (f->ending.command.wait_status) return explain_status(f, err);
    if (recording->message)
        return oh_fail(err, OH_INVALID,
                       "the program never used the GPU. Check that it moves its model and data to "
                       "\"cuda\", and that no option of its own keeps it on the CPU");
    return oh_fail(err, OH_INVALID,
                   "the command never used the GPU, and no Python in it was seen to import "
                   "PyTorch. A wrapper must keep ophunt's PYTHONPATH, and wait for what it starts");
}

static oh_status check_start(const findings *f, oh_error *err) {
    const int problem = f->ending.command.start_error;
    if (!problem) return OH_OK;
    return oh_fail(err, OH_INVALID, "cannot start %s: %s; %s", f->launch->program->command.items[0],
                   strerror(problem),
                   problem == EACCES ? "make it executable, or put its interpreter before it"
                                     : "check its path, and the interpreter in its first line");
}

/* Whether the recording shows all that the command needs. */
static oh_status check_result(const findings *f, oh_error *err) {
    const oh_recording *recording = &f->launch->recording;
    const Ophunt__Outcome *outcome = outcome_of(recording);
    if (outcome->ending == ENDING(OUT_OF_MEMORY)) return OH_OK;
    if (f->ending.disk_full)
        return oh_fail(err, OH_INVALID,
                       "the program was stopped, as what it writes would have filled the disk of "
                       "%s; set TMPDIR to a folder with more room",
                       f->launch->program->scratch->folder);
    if (f->ending.overdue) return explain_time_limit(f, err);
    if (outcome->ending == ENDING(UNSUPPORTED))
        return oh_fail(err, OH_UNSUPPORTED, "%s", outcome->problem);
    if (recording->device_count && outcome->ending == ENDING(CRASHED)) return explain_crash(f, err);
    if (f->one_died) return explain_death(f, err);
    if (!recording->device_count || !recording->allocations.count)
        return explain_no_gpu_use(f, err);
    if (was_stopped_too_soon(recording)) return explain_time_limit(f, err);
    if (f->ending.command.wait_status && outcome->ending == ENDING(FINISHED))
        return explain_status(f, err);
    return OH_OK;
}

static void add_warnings(const findings *f) {
    oh_notes *warnings = &f->launch->recording.warnings;
    if (f->gpu_processes > 1)
        oh_notes_add(warnings,
                     "%d processes used the GPU. The figures are of the one that needs most, and "
                     "are too low if they share a card at the same time.",
                     f->gpu_processes);
    const bool part_failed = f->ending.command.wait_status || f->one_crashed;
    if (part_failed && !*outcome_of(&f->launch->recording)->exception)
        oh_notes_add(warnings, "Another part of the command failed, perhaps as ophunt had cut this "
                               "one short. What that part needs is not counted.");
    if (f->launch->recording.out_of_time)
        oh_notes_add(warnings, "The run was stopped at the time limit, and what follows may need "
                               "more; raise --timeout.");
    if (f->launch->program->scratch->in_memory)
        oh_notes_add(&f->launch->recording.assumptions,
                     "What the program wrote was kept in the host's memory, as TMPDIR names no "
                     "disk.");
}

/* The allocator gives back its cache before it refuses anything, too. That tells of a full card
 * only where it helped. */
static bool filled_card(const oh_recording *recording) {
    int64_t retries = 0;
    for (int gpu = 0; gpu < recording->device_count; gpu++)
        retries += recording->counted[gpu].retries;
    return retries > recording->refusals.count;
}

static oh_verdict judge(const oh_launch *launch) {
    const oh_target *target = launch->target;
    if (launch->trace.failure.happened) return OH_OOM;
    if (!target->limited || launch->variation.unlimited) return OH_NO_VERDICT;
    if (filled_card(&launch->recording) || launch->trace.growth.gaps_may_fill_card) return OH_TIGHT;
    const int64_t bytes = oh_trace_device_bytes(&launch->trace) + target->others;
    return oh_is_tight(bytes, target->capacity) ? OH_TIGHT : OH_FITS;
}

static oh_status trace(oh_launch *launch, oh_error *err) {
    const oh_target *target = launch->target;
    oh_recording *recording = &launch->recording;
    int64_t context = 0;
    for (int gpu = 0; gpu < recording->device_count; gpu++) {
        int64_t *outside = &recording->devices[gpu].context;
        if (!oh_launch_is_real(launch)) *outside = oh_max(0, *outside - target->others);
        context = oh_max(context, *outside);
    }
    const bool limited = target->limited && !launch->variation.unlimited;
    const oh_replay replay = {
        .context = target->context,
        .room = limited ? oh_max(1, target->capacity - context - target->others) : 0,
        .details = launch->variation.details};
    return oh_recording_trace(recording, &replay, &launch->trace, err);
}

oh_status oh_launch_conclude(oh_launch *launch, oh_launch_ending ending, oh_error *err) {
    findings f = {.launch = launch, .ending = ending};
    OH_TRY(check_start(&f, err));
    OH_TRY(gather(&f, err));
    OH_TRY(check_result(&f, err));
    add_warnings(&f);
    OH_TRY(trace(launch, err));
    launch->verdict = judge(launch);
    return OH_OK;
}
