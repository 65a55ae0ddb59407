// Finds out whether a task's seccomp filters log a call. No tracepoint tells, so the filters are run once more.

// How many of a task's filters are run, from the newest.
#define FILTERS 8

// Whether the kernel has noted that this filter and those before it allow the call whatever its arguments.
INLINE int always_allows(struct seccomp_filter *filter, u32 number, int is_32) {
    enum { OFFSET = 0, SIZE = 1, EXISTS = 2 };
    u64 offset = __builtin_preserve_field_info(filter->cache.allow_native, OFFSET);
    u64 size = __builtin_preserve_field_info(filter->cache.allow_native, SIZE);
    if (is_32) {
        if (!__builtin_preserve_field_info(filter->cache.allow_compat, EXISTS)) return 0;
        offset = __builtin_preserve_field_info(filter->cache.allow_compat, OFFSET);
        size = __builtin_preserve_field_info(filter->cache.allow_compat, SIZE);
    }
    unsigned char bits = 0;
    // The last word is passed over: its bits beyond the last syscall are set, and mean nothing.
    if (number / 8 + 8 < size) read_kernel(&bits, 1, (char *)filter + offset + number / 8);
    return bits >> number % 8 & 1;
}

struct replay {
    // What a filter reads: the kernel's struct seccomp_data.
    struct { u32 number, architecture; u64 address, arguments[6]; } input;
    const struct sock_filter *next;
    u32 accumulator;
    u32 result;
};

// Runs one instruction, and returns 1 at the end. It knows those that libseccomp and the runtimes write.
static long step(u32 index, struct replay *replay) {
    enum { LOAD = 0x20, AND = 0x54, JUMP = 0x05, EQUAL = 0x15, ABOVE = 0x25, AT_LEAST = 0x35, ANY_BIT = 0x45, RETURN = 0x06 };
    struct sock_filter now = {};
    if (read_kernel(&now, sizeof now, replay->next)) return 1;
    u32 value = replay->accumulator, skipped = 0;
    switch (now.code) {
    case LOAD: read_kernel(&replay->accumulator, 4, (char *)&replay->input + (now.k & 60)); break;
    case AND: replay->accumulator = value & now.k; break;
    case JUMP: skipped = now.k; break;
    case EQUAL: skipped = value == now.k ? now.if_true : now.if_false; break;
    case ABOVE: skipped = value > now.k ? now.if_true : now.if_false; break;
    case AT_LEAST: skipped = value >= now.k ? now.if_true : now.if_false; break;
    case ANY_BIT: skipped = value & now.k ? now.if_true : now.if_false; break;
    case RETURN: replay->result = now.k; return 1;
    default: return 1;
    }
    replay->next += 1 + (u64)skipped;
    return 0;
}

// Whether a call that the filters have let through was logged by one of them.
INLINE int is_logged(struct task_struct *task, u32 number, const u64 *registers) {
    enum { LOG = 0x7ffc, MOST_INSTRUCTIONS = 4096 };
    struct seccomp_filter *filter = task->seccomp.filter;
    int is_32 = is_32_bit(task);
    if (always_allows(filter, number, is_32)) return 0;

    const volatile struct convention *convention = is_32 ? &settings.of_32_bits : &settings.native;
    struct replay replay = {.input = {number, convention->architecture}};
#pragma unroll
    for (int at = 0; at < 6; at++) read_kernel(&replay.input.arguments[at], 8, registers + convention->arguments[at]);
#pragma nounroll
    for (int depth = 0; depth < FILTERS; depth++) {
        read_kernel(&replay.next, 8, &filter->prog->orig_prog->filter);
        loop(MOST_INSTRUCTIONS, step, &replay, 0);
        if (replay.result >> 16 == LOG) return 1;
        filter = filter->prev;
        if (!filter) break;
    }
    return 0;
}
