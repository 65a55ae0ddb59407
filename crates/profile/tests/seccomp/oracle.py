"""Compiles seccomp files with libseccomp, in the way that runc does. No filter is loaded.

Each line of input is a file. Each line of output is its BPF program in hexadecimal, or "refused".
"""
import ctypes
import json
import os
import signal
import sys
from errno import EEXIST
from typing import Any

ACTIONS = {
    "KILL_PROCESS": 0x80000000, "KILL_THREAD": 0, "KILL": 0, "TRAP": 0x30000, "ERRNO": 0x50000,
    "TRACE": 0x7FF00000, "LOG": 0x7FFC0000, "ALLOW": 0x7FFF0000,
}
OPERATORS = ["NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"]
UNKNOWN_SYSCALL, OPTIMIZE, BINARY_TREE = -1, 8, 2
CPU_SECONDS = 1

lib = ctypes.CDLL("libseccomp.so.2")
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


def program(file: dict[str, Any]) -> str:
    default = action(file["defaultAction"], file.get("defaultErrnoRet"))
    context = ctypes.c_void_p(lib.seccomp_init(ctypes.c_uint32(default)))
    for name in file.get("architectures", []):
        token = lib.seccomp_arch_resolve_name(name.removeprefix("SCMP_ARCH_").lower().encode())
        if lib.seccomp_arch_add(context, token) not in (0, -EEXIST):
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
        return out.read().hex()


for line in sys.stdin.readlines():
    # libseccomp loops for ever on some overlapping rules, so each file gets a process with a limit on its CPU time.
    if os.fork() == 0:
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
        print(program(json.loads(line)), flush=True)
        os._exit(0)
    if os.wait()[1] != 0:
        print("refused", flush=True)
