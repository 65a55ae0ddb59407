// What the programs need of the kernel.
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
// The layout of an instruction is a part of the kernel's interface, and never changes.
struct sock_filter { unsigned short code; unsigned char if_true, if_false; u32 k; };
struct sock_fprog_kern { struct sock_filter *filter; } KERNEL;
struct bpf_prog { struct sock_fprog_kern *orig_prog; } KERNEL;
struct action_cache { unsigned long allow_native[1], allow_compat[1]; } KERNEL;
struct seccomp_filter { struct action_cache cache; struct seccomp_filter *prev; struct bpf_prog *prog; void *notif; } KERNEL;
struct seccomp { int mode; atomic_t filter_count; struct seccomp_filter *filter; } KERNEL;
struct thread_info { unsigned long flags; u32 status; } KERNEL;
struct qstr { const char *name; } KERNEL;
struct dentry { struct dentry *d_parent; struct qstr d_name; } KERNEL;
struct path { struct dentry *dentry; } KERNEL;
struct file { struct path f_path; } KERNEL;
struct mm_struct { struct file *exe_file; } KERNEL;
struct task_struct {
    struct thread_info thread_info;
    int pid;
    int tgid;
    struct mm_struct *mm;
    struct css_set *cgroups;
    struct seccomp seccomp;
} KERNEL;
enum cgroup_subsys_id { memory_cgrp_id };

static void *(*lookup)(void *map, const void *key) = (void *)1;
static long (*update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*read_user)(void *to, u32 size, const void *from) = (void *)112;
static long (*read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*read_kernel_text)(void *to, u32 size, const void *from) = (void *)115;
static struct task_struct *(*current_task)(void) = (void *)158;
static const u64 *(*saved_registers)(struct task_struct *task) = (void *)175;
static long (*loop)(u32 times, void *body, void *state, u64 flags) = (void *)181;

#define MAP(name, kind, entries, key_type, value_type) \
    struct { int (*type)[kind]; int (*max_entries)[entries]; key_type *key; value_type *value; } name SECTION(".maps")
enum { HASH = 1, ARRAY = 2, LRU_HASH = 9 };

// The kernel's name for a calling convention, and its registers. A register is given by its place among the saved ones.
struct convention { u32 architecture, arguments[6]; };

// Set by the loader, in this order.
const volatile struct {
    u32 marker, seccomp_call, prctl_call, is_x86;
    u32 number_register;
    struct convention native, of_32_bits;
} settings = {1};

#define NAME 96

// The names of a cgroup and of two above it, among which are the container's and the pod's.
struct place { char names[3][NAME]; };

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

// Whether the call under way is a 32-bit one. On x86 that goes by the call, since any program can make both kinds.
INLINE int is_32_bit(struct task_struct *task) {
    enum { TS_COMPAT = 2, TIF_32BIT = 22 };
    if (settings.is_x86) return (task->thread_info.status & TS_COMPAT) != 0;
    return task->thread_info.flags >> TIF_32BIT & 1;
}
