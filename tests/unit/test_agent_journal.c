#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>
#include <semaphore.h>

#include "agent/journal.h"
#include "common/timestamp.h"

enum { ROOT = 1, QUANT1, QUANT2, SUDO, STUCK_UID = 999, ROWS_MAX = 64 };

static struct journal *journal;
static struct owners *owners;
static struct users *users;
static struct socket_record *records;
static sem_t directory_answers;

static bool look_up(uint32_t uid, char name[USER_NAME_SIZE])
{
    if (uid == STUCK_UID)
        sem_wait(&directory_answers);
    snprintf(name, USER_NAME_SIZE, "account%u", uid);
    return true;
}

static int set_up(void **state)
{
    struct error err;

    (void)state;
    sem_init(&directory_answers, 0, 0);
    journal = journal_new(ROWS_MAX);
    owners = owners_new();
    users = users_new(look_up, &err);
    owners_add(owners, &(struct owner){.id = SUDO, .pid = SUDO, .login_uid = 1207});
    for (uint32_t id = ROOT; id <= QUANT2; id++)
        owners_add(owners,
                   &(struct owner){.id = id, .pid = id, .uid = id - 1, .login_uid = UID_NONE});
    owners_resolve(owners, users, NULL);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    free(records);
    records = NULL;
    users_free(users);
    owners_free(owners);
    journal_free(journal);
    return 0;
}

/* Port 0 is a read from a datagram socket. */
static void add(uint16_t port, uint64_t socket, uint64_t owner, struct activity activity)
{
    const struct activity_key key = {{.remote_port = port}, {.id = owner}, socket};

    journal_add(journal, &key, &activity);
}

static size_t take(void)
{
    size_t count;

    records = journal_take_records(journal, owners, &count);
    return count;
}

static void a_guess_gives_its_time_to_the_mover(void **state)
{
    (void)state;
    add(22, 0, ROOT, (struct activity){10, 20, .side = SIDE_SERVER, .evidence = EVIDENCE_CREATOR});
    add(22, 0, QUANT1, (struct activity){30, 40, .sent = 5});
    add(22, 0, QUANT1, (struct activity){50, 60, .sent = 7});
    assert_int_equal(take(), 1);
    assert_int_equal(records->pid, QUANT1);
    assert_int_equal(records->start_ns, 10);
    assert_int_equal(records->end_ns, 60);
    assert_int_equal(records->sent, 12);
    assert_int_equal(records->role, ROLE_SERVER);
}

static void calls_replace_the_connection_that_carried_them(void **state)
{
    (void)state;
    add(2049, 0, ROOT, (struct activity){10, 90, .sent = 1000, .evidence = EVIDENCE_KERNEL});
    add(2049, 0, QUANT1, (struct activity){30, 40, .sent = 900, .evidence = EVIDENCE_RPC});
    assert_int_equal(take(), 1);
    assert_int_equal(records->pid, QUANT1);
    assert_int_equal(records->sent, 900);
    assert_int_equal(records->end_ns, 90);
    assert_true(records->flags & SOCKET_NFS);
}

static void equal_claims_without_payload_all_stay(void **state)
{
    (void)state;
    add(22, 0, ROOT, (struct activity){.evidence = EVIDENCE_HOLDER});
    add(22, 0, QUANT1, (struct activity){.evidence = EVIDENCE_MOVER});
    add(22, 0, QUANT2, (struct activity){.evidence = EVIDENCE_MOVER});
    assert_int_equal(take(), 2);
    assert_int_equal(records[0].pid, QUANT1);
    assert_int_equal(records[1].pid, QUANT2);
}

static void arrivals_go_to_their_own_sockets_readers(void **state)
{
    (void)state;
    add(53, 7, ROOT, (struct activity){.received = 1001});
    add(54, 8, ROOT, (struct activity){.received = 9});
    add(0, 7, QUANT1, (struct activity){.received = 300});
    add(0, 7, QUANT2, (struct activity){.received = 100});
    assert_int_equal(take(), 3);
    assert_int_equal(records[0].pid, QUANT1);
    assert_int_equal(records[0].received, 750);
    assert_int_equal(records[1].received, 251);
    assert_int_equal(records[2].pid, ROOT);
    assert_int_equal(records[2].received, 9);
}

static void repeats_take_no_room(void **state)
{
    (void)state;
    for (int i = 0; i < 100 * ROWS_MAX; i++)
        add(1 + i % 8, 0, QUANT1, (struct activity){.sent = 1});
    assert_int_equal(take(), 8);
    assert_int_equal(records->sent, 100 * ROWS_MAX / 8);
    assert_int_equal(journal_lost(journal), 0);
}

static void rows_past_the_limit_are_counted(void **state)
{
    (void)state;
    for (int port = 1; port <= ROWS_MAX + 10; port++)
        add(port, 0, QUANT1, (struct activity){.sent = 1});
    assert_int_equal(take(), ROWS_MAX * 7 / 8);
    assert_int_equal(journal_lost(journal), ROWS_MAX / 8 + 10);
}

/* The other owner's socket comes again with each drain, far more often than there is room. */
static void a_scan_leaves_room_for_other_owners(void **state)
{
    uint64_t sent = 0;

    (void)state;
    for (int port = 2; port < 1000; port++) {
        add(port, 0, QUANT2, (struct activity){.sent = 1, .quota = QUANT2});
        if (port >= 500)
            add(1, 0, QUANT1, (struct activity){.sent = 1000, .quota = QUANT1});
    }
    for (size_t i = take(); i--;)
        sent += records[i].pid == QUANT1 ? records[i].sent : 0;
    assert_int_equal(sent, 500 * 1000);
}

static void root_is_the_login_user_behind_it(void **state)
{
    (void)state;
    add(22, 0, SUDO, (struct activity){.sent = 1});
    assert_int_equal(take(), 1);
    assert_int_equal(records->uid, 1207);
}

static void a_directory_that_hangs_gives_the_uid(void **state)
{
    char name[USER_NAME_SIZE];

    (void)state;
    assert_string_equal(users_name(users, STUCK_UID, time_monotonic(), name), "999");
    sem_post(&directory_answers);
    assert_string_equal(users_name(users, STUCK_UID, time_monotonic() + NS_PER_MINUTE, name),
                        "account999");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_guess_gives_its_time_to_the_mover),
        TEST(equal_claims_without_payload_all_stay),
        TEST(calls_replace_the_connection_that_carried_them),
        TEST(equal_claims_without_payload_all_stay),
        TEST(arrivals_go_to_their_own_sockets_readers),
        TEST(repeats_take_no_room),
        TEST(rows_past_the_limit_are_counted),
        TEST(a_scan_leaves_room_for_other_owners),
        TEST(root_is_the_login_user_behind_it),
        TEST(a_directory_that_hangs_gives_the_uid),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
