// A 32-bit x86 program with no C library. It exits with 1 if umask is refused, and with 2 if a socket is. With an
// argument, it also makes a call that has no name.
enum { EXIT = 1, UMASK = 60, SOCKETCALL = 102, RT_SIGPROCMASK = 175, UNNAMED = 500, MAKE_SOCKET = 1 };

static int call(int number, int first, int second) {
    int result;
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(number), "b"(first), "c"(second), "d"(0), "S"(8) : "memory");
    return result;
}

__attribute__((used)) static void run(int count_of_words) {
    static const int unix_stream[] = {1, 1, 0};
    call(RT_SIGPROCMASK, 0, 0);
    if (count_of_words > 1) call(UNNAMED, 0, 0);
    if (call(UMASK, 022, 0) < 0) call(EXIT, 1, 0);
    if (call(SOCKETCALL, MAKE_SOCKET, (int)unix_stream) < 0) call(EXIT, 2, 0);
    call(EXIT, 0, 0);
}

// The kernel leaves that count on top of the stack, which is where a function looks for its first argument.
__asm__(".globl _start\n_start: call run");
