// Counts the calls that seccomp filters log, kill or refuse.
//
// It uses tracepoints alone, which every kernel with BTF has. A call that the filters let through passes sys_enter and
// then sys_exit. One that they refuse passes only sys_exit, so it is a return that follows a return.
//
// The counts are kept in rounds. The agent begins a new round, and then reads and removes the entries of the last one,
// to which nothing adds any more.

#include "replay.h"

enum verdict { LOGGED, KILLED, REFUSED };

// How many different calls a container may have in one round, so that it cannot take the room of the others.
#define QUOTA 128
#define STEPS 8
#define STEP 40

struct call {
    u64 cgroup;
    u32 round;
    int number;
    u32 verdict;
    unsigned short is_32_bit;
    // Set in the one entry that stands for all calls beyond the quota.
    unsigned short is_surplus;
};

// How often a call was made, and who made it first.
struct tally {
    u64 count;
    u64 process;
    struct place place;
    // The last steps of the program's path, from its end.
    char program[STEPS][STEP];
};

MAP(tallies, HASH, 4096, struct call, struct tally);
// How many entries each cgroup has made in a round. Of the key, only those two fields are set.
MAP(quotas, LRU_HASH, 4096, struct call, u64);
MAP(this_round, ARRAY, 1, u32, u32);
// Counts the calls that found no room, by verdict.
MAP(uncounted, ARRAY, 3, u32, u64);
// A byte for each thread id, which is set from a return to the next entry.
MAP(returned, ARRAY, 4096, u32, struct { unsigned char threads[1024]; });

static const struct tally no_tally = {};

INLINE void name_program(struct task_struct *task, struct tally *tally) {
    struct dentry *entry = 0, *parent = 0;
    const char *name = 0;
    read_kernel(&entry, 8, &task->mm->exe_file->f_path.dentry);
#pragma unroll
    for (int step = 0; step < STEPS; step++, entry = parent) {
        read_kernel(&name, 8, &entry->d_name.name);
        read_kernel_text(tally->program[step], STEP, name);
        if (read_kernel(&parent, 8, &entry->d_parent) || parent == entry) return;
    }
}

// Takes one more entry from the quota of the call's cgroup, and says whether there was one.
INLINE int fits_quota(const struct call *call) {
    struct call owner = {.cgroup = call->cgroup, .round = call->round};
    u64 one = 1, *taken = lookup(&quotas, &owner);
    if (!taken) {
        update(&quotas, &owner, &one, 0);
        return 1;
    }
    __sync_fetch_and_add(taken, 1);
    return *taken <= QUOTA;
}

INLINE void count(struct task_struct *task, int number, u32 verdict) {
    enum { ONLY_IF_NEW = 1 };
    u32 first = 0, *now = lookup(&this_round, &first);
    if (!now) return;
    struct call call = {cgroup_of(task)->cgroup->kn->id, *now, number, verdict, is_32_bit(task)};
    struct tally *tally = lookup(&tallies, &call);
    if (!tally) {
        if (!fits_quota(&call)) call = (struct call){call.cgroup, call.round, .verdict = verdict, .is_surplus = 1};
        int is_new = !update(&tallies, &call, &no_tally, ONLY_IF_NEW);
        tally = lookup(&tallies, &call);
        if (tally && is_new) {
            tally->process = task->tgid;
            locate(task, &tally->place);
            name_program(task, tally);
        }
    }
    u64 *counter = tally ? &tally->count : lookup(&uncounted, &verdict);
    if (counter) __sync_fetch_and_add(counter, 1);
}

// The mode of a thread that a filter has killed, from Linux 5.17.
#define DEAD 3

INLINE int is_confined(struct task_struct *task) { return task->seccomp.filter_count.counter != 0; }

INLINE int call_number(const u64 *registers) {
    int number = -1;
    read_kernel(&number, 4, registers + settings.number_register);
    return number;
}

INLINE unsigned char *has_returned(struct task_struct *task) {
    u32 thread = task->pid, row = thread / 1024;
    unsigned char *threads = lookup(&returned, &row);
    return threads ? threads + thread % 1024 : 0;
}

INLINE void clear_return(struct task_struct *task) {
    unsigned char *flag = has_returned(task);
    if (flag) *flag = 0;
}

SECTION("tp_btf/sys_enter") int on_entry(u64 *arguments) {
    struct task_struct *task = current_task();
    if (!is_confined(task)) return 0;
    clear_return(task);
    if (is_logged(task, arguments[1], (const u64 *)arguments[0])) count(task, arguments[1], LOGGED);
    return 0;
}

// Stands in for on_entry before Linux 5.17, which has no loop to run a filter in.
SECTION("tp_btf/sys_enter") int on_entry_basic(u64 *arguments) {
    struct task_struct *task = current_task();
    if (is_confined(task)) clear_return(task);
    return 0;
}

// Whether a call that returns without having entered was refused by a filter.
INLINE int was_refused(struct task_struct *task, int number, int result) {
    enum { CLONE3 = 435, ENOSYS = 38 };
    // The call is counted when the thread ends.
    if (task->seccomp.mode == DEAD) return 0;
    // A tracer has skipped the call.
    if (number < 0 || always_allows(task->seccomp.filter, number, is_32_bit(task))) return 0;
    // Under SCMP_ACT_NOTIFY a listener has made the call for the process.
    if (result >= 0 && task->seccomp.filter->notif) return 0;
    // This is how a profile makes the C library use clone, whose flags a filter can read. Every new thread asks.
    return !(number == CLONE3 && result == -ENOSYS);
}

SECTION("tp_btf/sys_exit") int on_return(u64 *arguments) {
    struct task_struct *task = current_task();
    unsigned char *flag = is_confined(task) ? has_returned(task) : 0;
    if (!flag) return 0;
    if (*flag) {
        int number = call_number((const u64 *)arguments[0]);
        if (was_refused(task, number, arguments[1])) count(task, number, REFUSED);
    }
    *flag = 1;
    return 0;
}

// The next thread with this id begins with a return, from the call that made it.
SECTION("tp_btf/sched_process_exit") int on_thread_end(u64 *arguments) {
    clear_return(current_task());
    return 0;
}

SECTION("tp_btf/sched_process_exit") int on_death(u64 *arguments) {
    struct task_struct *task = current_task();
    if (task->seccomp.mode == DEAD) count(task, call_number(saved_registers(task)), KILLED);
    return 0;
}
