/* For LD_PRELOAD: a port is in use until 300 ms after the process has first asked for it. */
#define _DEFAULT_SOURCE
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { TAKEN_FOR_MS = 300 };

static long long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

int bind(int fd, const struct sockaddr *address, socklen_t length) {
    static long long free_at;
    if (address->sa_family == AF_INET) {
        long long now = now_ms();
        if (!free_at) free_at = now + TAKEN_FOR_MS;
        if (now < free_at) {
            fputs("the port is taken\n", stderr);
            errno = EADDRINUSE;
            return -1;
        }
    }
    return (int)syscall(SYS_bind, fd, address, length);
}
