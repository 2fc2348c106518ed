/* --receive: routers' exports, from UDP sockets. One thread reads and decodes; others write. */
#include <inttypes.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/daemon.h"
#include "common/files.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/text.h"
#include "probe/capture/link_spools.h"

enum {
    DATAGRAM_BYTES_MAX = 1 << 16,
    READ_BURST = 64,
    BURSTS_A_PASS = 16,
    WAIT_MS = 50,
    QUEUE_BYTES = 32 << 20,
};

/*
 * Waking for each datagram would cost more than decoding it. The kernel stamps their times. A queue
 * of the full size may gather for longer.
 */
#define GATHER_NS NS_PER_MS
#define GATHER_IN_FULL_QUEUE_NS (10 * NS_PER_MS)

/* Between two saves of the templates: when there is news, and when there is none. */
#define SAVE_SOON_NS NS_PER_SECOND
#define SAVE_NS NS_PER_MINUTE

struct buffers {
    struct mmsghdr messages[READ_BURST];
    struct {
        struct iovec vector;
        struct sockaddr_in6 source;
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
    } slots[READ_BURST];
    uint8_t data[READ_BURST][DATAGRAM_BYTES_MAX + 192]; /* not all in the same cache sets */
};

struct listening {
    struct capture_run *capture;
    struct pollfd *sockets;
    size_t socket_count;
    uint32_t drops; /* of all sockets, so far */
    bool has_small_queue;
    struct buffers *buffers;

    struct link_spools spools;
    struct receiver *receiver;
    struct config *reloaded;
    char *state_name;
    int64_t saved_ns; /* monotonic */
};

/* Sockets */

static int open_sockets(struct listening *it, char *list, size_t list_size, struct error *err)
{
    const struct listen_addresses *wanted = &it->capture->line->receive;
    char bound[ENDPOINT_TEXT_SIZE];

    it->sockets = memory_alloc(wanted->count, sizeof *it->sockets);
    for (size_t i = 0; i < wanted->count; i++) {
        const int fd = listener_open_udp(&wanted->items[i], bound, err), size = QUEUE_BYTES;

        if (fd < 0)
            return error_wrap(err, "--receive");
        it->sockets[it->socket_count++] = (struct pollfd){fd, POLLIN, 0};
        text_list_add(list, list_size, bound);
        setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &(int){1}, sizeof(int));

        /* Without CAP_NET_ADMIN, net.core.rmem_max is the limit. */
        if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size) < 0)
            setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);

        int granted = 0;

        getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &granted, &(socklen_t){sizeof granted});
        it->has_small_queue |= granted < size;
    }
    return 0;
}

static uint32_t take_drops(struct listening *it)
{
    const uint32_t before = it->drops;

    it->drops = 0;
    for (size_t i = 0; i < it->socket_count; i++) {
        uint32_t figures[SK_MEMINFO_VARS] = {0};

        getsockopt(it->sockets[i].fd, SOL_SOCKET, SO_MEMINFO, figures,
                   &(socklen_t){sizeof figures});
        it->drops += figures[SK_MEMINFO_DROPS];
    }
    if (it->drops != before)
        log_warning("the socket has dropped %" PRIu32
                    " datagrams so far; raise net.core.rmem_max to %d",
                    it->drops, QUEUE_BYTES);
    return it->drops - before;
}

static struct datagram unpack(const struct mmsghdr *message)
{
    const struct msghdr *header = &message->msg_hdr;
    const struct cmsghdr *stamp = CMSG_FIRSTHDR(header);
    const struct sockaddr_in6 *source = header->msg_name;
    struct datagram datagram = {header->msg_iov->iov_base, message->msg_len,
                                .source_port = ntohs(source->sin6_port)};
    struct timespec time;

    if (source->sin6_family == AF_INET)
        datagram.source = addr_from_ipv4(&((const struct sockaddr_in *)header->msg_name)->sin_addr);
    else
        memcpy(&datagram.source, &source->sin6_addr, sizeof datagram.source);
    if (stamp)
        memcpy(&time, CMSG_DATA(stamp), sizeof time);
    datagram.arrived_ns = stamp ? time.tv_sec * NS_PER_SECOND + time.tv_nsec : time_now();
    return datagram;
}

/* Returns whether there may be more. */
static bool read_burst(struct listening *it, int fd)
{
    struct buffers *buffers = it->buffers;

    for (size_t i = 0; i < READ_BURST; i++) {
        buffers->slots[i].vector = (struct iovec){buffers->data[i], DATAGRAM_BYTES_MAX};
        buffers->messages[i].msg_hdr = (struct msghdr){
            .msg_name = &buffers->slots[i].source,
            .msg_namelen = sizeof buffers->slots[i].source,
            .msg_iov = &buffers->slots[i].vector,
            .msg_iovlen = 1,
            .msg_control = buffers->slots[i].control,
            .msg_controllen = sizeof buffers->slots[i].control,
        };
    }

    const int count = recvmmsg(fd, buffers->messages, READ_BURST, 0, NULL);

    for (int i = 0; i < count; i++) {
        const struct datagram datagram = unpack(&buffers->messages[i]);

        receiver_take(it->receiver, &datagram);
    }
    return count == READ_BURST;
}

