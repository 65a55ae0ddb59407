// The programs that run in the kernel. `cargo xtask generate` compiles this to probes.o.

#include "kernel.h"

#include "exits.c"
#include "syscalls.c"
#include "verdicts.c"

// The kernel lets only programs under a GPL-compatible licence read its memory.
char licence[] SECTION("license") = "Dual BSD/GPL";
