/* Preloaded into a process, this names each file that is about to be synced, and waits for the test. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static int report(long call, int file) {
    struct sockaddr_un test = {AF_UNIX};
    char message[64], reply;
    strncpy(test.sun_path + 1, getenv("SYNCS_SOCKET"), sizeof test.sun_path - 2);
    int peer = socket(AF_UNIX, SOCK_STREAM, 0), length = sprintf(message, "%d %d", getpid(), file);
    if (connect(peer, (struct sockaddr *)&test, sizeof test) || write(peer, message, length) != length) abort();
    while (read(peer, &reply, 1) < 0) continue;
    close(peer);
    return syscall(call, file);
}

int fsync(int file) { return report(SYS_fsync, file); }
int fdatasync(int file) { return report(SYS_fdatasync, file); }
