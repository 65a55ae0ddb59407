"""Prints the BPF program that libseccomp makes of a seccomp file on standard input.

Docker's conditions are resolved for amd64 and the capabilities in the first argument. No filter is loaded.
"""
import ctypes
import json
import sys
from typing import Any

ACTIONS = {"SCMP_ACT_ALLOW": 0x7FFF0000, "SCMP_ACT_ERRNO": 0x50000}
OPERATORS = ["NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"]


class Comparison(ctypes.Structure):
    _fields_ = [("arg", ctypes.c_uint), ("op", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64)]


def action(name: str, errno: int | None) -> ctypes.c_uint32:
    return ctypes.c_uint32(ACTIONS[name] | ((errno or 1) if name == "SCMP_ACT_ERRNO" else 0))


def applies(rule: dict[str, Any], caps: set[str]) -> bool:
    includes, excludes = rule.get("includes") or {}, rule.get("excludes") or {}
    wanted = "amd64" in includes.get("arches", ["amd64"]) and set(includes.get("caps", [])) <= caps
    return wanted and "amd64" not in excludes.get("arches", []) and not caps & set(excludes.get("caps", []))


def main() -> None:
    profile, lib = json.load(sys.stdin), ctypes.CDLL("libseccomp.so.2")
    caps = {"CAP_" + name for name in sys.argv[1].split(",")}
    lib.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(lib.seccomp_init(action(profile["defaultAction"], profile.get("defaultErrnoRet"))))
    mapped = [entry["subArchitectures"] for entry in profile.get("archMap", []) if entry["architecture"] == "SCMP_ARCH_X86_64"]
    for name in sum(mapped, profile.get("architectures", [])):
        lib.seccomp_arch_add(context, lib.seccomp_arch_resolve_name(name.removeprefix("SCMP_ARCH_").lower().encode()))
    for rule in profile["syscalls"]:
        tests = [
            Comparison(arg["index"], OPERATORS.index(arg["op"].removeprefix("SCMP_CMP_")) + 1, arg.get("value", 0), arg.get("valueTwo", 0))
            for arg in rule.get("args") or []
        ]
        for name in (rule.get("names") or [rule["name"]]) if applies(rule, caps) else []:
            number = lib.seccomp_syscall_resolve_name(name.encode())
            lib.seccomp_rule_add_array(context, action(rule["action"], rule.get("errnoRet")), number, len(tests), (Comparison * len(tests))(*tests))
    sys.exit(lib.seccomp_export_bpf(context, 1))


main()
