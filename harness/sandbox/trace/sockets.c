/* Calls that name a socket's address. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "harness/base/size.h"
#include "harness/sandbox/trace/tracer.h"

typedef struct {
    union {
        sa_family_t family;
        struct sockaddr_un local;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        char bytes[sizeof(struct sockaddr_un) + 1]; /* so that a path always ends */
    };
    size_t length;
} address;

enum { NAME_OFFSET = offsetof(struct sockaddr_un, sun_path), LOOPBACK_NET = 127, LISTENING = 0x0a };

static bool read_address(oh_tracee *t, uint64_t pointer, uint64_t length, address *a) {
    memset(a, 0, sizeof *a);
    a->length = (size_t)oh_min((socklen_t)length, sizeof a->local);
    if (!pointer || oh_call_read(&t->call, pointer, a->bytes, a->length)) return true;
    oh_call_answer(&t->call, EFAULT);
    return false;
}

/* Replaces the argument and the length that follows it. */
static void replace_address(oh_tracee *t, int argument, const address *a) {
    oh_call_replace(&t->call, argument, a->bytes, a->length);
    t->call.arguments[argument + 1] = a->length;
}

static bool is_path(const address *a) {
    return a->family == AF_UNIX && a->local.sun_path[0];
}

static bool point_at(address *a, const char *path) {
    const size_t size = strlen(path) + 1;
    if (size > sizeof a->local.sun_path) return false;
    memcpy(a->local.sun_path, path, size);
    a->length = NAME_OFFSET + size;
    return true;
}

static bool was_bound_inside(const oh_tracer *tracer, const char *name, size_t length) {
    for (int i = 0; i < tracer->bound_names.count; i++) {
        const oh_text *bound = &tracer->bound_names.items[i];
        if (bound->length == length && !memcmp(bound->bytes, name, length)) return true;
    }
    return false;
}

static int bind_path(oh_tracer *tracer, oh_tracee *t, address *a) {
    oh_place place;
    int problem = oh_tracee_find(t, AT_FDCWD, a->local.sun_path, false, &place);
    if (!problem && (tracer->duties & OH_DIVERT_WRITES))
        problem = oh_shadow_own_name(t->shadow, &place);
    if (problem) return problem;
    oh_text_puts(OH_PUSH(tracer->bound_names), place.entry);
    if (!(tracer->duties & OH_DIVERT_WRITES)) return 0;
    if (!point_at(a, place.entry)) return ENAMETOOLONG;
    replace_address(t, 1, a);
    return 0;
}

/* An IPv6 socket that listens everywhere takes IPv4 too, which is what reaches it inside. */
static void bind_to_loopback(oh_tracee *t, address *a) {
    static const struct in6_addr v4_loopback = {
        .s6_addr = {[10] = 0xff, [11] = 0xff, [12] = LOOPBACK_NET, [15] = 1}};
    if (a->family == AF_INET && ntohl(a->v4.sin_addr.s_addr) >> 24 != LOOPBACK_NET)
        a->v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (a->family == AF_INET6 && !IN6_IS_ADDR_LOOPBACK(&a->v6.sin6_addr))
        a->v6.sin6_addr = v4_loopback;
    replace_address(t, 1, a);
}

void oh_attend_bind(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)how;
    address a;
    if (!read_address(t, t->call.given[1], t->call.given[2], &a)) return;
    if (is_path(&a)) {
        const int problem = bind_path(tracer, t, &a);
        if (problem) oh_call_answer(&t->call, problem);
    } else if (a.family == AF_UNIX && a.length > NAME_OFFSET) {
        oh_text_add(OH_PUSH(tracer->bound_names), a.local.sun_path, a.length - NAME_OFFSET);
    } else if ((a.family == AF_INET || a.family == AF_INET6) && (tracer->duties & OH_GUARD_PORTS)) {
        bind_to_loopback(t, &a);
    }
}

void oh_attend_listen(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)how;
    char link[64];
    struct stat about;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", (int)t->call.thread, (int)t->call.given[0]);
    if (stat(link, &about) == 0) *OH_PUSH(tracer->listeners) = about.st_ino;
}

