// Notes the cgroup of each process that ends. An audit record names only a process, which may be gone when it is read.

MAP(exited, LRU_HASH, 8192, u32, struct place);

SECTION("tp_btf/sched_process_exit") int on_exit(u64 *arguments) {
    struct task_struct *task = current_task();
    u32 process = task->tgid;
    if (task->pid != process) return 0;
    struct place place = {};
    locate(task, &place);
    update(&exited, &process, &place, 0);
    return 0;
}
