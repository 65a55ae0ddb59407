"""Compiles seccomp files with libseccomp, in the way that runc does. No filter is loaded.

Each line of input is a file. Each line of output is its BPF program in hexadecimal, or "refused".
With the argument "runc", the program starts with runc's ENOSYS for the calls above the highest that the file names.
BERTH_TEST_LIBSECCOMP may name another build of the library.
"""
import ctypes
import json
import os
import signal
import struct
import sys
from errno import EEXIST
from typing import Any

ACTIONS = {
    "KILL_PROCESS": 0x80000000, "KILL_THREAD": 0, "KILL": 0, "TRAP": 0x30000, "ERRNO": 0x50000,
    "NOTIFY": 0x7FC00000, "TRACE": 0x7FF00000, "LOG": 0x7FFC0000, "ALLOW": 0x7FFF0000,
}
OPERATORS = ["NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"]
UNKNOWN_SYSCALL, OPTIMIZE, BINARY_TREE = -1, 8, 2
CPU_SECONDS = 1
FEW_RULES, CPU_SECONDS_FOR_FEW = 32, 0.2
LOAD, IF_EQUAL, IF_ABOVE, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x25, 0x35, 0x06
ENOSYS, X32_BIT = 38, 0x40000000

lib = ctypes.CDLL(os.environ.get("BERTH_TEST_LIBSECCOMP", "libseccomp.so.2"))
lib.seccomp_init.restype = ctypes.c_void_p


class Comparison(ctypes.Structure):
    _fields_ = [("arg", ctypes.c_uint), ("op", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64)]


def action(name: str, errno: int | None) -> int:
    name = name.removeprefix("SCMP_ACT_")
    if name in ("ERRNO", "TRACE"):
        return ACTIONS[name] | (1 if errno is None else errno)
    return ACTIONS[name]


def alternatives(args: list[dict[str, Any]]) -> list[list[Comparison]]:
    tests = [
        Comparison(arg["index"], OPERATORS.index(arg["op"].removeprefix("SCMP_CMP_")) + 1, arg["value"], arg.get("valueTwo", 0))
        for arg in args
    ]
    tests_one_twice = len({test.arg for test in tests}) < len(tests)
    return [[test] for test in tests] if tests_one_twice else [tests]


def token_of(architecture: str) -> int:
    return lib.seccomp_arch_resolve_name(architecture.removeprefix("SCMP_ARCH_").lower().encode())


def enosys(file: dict[str, Any]) -> bytes:
    if file["defaultAction"] in ("SCMP_ACT_ALLOW", "SCMP_ACT_LOG", "SCMP_ACT_TRACE"):
        return b""
    names = [name.encode() for rule in file.get("syscalls", []) for name in rule["names"]]
    code = []
    for architecture in {"SCMP_ARCH_X86_64", *file.get("architectures", [])}:
        token = token_of(architecture)
        last = max((lib.seccomp_syscall_resolve_name_arch(token, name) for name in names), default=0)
        if last <= 0:
            continue
        if architecture == "SCMP_ARCH_X32":
            token = token_of("SCMP_ARCH_X86_64")
        # The calls of x32 come under the architecture of amd64, and that has no say in them.
        past_x32 = 2 if architecture == "SCMP_ARCH_X86_64" else 0
        code += [
            (LOAD, 0, 0, 4), (IF_EQUAL, 0, 4, token & 0xFFFFFFFF), (LOAD, 0, 0, 0), (IF_AT_LEAST, past_x32, 0, X32_BIT),
            (IF_ABOVE, 0, 1, last), (RETURN, 0, 0, ACTIONS["ERRNO"] | ENOSYS),
        ]
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in code)


def program(file: dict[str, Any]) -> str:
    default = action(file["defaultAction"], file.get("defaultErrnoRet"))
    context = ctypes.c_void_p(lib.seccomp_init(ctypes.c_uint32(default)))
    for name in file.get("architectures", []):
        if lib.seccomp_arch_add(context, token_of(name)) not in (0, -EEXIST):
            return "refused"
    calls = [(name, rule) for rule in file.get("syscalls", []) for name in rule["names"]]
    if len(calls) > 32:
        lib.seccomp_attr_set(context, OPTIMIZE, BINARY_TREE)
    for name, rule in calls:
        outcome, number = action(rule["action"], rule.get("errnoRet")), lib.seccomp_syscall_resolve_name(name.encode())
        if outcome == default or number == UNKNOWN_SYSCALL:
            continue
        for tests in alternatives(rule.get("args", [])):
            array = (Comparison * len(tests))(*tests)
            if lib.seccomp_rule_add_array(context, ctypes.c_uint32(outcome), number, len(tests), array) != 0:
                return "refused"
    with open(os.memfd_create("program"), "rb") as out:
        if lib.seccomp_export_bpf(context, out.fileno()) != 0:
            return "refused"
        out.seek(0)
        return ((enosys(file) if "runc" in sys.argv else b"") + out.read()).hex()


for line in sys.stdin.readlines():
    # libseccomp loops for ever on some overlapping rules, so each file gets a process with a limit on its CPU time.
    if os.fork() == 0:
        has_few = line.count("names") <= FEW_RULES
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_FOR_FEW if has_few else CPU_SECONDS)
        print(program(json.loads(line)), flush=True)
        os._exit(0)
    if os.wait()[1] != 0:
        print("refused", flush=True)