static bool listens_inside(const oh_tracer *tracer, ino_t socket) {
    for (int i = 0; i < tracer->listeners.count; i++)
        if (tracer->listeners.items[i] == socket) return true;
    return false;
}

/* Somebody listens there, and nobody outside does. */
static bool is_own_port(const oh_tracer *tracer, unsigned wanted) {
    static const char *const tables[] = {"/proc/net/tcp", "/proc/net/tcp6"};
    int inside = 0, outside = 0;
    for (int i = 0; i < OH_COUNT(tables); i++) {
        FILE *table = fopen(tables[i], "re");
        for (char line[512]; table && fgets(line, sizeof line, table);) {
            unsigned port, state;
            unsigned long socket;
            if (sscanf(line, "%*s %*[^:]:%x %*s %x %*s %*s %*s %*s %*s %lu", &port, &state,
                       &socket) != 3 ||
                port != wanted || state != LISTENING)
                continue;
            if (listens_inside(tracer, socket))
                inside++;
            else
                outside++;
        }
        if (table) fclose(table);
    }
    return inside && !outside;
}

static bool is_this_machine(const address *a) {
    const struct in6_addr *v6 = &a->v6.sin6_addr;
    if (a->family == AF_INET)
        return !a->v4.sin_addr.s_addr || ntohl(a->v4.sin_addr.s_addr) >> 24 == LOOPBACK_NET;
    return IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_UNSPECIFIED(v6) ||
           (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == LOOPBACK_NET);
}

/* Returns 0 or an errno. A path in `a` becomes the real one. */
static int check_destination(const oh_tracer *tracer, oh_tracee *t, address *a) {
    const bool guarded = tracer->duties & OH_GUARD_SOCKETS;
    if (is_path(a)) {
        oh_place place;
        const int problem = oh_tracee_find(t, AT_FDCWD, a->local.sun_path, true, &place);
        if (problem) return problem;
        if (guarded && !oh_shadow_owns(t->shadow, place.real) &&
            !was_bound_inside(tracer, place.real, strlen(place.real)))
            return ECONNREFUSED;
        return !t->shadow->changed || point_at(a, place.real) ? 0 : ENAMETOOLONG;
    }
    if (a->family == AF_UNIX && guarded && a->length > NAME_OFFSET)
        return was_bound_inside(tracer, a->local.sun_path, a->length - NAME_OFFSET) ? 0
                                                                                    : ECONNREFUSED;
    if ((a->family != AF_INET && a->family != AF_INET6) || !(tracer->duties & OH_GUARD_PORTS))
        return 0;
    if (!is_this_machine(a)) return ENETUNREACH;
    const in_port_t port = a->family == AF_INET ? a->v4.sin_port : a->v6.sin6_port;
    return is_own_port(tracer, ntohs(port)) ? 0 : ECONNREFUSED;
}

/* For an address that is an argument, with its length in the next. */
static void attend_destination(const oh_tracer *tracer, oh_tracee *t, int argument) {
    address a;
    if (!read_address(t, t->call.given[argument], t->call.given[argument + 1], &a)) return;
    const int problem = check_destination(tracer, t, &a);
    if (problem)
        oh_call_answer(&t->call, problem);
    else if (is_path(&a))
        replace_address(t, argument, &a);
}

void oh_attend_connect(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)how;
    attend_destination(tracer, t, 1);
}

void oh_attend_sendto(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)how;
    attend_destination(tracer, t, 4);
}

static void attend_message(const oh_tracer *tracer, oh_tracee *t, uint64_t pointer) {
    struct msghdr message;
    address a;
    if (!oh_call_read(&t->call, pointer, &message, sizeof message)) {
        oh_call_answer(&t->call, EFAULT);
    } else if (read_address(t, (uintptr_t)message.msg_name, message.msg_namelen, &a)) {
        const int problem = check_destination(tracer, t, &a);
        if (problem) oh_call_answer(&t->call, problem);
    }
}

void oh_attend_sendmsg(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)how;
    attend_message(tracer, t, t->call.given[1]);
}

void oh_attend_sendmmsg(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    (void)how;
    for (unsigned i = 0; i < (unsigned)t->call.given[2] && !t->call.answered; i++)
        attend_message(tracer, t, t->call.given[1] + i * sizeof(struct mmsghdr));
}
