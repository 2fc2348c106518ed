#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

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
    assert_int_equal(status.st_mode & 0777, 0750);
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

/* Whether a file of that name and age is still there after a spool has written beside it. */
static bool survives(const char *name, time_t age_seconds, bool writer_runs)
{
    char top[] = "/tmp/wanprobe-spool-XXXXXX";
    const int folder = open(mkdtemp(top), O_RDONLY | O_DIRECTORY);
    const struct timespec then = {.tv_sec = time(NULL) - age_seconds};
    struct error err;

    close(openat(folder, name, O_WRONLY | O_CREAT, 0600));
    assert_int_equal(utimensat(folder, name, (struct timespec[]){then, then}, 0), 0);
    assert_int_equal(flock(folder, writer_runs ? LOCK_SH : LOCK_UN), 0);

    struct spool *spool = spool_open(top, "a", SPOOL_LIVE, &err);
    assert_int_equal(spool_sink(spool).write(spool, &(struct batch_header){0}, "abc", 3, &err), 0);
    assert_int_equal(spool_close(spool, &err), 0);

    const bool survived = unlinkat(folder, name, 0) == 0;
    unlinkat(folder, "a-19700101T000000Z-0000000000000000-0000000000.pb.zst", 0);
    close(folder);
    assert_int_equal(rmdir(top), 0);
    return survived;
}

TEST(only_a_crashed_writers_file_is_removed)
{
    assert_false(survives(".b.pb.zst.tmp", 7200, false));
    assert_true(survives(".b.pb.zst.tmp", 7200, true));
    assert_true(survives(".b.pb.zst.tmp", 60, false));
    assert_true(survives("b.pb.zst", 7200, false));
    assert_true(survives(".notes.tmp", 7200, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_intervals_get_a_file_each),
        cmocka_unit_test(replayed_intervals_gather),
        cmocka_unit_test(a_folder_that_cannot_be_made_fails_at_once),
        cmocka_unit_test(only_a_crashed_writers_file_is_removed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