/* Likewise. */
static bool read_sockets(struct listening *it, int bursts_max)
{
    bool more = false;

    for (size_t i = 0; i < it->socket_count; i++) {
        int bursts = 0;

        while (bursts < bursts_max && read_burst(it, it->sockets[i].fd))
            bursts++;
        more |= bursts == bursts_max;
    }
    return more;
}

/* Runs */

static void save_state(struct listening *it)
{
    char *text = receiver_save(it->receiver);
    struct error err;

    it->saved_ns = time_monotonic();
    if (file_publish(it->capture->line->out, it->state_name, text, strlen(text), false, &err) < 0)
        log_warning("templates will not outlast a restart: %s", err.message);
    free(text);
}

static int start_run(struct listening *it, int64_t now_ns, struct error *err)
{
    if (!(it->receiver = link_spools_start(&it->spools, it->capture, now_ns, err)))
        return -1;

    char *path = memory_printf("%s/%s", it->capture->line->out, it->state_name);
    struct file_content file;
    struct error fault;

    if (file_read(path, &file, &fault) == 0) {
        if (receiver_restore(it->receiver, file.data, file.size, now_ns, &fault) < 0)
            log_warning("%s: %s; routers must send their templates again", path, fault.message);
        file_content_release(&file);
    }
    free(path);
    return 0;
}

static int finish_run(struct listening *it, int64_t now_ns, struct error *err)
{
    struct receiver *receiver = it->receiver;

    if (!receiver)
        return 0;
    save_state(it);
    it->receiver = NULL;
    return link_spools_finish(&it->spools, receiver, now_ns, err);
}

/* Only takes it, as a new run's failure must end the program. */
static int adopt_config(void *context, struct config *config, struct error *err)
{
    struct listening *it = context;
    const struct meter_settings settings = {.config = config,
                                            .link = it->capture->line->meter.link};
    const char **links = receiver_choose_links(&settings, true, &(size_t){0}, err);

    if (!links)
        return -1;
    free(links);
    it->capture->settings.config = config;
    it->capture->settings.link = settings.link;
    return 0;
}

/* The sockets stay open, so nothing is missed between the two runs. */
static int reload(struct listening *it, struct error *err)
{
    const struct config *before = it->capture->settings.config;
    const int64_t now_ns = time_now();

    daemon_reload_config(it->capture->line->config_path, adopt_config, it);
    if (it->capture->settings.config == before)
        return 0;
    if (finish_run(it, now_ns, err) < 0)
        log_warning("%s", err->message);
    config_free(it->reloaded);
    it->reloaded = (struct config *)it->capture->settings.config;
    return start_run(it, now_ns, err);
}

static int listen_until_stopped(struct listening *it, struct error *err)
{
    const int64_t duration_ns = it->capture->line->duration_ns, ready_ns = time_monotonic();
    const int64_t gather_ns = it->has_small_queue ? GATHER_NS : GATHER_IN_FULL_QUEUE_NS;

    while (!daemon_stopping() && !(duration_ns && time_monotonic() - ready_ns >= duration_ns)) {
        const int64_t now_ns = time_now();
        const bool more = read_sockets(it, BURSTS_A_PASS);

        receiver_tick(it->receiver, now_ns, take_drops(it));
        if (time_monotonic() - it->saved_ns >=
            (receiver_has_news(it->receiver) ? SAVE_SOON_NS : SAVE_NS))
            save_state(it);
        if (daemon_take_reload() && reload(it, err) < 0)
            return -1;
        daemon_alive();
        if (!more && poll(it->sockets, it->socket_count, WAIT_MS) > 0)
            nanosleep(&(struct timespec){.tv_nsec = gather_ns}, NULL);
    }

    /* All that a full queue can hold, and no more, as routers go on sending. */
    read_sockets(it, QUEUE_BYTES / READ_BURST / 256);
    receiver_tick(it->receiver, time_now(), take_drops(it));
    return 0;
}

int capture_from_sockets(struct capture_run *capture, struct error *err)
{
    const char *link = capture->line->meter.link;
    struct listening it = {
        .capture = capture,
        .buffers = memory_alloc(1, sizeof *it.buffers),
        .state_name = memory_printf(".templates%s%s.json", link ? "-" : "", link ?: ""),
    };
    char addresses[512] = "";
    struct error later;
    int result = -1;

    for (char *slash; (slash = strchr(it.state_name, '/'));)
        *slash = '_';
    if (open_sockets(&it, addresses, sizeof addresses, err) == 0 &&
        start_run(&it, time_now(), err) == 0) {
        daemon_ready("receiving exports on %s into %s", addresses, capture->line->out);
        result = listen_until_stopped(&it, err);
    }
    if (finish_run(&it, time_now(), result < 0 ? &later : err) < 0)
        result = -1;
    for (size_t i = 0; i < it.socket_count; i++)
        close(it.sockets[i].fd);
    config_free(it.reloaded);
    free(it.state_name);
    free(it.sockets);
    free(it.buffers);
    return result;
}
