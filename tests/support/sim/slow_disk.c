/* For LD_PRELOAD: the disk takes 1.5 s for each new faults.json, and no time for anything else. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int fsync(int fd) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/faults.json")) usleep(1500000);
    return 0;
}
