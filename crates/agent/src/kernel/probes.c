// The programs that run in the kernel. `cargo xtask generate` compiles this to probes.o.
// The structs name only the fields in use. The loader finds their offsets in the running kernel's BTF.

typedef unsigned long long u64;
typedef unsigned int u32;

#define SECTION(name) __attribute__((section(name), used))
#define KERNEL __attribute__((preserve_access_index))
#define INLINE static inline __attribute__((always_inline))

struct kernfs_node { const char *name; u64 id; } KERNEL;
struct cgroup;
struct cgroup_subsys_state { struct cgroup *cgroup; struct cgroup_subsys_state *parent; } KERNEL;
struct cgroup { struct kernfs_node *kn; } KERNEL;
struct css_set { struct cgroup_subsys_state *subsys[1]; } KERNEL;
typedef struct { int counter; } KERNEL atomic_t;
struct seccomp { atomic_t filter_count; } KERNEL;
struct task_struct { int pid; int tgid; struct css_set *cgroups; struct seccomp seccomp; } KERNEL;
enum cgroup_subsys_id { memory_cgrp_id };

static void *(*lookup)(void *map, const void *key) = (void *)1;
static long (*update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*read_user)(void *to, u32 size, const void *from) = (void *)112;
static long (*read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*read_kernel_text)(void *to, u32 size, const void *from) = (void *)115;
static struct task_struct *(*current_task)(void) = (void *)158;

#define SYSCALLS 512
#define NAME 96

// The names of a cgroup and of two above it, among which are the container's and the pod's.
struct place { char names[3][NAME]; };

struct container {
    struct place place;
    // How many filters the runtime had before the container's own. What it does before loading that needs no rule.
    u64 outer_filters;
    // A byte each, so that two processors never lose each other's write.
    unsigned char called[SYSCALLS];
};

#define MAP(name, kind, entries, key_type, value_type) \
    struct { int (*type)[kind]; int (*max_entries)[entries]; key_type *key; value_type *value; } name SECTION(".maps")
enum { HASH = 1, ARRAY = 2, LRU_HASH = 9 };

MAP(containers, HASH, 1024, u64, struct container);
// Counts the containers that found no room.
MAP(lost, ARRAY, 1, u32, u64);
MAP(exited, LRU_HASH, 8192, u32, struct place);

// Set by the loader: the marker, the numbers of seccomp and prctl, and which saved registers hold arguments 0 and 2.
const volatile u32 settings[5] = {1};
static const struct container blank = {.outer_filters = 1};
// Set for the low bits of each id that has been in `containers`. It spares other cgroups a lookup at every syscall.
static volatile unsigned char noted[4096];

// Every container has a memory cgroup of its own, in both versions of cgroups.
INLINE struct cgroup_subsys_state *cgroup_of(struct task_struct *task) {
    u32 index = __builtin_preserve_enum_value(*(enum cgroup_subsys_id *)memory_cgrp_id, 1);
    struct css_set *set = task->cgroups;
    return *(struct cgroup_subsys_state **)((char *)set + __builtin_preserve_field_info(set->subsys, 0) + 8 * index);
}

INLINE void locate(struct task_struct *task, struct place *place) {
    struct cgroup_subsys_state *state = cgroup_of(task);
#pragma unroll
    for (int level = 0; level < 3; level++, state = state->parent)
        read_kernel_text(place->names[level], NAME, state->cgroup->kn->name);
}

// Whether this call loads a seccomp filter that holds the marker.
INLINE int loads_marker(const u64 *registers, u64 call) {
    u64 operation = 0, address = 0;
    struct { unsigned short length; const u64 *code; } filter = {};
    read_kernel(&operation, 8, registers + settings[3]);
    read_kernel(&address, 8, registers + settings[4]);
    if ((u32)operation != (call == settings[1] ? 1 : 22) || read_user(&filter, sizeof filter, (void *)address)) return 0;
    for (int at = 0; at < 64 && at < filter.length; at++) {
        u64 instruction = 0;
        read_user(&instruction, 8, filter.code + at);
        if (instruction >> 32 == settings[0]) return 1;
    }
    return 0;
}

// A container announces itself by loading the marked filter, so nothing has to tell the kernel about it in time.
SECTION("tp_btf/sys_enter") int on_syscall(u64 *arguments) {
    u64 call = arguments[1];
    struct task_struct *task = current_task();
    u64 filters = task->seccomp.filter_count.counter;
    int may_load = call == settings[1] || call == settings[2];
    if (call >= SYSCALLS || (!filters && !may_load)) return 0;

    u64 id = cgroup_of(task)->cgroup->kn->id;
    if (!may_load && !noted[id % sizeof noted]) return 0;
    struct container *container = lookup(&containers, &id);
    if (container) {
        if (filters > container->outer_filters && !container->called[call]) container->called[call] = 1;
    } else if (may_load && loads_marker((const u64 *)arguments[0], call)) {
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

// An audit record names only a process, which may be gone when the record is read.
SECTION("tp_btf/sched_process_exit") int on_exit(u64 *arguments) {
    struct task_struct *task = current_task();
    u32 process = task->tgid;
    if (task->pid != process) return 0;
    struct place place = {};
    locate(task, &place);
    update(&exited, &process, &place, 0);
    return 0;
}

// The kernel lets only programs under a GPL-compatible licence read its memory.
char licence[] SECTION("license") = "Dual BSD/GPL";
