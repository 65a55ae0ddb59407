// Prints what the process's seccomp filter does with some syscalls, without making any of them.
//
// Each line of input is an ABI (native, x86 or x32), a syscall's number and three arguments in hexadecimal. Each line
// of output is "allowed", "denied ERRNO", "killed", or "absent" if the machine lacks that ABI.
//
// A thread stacks a second filter on its own, which sends every call to a listener. The kernel takes the stricter of
// the two verdicts, so the listener sees just the calls that the first filter allows, and it fails each of them.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// No profile can give the listener's error: libseccomp stops at 4094.
enum { ALLOWED = -4095, KILLED = 1, ABSENT = 2, MAX_ATTEMPTS = 8192, X32_BIT = 0x40000000, X86_GETPID = 20 };

struct attempt {
    char abi[8];
    unsigned long number, args[3];
    long result;
};

static struct attempt attempts[MAX_ATTEMPTS];
static int count;
static atomic_int next, listener;
static bool has_x86;

#ifdef __x86_64__
static const bool has_x32 = true; // Filters see its numbers even if the kernel does not serve them.

static long call_x86(unsigned long number, const unsigned long *args) {
    int result;
    __asm__ volatile("int $0x80"
                     : "=a"(result)
                     : "a"(number), "b"(args[0]), "c"(args[1]), "d"(args[2])
                     : "memory", "r8", "r9", "r10", "r11");
    return result;
}

// A kernel without 32-bit calls answers the instruction with SIGSEGV.
static bool serves_x86(void) {
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        call_x86(X86_GETPID, (unsigned long[3]){0});
        _exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0) err(1, "cannot try a 32-bit call");
    return !WIFSIGNALED(status) || WTERMSIG(status) != SIGSEGV;
}
#else
static const bool has_x32 = false;
static long call_x86(unsigned long number, const unsigned long *args) { return ABSENT; }
static bool serves_x86(void) { return false; }
#endif

static long call(const struct attempt *attempt) {
    const unsigned long *args = attempt->args;
    if (strcmp(attempt->abi, "x86") == 0) return has_x86 ? call_x86(attempt->number, args) : ABSENT;
    bool is_x32 = strcmp(attempt->abi, "x32") == 0;
    if (is_x32 && !has_x32) return ABSENT;
    long result = syscall(attempt->number | (is_x32 ? X32_BIT : 0), args[0], args[1], args[2], 0L, 0L, 0L);
    return result < 0 ? -errno : result;
}

static void *make_calls(void *unused) {
    struct sock_filter to_listener = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    struct sock_fprog program = {1, &to_listener};
    int descriptor = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    if (descriptor < 0) err(1, "cannot stack a filter");
    listener = descriptor;
    for (; next < count; next++) attempts[next].result = call(&attempts[next]);
    // This thread cannot even exit. It ends with the process.
    for (;;) pause();
}

// Fails the thread's calls until it has made them all, or the filter has killed it.
static void listen_to(pthread_t thread) {
    while (listener < 0) usleep(100);
    while (next < count) {
        struct pollfd waiting = {listener, POLLIN, 0};
        struct seccomp_notif request = {0};
        if (poll(&waiting, 1, 10) > 0 && (waiting.revents & POLLIN) &&
            ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0) {
            ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){.id = request.id, .error = ALLOWED});
        } else if (pthread_tryjoin_np(thread, NULL) == 0) {
            attempts[next++].result = KILLED;
            close(listener);
            return;
        }
    }
}

static void read_attempts(void) {
    struct attempt one = {0};
    while (scanf("%7s %lx %lx %lx %lx", one.abi, &one.number, &one.args[0], &one.args[1], &one.args[2]) == 5) {
        if (count == MAX_ATTEMPTS) errx(1, "more than %d calls", MAX_ATTEMPTS);
        attempts[count++] = one;
    }
}

int main(void) {
    read_attempts();
    has_x86 = serves_x86();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0) err(1, "cannot give up new privileges");
    while (next < count) {
        pthread_t thread;
        listener = -1;
        if (pthread_create(&thread, NULL, make_calls, NULL) != 0) errx(1, "cannot start a thread");
        listen_to(thread);
    }
    for (int index = 0; index < count; index++) {
        long result = attempts[index].result;
        if (result == ALLOWED) puts("allowed");
        else if (result == KILLED) puts("killed");
        else if (result == ABSENT) puts("absent");
        else printf("denied %ld\n", -result);
    }
    return 0;
}
