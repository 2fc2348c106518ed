#include <glob.h>
#include <sys/stat.h>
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_intervals_get_a_file_each),
        cmocka_unit_test(replayed_intervals_gather),
        cmocka_unit_test(a_folder_that_cannot_be_made_fails_at_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
