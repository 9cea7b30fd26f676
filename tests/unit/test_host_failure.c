/* The host refuses each allocation of a command in turn. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/cli/cli.h"
#include "nets/frontends.h"
#include "ops/ops.h"
#include "tests/unit/unit.h"

static int run_in_child(char **words, int count, int64_t allocations) {
    fflush(NULL);
    const pid_t child = fork();
    if (!child) {
        signal(SIGSEGV, SIG_DFL); /* CMocka's handler would go on to the next test */
        if (!freopen("/dev/null", "w", stdout) || !freopen("/dev/null", "w", stderr)) abort();
        oh_alloc_fail_after(allocations);
        oh_cli_start();
        oh_context context = {0};
        oh_ops_register(&context.registry);
        oh_frontends_register(&context);
        _exit(oh_cli_main(&context, count, words));
    }
    int ending = 0;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_true(WIFEXITED(ending));
    return WEXITSTATUS(ending);
}

/* The last word is replaced by a path, at which there must be a whole file or none. */
static void fail_each_allocation(char **words, int count, int usual_status) {
    char folder[] = "/tmp/ophunt-test-XXXXXX", path[sizeof folder + 8];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/result", folder);
    words[count - 1] = path;
    struct stat whole, found;
    assert_int_equal(run_in_child(words, count, -1), usual_status);
    assert_int_equal(stat(path, &whole), 0);
    assert_int_equal(unlink(path), 0);
    int64_t allocations = 0;
    int status;
    for (; (status = run_in_child(words, count, allocations)) == OH_EXIT_NO_DEVICE; allocations++)
        if (stat(path, &found) == 0) assert_int_equal(found.st_size, whole.st_size);
    words[count - 1] = NULL;
    assert_true(allocations > 10);
    assert_int_equal(status, usual_status);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
}

static void in_a_run_with_a_report(void **state) {
    (void)state;
    char *words[] = {"ophunt",        "small-convnet", "--memory", "570MiB",
                     "--no-remedies", "--report",      NULL};
    fail_each_allocation(words, OH_COUNT(words), OH_EXIT_FAILS);
}

static void in_a_replay(void **state) {
    (void)state;
    char *words[] = {"ophunt",        "replay", "tests/data/bundle-format-1.zip",
                     "--no-remedies", "-o",     NULL};
    fail_each_allocation(words, OH_COUNT(words), OH_EXIT_FAILS);
}

static void in_explaining_a_log(void **state) {
    (void)state;
    char *words[] = {"ophunt", "explain", "docs/examples/pytorch.log", "-o", NULL};
    fail_each_allocation(words, OH_COUNT(words), OH_EXIT_FITS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_a_run_with_a_report),
        cmocka_unit_test(in_a_replay),
        cmocka_unit_test(in_explaining_a_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
