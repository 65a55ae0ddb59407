// Notes the syscalls of the containers that are being recorded.

// There are three tables of calls: the native ones, the 32-bit ones, and those of x32 or ARM's private ones.
#define TABLE 576
#define SLOTS (3 * TABLE)

struct container {
    struct place place;
    // How many filters the runtime had before the container's own. What it does before loading that needs no rule.
    u64 outer_filters;
    // A byte each, so that two processors never lose each other's write.
    unsigned char called[SLOTS];
};

MAP(containers, HASH, 1024, u64, struct container);
// Counts the containers that found no room.
MAP(lost, ARRAY, 1, u32, u64);

static const struct container blank = {.outer_filters = 1};
// Set for the low bits of each id that has been in `containers`. It spares other cgroups a lookup at every syscall.
static volatile unsigned char noted[4096];

// The place of a call in `called`, or SLOTS if no table has it.
INLINE u64 slot_of(struct task_struct *task, u32 call) {
    u32 first_high = settings.is_x86 ? 0x40000000 : 0xf0000;
    int is_32 = is_32_bit(task);
    if (call < TABLE) return is_32 ? TABLE + call : call;
    int has_high_calls = settings.is_x86 ? !is_32 : is_32;
    if (has_high_calls && call - first_high < TABLE) return 2 * TABLE + call - first_high;
    return SLOTS;
}

// Whether this call loads a seccomp filter that holds the marker.
INLINE int loads_marker(const u64 *registers, u64 call) {
    u64 operation = 0, address = 0;
    struct { unsigned short length; const u64 *code; } filter = {};
    read_kernel(&operation, 8, registers + settings.native.arguments[0]);
    read_kernel(&address, 8, registers + settings.native.arguments[2]);
    if ((u32)operation != (call == settings.seccomp_call ? 1 : 22) || read_user(&filter, sizeof filter, (void *)address)) return 0;
    for (int at = 0; at < 64 && at < filter.length; at++) {
        u64 instruction = 0;
        read_user(&instruction, 8, filter.code + at);
        if (instruction >> 32 == settings.marker) return 1;
    }
    return 0;
}

// A container announces itself by loading the marked filter, so nothing has to tell the kernel about it in time.
SECTION("tp_btf/sys_enter") int on_syscall(u64 *arguments) {
    u64 call = arguments[1];
    struct task_struct *task = current_task();
    u64 filters = task->seccomp.filter_count.counter;
    int may_load = call == settings.seccomp_call || call == settings.prctl_call;
    if (!filters && !may_load) return 0;

    u64 id = cgroup_of(task)->cgroup->kn->id;
    if (!may_load && !noted[id % sizeof noted]) return 0;
    struct container *container = lookup(&containers, &id);
    if (container) {
        u64 slot = slot_of(task, call);
        // This keeps the compiler from checking one copy of the index and using another, which the verifier refuses.
        asm volatile("" : "+r"(slot));
        if (slot < SLOTS && filters > container->outer_filters && !container->called[slot]) container->called[slot] = 1;
    } else if (may_load && !is_32_bit(task) && loads_marker((const u64 *)arguments[0], call)) {
        u32 first = 0;
        u64 *count = lookup(&lost, &first);
        noted[id % sizeof noted] = 1;
        update(&containers, &id, &blank, 0);
        if ((container = lookup(&containers, &id))) {
            container->outer_filters = filters;
            locate(task, &container->place);
        } else if (count) {
            __sync_fetch_and_add(count, 1);
        }
    }
    return 0;
}
