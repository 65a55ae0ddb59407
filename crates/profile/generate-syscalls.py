#!/usr/bin/env python3
"""Prints the syscall names of every architecture, sorted, one a line.

Usage: generate-syscalls.py SYSCALLS_CRATE_DIR > src/seccomp/syscalls.txt

The directory is the unpacked source of the `syscalls` crate (0.8.1, Linux 6.18). The installed libseccomp adds
those that the crate lacks, such as ARM's private ones, and PyPI's `system-calls` (7.2) those of later kernels. Copy what
is printed on standard error to `KERNEL` and `NEWEST` in src/seccomp/names.rs.
"""

import ctypes
import pathlib
import re
import sys

import system_calls

ARCHITECTURES = "x86 x86_64 x32 arm aarch64 mips mips64 mips64n32 ppc ppc64 s390 s390x parisc parisc64 riscv64"
# Where the numbers start: most architectures, the three of MIPS, ARM's private calls, and x32.
FIRST_NUMBERS = [0, 4000, 5000, 6000, 0xF0000, 0x40000000]
# Placeholders in the kernel's tables, and the crate's own name for newfstatat. No runtime resolves them.
NOT_SYSCALLS = re.compile(r"(reserved|unused)\d+|fstatat")


def crate_names(directory):
    for path in pathlib.Path(directory, "src/arch").glob("*.rs"):
        # libseccomp has no SPARC, and its names, such as execv, would hide misspellings.
        if not path.name.startswith("sparc"):
            yield from re.findall(r"^\s+(?:r#)?(\w+) = \d+,$", path.read_text(), re.MULTILINE)


def libseccomp_names():
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p
    for architecture in ARCHITECTURES.split():
        token = library.seccomp_arch_resolve_name(architecture.encode())
        for first in FIRST_NUMBERS:
            for number in range(first, first + 1000):
                if name := library.seccomp_syscall_resolve_num_arch(token, number):
                    yield name.decode()


def newer_calls(older):
    """New syscalls have one number on nearly all architectures, so those of x86-64 stand for all."""
    table = system_calls.syscalls()
    print("Linux", table.linux_version, file=sys.stderr)
    for name, number in table.load_arch_table("x86_64").items():
        if name not in older:
            print(number, name, file=sys.stderr)
            yield name


if len(sys.argv) != 2:
    sys.exit(__doc__)
from_crate = set(crate_names(sys.argv[1]))
if not from_crate:
    sys.exit(f"{sys.argv[1]} does not hold the source of the syscalls crate")
names = from_crate | set(libseccomp_names()) | set(newer_calls(from_crate))
print("\n".join(sorted(name for name in names if not NOT_SYSCALLS.fullmatch(name))))
