#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/files.h"
#include "common/timestamp.h"
#include "proto/reader.h"
#include "proto/spool.h"
#include "tests/unit/checks.h"

/* Two runs write the same two intervals. Checks and removes the files. */
static void check_files(enum spool_mode mode, size_t file_count, off_t file_size)
{
    char top[] = "/tmp/wanprobe-spool-XXXXXX";
    char *folder = memory_printf("%s/new", mkdtemp(top)), *pattern = memory_printf("%s/*", folder);
    struct error err;
    struct stat status;
    glob_t files;

    umask(0);
    for (uint64_t run = 0; run < 2; run++) {
        struct spool *spool = spool_open(folder, "../a b", mode, &err);
        const struct batch_sink sink = spool_sink(spool);

        for (uint64_t i = 0; i < 2; i++)
            assert_int_equal(sink.write(sink.context,
                                        &(struct batch_header){.run = run, .sequence = i}, "abc", 3,
                                        &err),
                             0);
        assert_int_equal(spool_close(spool, &err), 0);
    }
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, file_count);
    assert_contains(files.gl_pathv[0],
                    "/___a_b-19700101T000000Z-0000000000000000-0000000000.pb.zst");
    for (size_t i = 0; i < file_count; i++) {
        assert_int_equal(stat(files.gl_pathv[i], &status), 0);
        assert_int_equal(status.st_mode & 0777, 0640);
        assert_int_equal(status.st_size, file_size);
        unlink(files.gl_pathv[i]);
    }
    assert_int_equal(stat(folder, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0770);
    assert_int_equal(rmdir(folder), 0); /* no hidden file is left */
    rmdir(top);
    globfree(&files);
    free(folder);
    free(pattern);
}

TEST(live_intervals_get_a_file_each)
{
    check_files(SPOOL_LIVE, 4, 3);
}

TEST(replayed_intervals_gather)
{
    check_files(SPOOL_REPLAY, 2, 6);
}

TEST(a_folder_that_cannot_be_made_fails_at_once)
{
    struct error err;

    assert_null(spool_open("/dev/null/spool", "x", SPOOL_LIVE, &err));
    assert_contains(err.message, "/dev/null/spool");
}

static char folder[sizeof "/tmp/wanprobe-spool-XXXXXX"];

static int make_folder(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "/tmp/wanprobe-spool-XXXXXX");
    return mkdtemp(folder) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static size_t find_files(const char *pattern, glob_t *found)
{
    char *path = memory_printf("%s/%s", folder, pattern);

    glob(path, 0, NULL, found);
    free(path);
    return found->gl_pathc;
}

static size_t count_files(const char *pattern)
{
    glob_t found;
    const size_t count = find_files(pattern, &found);

    globfree(&found);
    return count;
}

/* One run of a probe, with a batch for each second in [from, to). All have the same label. */
static bool write_run(const char *point, enum spool_mode mode, uint64_t limit, int from, int to)
{
    struct names *names = names_new();
    struct error err;
    struct spool *spool = spool_open(folder, "wan", mode, &err);
    struct batch_writer *writer = batch_writer_new(spool_sink(spool));
    struct batch_header header = {
        .kind = SOURCE_PROBE, .point = names_add(names, point), .interval_ns = NS_PER_SECOND};
    int status = 0;

    spool_limit(spool, limit);
    for (int second = from; second < to; second++) {
        header.start_ns = second * NS_PER_SECOND;
        header.end_ns = header.start_ns + NS_PER_SECOND;
        status |= batch_writer_write(writer, names, &header, &(struct batch_rows){0}, &err);
    }
    batch_writer_free(writer);
    names_free(names);
    return (status | spool_close(spool, &err)) == 0;
}

/* For one point, a letter for each second: 'b' has a batch, 'd' is noted as discarded. */
struct history {
    name_id point;
    char seconds[64];
};

static void on_batch(void *context, const struct batch_header *header,
                     const struct batch_counts *counts, struct batch_place place)
{
    struct history *history = context;

    (void)counts, (void)place;
    for (int64_t at = header->start_ns; header->point == history->point && at < header->end_ns;
         at += NS_PER_SECOND)
        history->seconds[at / NS_PER_SECOND] = header->discarded ? 'd' : 'b';
}

static void on_damage(void *context, const char *message)
{
    (void)context;
    fail_msg("%s", message);
}

static void assert_history(const char *point, const char *expected)
{
    struct names *names = names_new();
    struct batch_reader *reader = batch_reader_new(names);
    struct history history = {.point = names_add(names, point)};
    struct file_content file;
    struct error err;
    glob_t found;

    for (size_t i = 0, count = find_files("*", &found); i < count; i++) {
        assert_int_equal(file_read(found.gl_pathv[i], &file, &err), 0);
        batch_reader_scan(reader, file.data, file.size,
                          &(struct batch_visitor){on_batch, on_damage, &history});
        file_content_release(&file);
    }
    assert_string_equal(history.seconds, expected);
    globfree(&found);
    batch_reader_free(reader);
    names_free(names);
}

enum { FOUR_FILES = 4 * 4096 + 2000 };

TEST(the_limit_discards_the_oldest_of_all_runs_and_leaves_one_notice)
{
    assert_true(write_run("a", SPOOL_LIVE, FOUR_FILES, 0, 4));
    assert_history("a", "bbbb");
    assert_true(write_run("a", SPOOL_LIVE, FOUR_FILES, 4, 7));
    assert_history("a", "dddbbbb");
    assert_true(write_run("a", SPOOL_LIVE, SPOOL_UNLIMITED, 7, 12));
    assert_true(write_run("a", SPOOL_LIVE, FOUR_FILES, 12, 13));
    assert_history("a", "dddddddddbbbb");
    assert_int_equal(count_files("wan-discarded-*"), 1);
}

TEST(a_replay_discards_nothing)
{
    assert_true(write_run("a", SPOOL_REPLAY, 4096, 0, 3));
    assert_true(write_run("a", SPOOL_REPLAY, 4096, 3, 6));
    assert_history("a", "bbbbbb");
}

/* Each start sweeps the folder while the other writes in it. */
TEST(two_writers_leave_each_others_files_alone)
{
    const pid_t child = fork();
    bool written = true;
    int status;

    for (int second = 0; second < 40; second++)
        written &= write_run(child ? "a" : "b", SPOOL_LIVE, child ? SPOOL_UNLIMITED : FOUR_FILES,
                             second, second + 1);
    if (child == 0)
        _exit(!written);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(written && status == 0);
    assert_history("a", "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb");
    assert_history("b", "ddddddddddddddddddddddddddddddddddddbbbb");
}

static void die(int number)
{
    (void)number;
    raise(SIGKILL);
}

TEST(a_killed_writers_file_is_removed_at_the_next_start)
{
    const pid_t child = fork();
    int status;

    if (child == 0) {
        signal(SIGXFSZ, die);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, 10});
        _exit(write_run("a", SPOOL_LIVE, SPOOL_UNLIMITED, 0, 1));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WTERMSIG(status), SIGKILL);
    assert_int_equal(count_files(".*.tmp"), 1);
    assert_true(write_run("a", SPOOL_LIVE, SPOOL_UNLIMITED, 0, 0));
    assert_int_equal(count_files(".*.tmp") + count_files("*"), 0);
}

TEST(a_living_writers_file_and_strangers_files_stay)
{
    static const char *const names[] = {".b.pb.zst.tmp", ".notes.tmp", "wan-notes.pb.zst"};
    const int at = open(folder, O_RDONLY | O_DIRECTORY);

    for (size_t i = 0; i < COUNT_OF(names); i++)
        close(openat(at, names[i], O_WRONLY | O_CREAT, 0600));

    const int held = openat(at, names[0], O_WRONLY);
    assert_int_equal(flock(held, LOCK_EX), 0);
    assert_true(write_run("a", SPOOL_LIVE, 4096, 0, 3));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(count_files(names[i]), 1);
    close(held);
    close(at);
}

#define IN_A_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_intervals_get_a_file_each),
        cmocka_unit_test(replayed_intervals_gather),
        cmocka_unit_test(a_folder_that_cannot_be_made_fails_at_once),
        IN_A_FOLDER(the_limit_discards_the_oldest_of_all_runs_and_leaves_one_notice),
        IN_A_FOLDER(a_replay_discards_nothing),
        IN_A_FOLDER(two_writers_leave_each_others_files_alone),
        IN_A_FOLDER(a_killed_writers_file_is_removed_at_the_next_start),
        IN_A_FOLDER(a_living_writers_file_and_strangers_files_stay),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
