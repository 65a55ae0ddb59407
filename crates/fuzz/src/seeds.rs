//! Texts that between them use most of each grammar.

pub const APPARMOR: [&str; 3] = [
    r#"abi <abi/3.0>,
#include <tunables/global>
@{DATA} = /data "/srv/my data"
@{DATA} += /mnt/{a,b}
$on = true
alias /usr/ -> /opt/usr/,
profile shop flags=(attach_disconnected, mediate_deleted) { # A comment
  include <abstractions/base>
  capability net_bind_service chown,
  network inet stream,
  audit deny owner @{DATA}/[^.]*/** wl,
  rw "/etc/a b",
  /bin/helper Cx -> helper,
  link subset /a -> /b,
  signal (send, receive) set=(term kill) peer=shop//helper,
  mount fstype=tmpfs options=(ro, nosuid) none -> /mnt/,
  dbus send bus=system peer=(label=shop),
  set rlimit nofile <= 100,
  if $on { /a r, } else { /b r, }
  audit { /c w, }
  ^hat { /d
    r, }
  profile helper { /etc/shadow r, }
}
"#,
    "/usr/bin/shop (complain,attach_disconnected) {\n  /etc/{a,b} r,\n  ptrace peer=/usr/bin/shop,\n  \
     include if exists <local/shop>\n}\n",
    "profile one /bin/one xattrs=(user.a=b) {\n  /bin/two px -> two,\n  change_profile -> two,\n}\nprofile \"two\" {\n  file,\n}\n",
];

pub const CIL: [&str; 2] = [
    r#"; A comment
(block my_shop
  (blockinherit container)
  (type data)
  (typeattribute mine)
  (typeattributeset mine (and (data process) (not (data))))
  (allow process my_shop.data (file (read write)))
  (allow .my_shop.process var_log_t (file (not (read write))))
  (typetransition process var_log_t file "a;(b" data))
"#,
    "(blockinherit container)\n(classpermission reads)\n(classpermissionset reads (file (read open)))\n\
     (macro logs ((type target)) (allow process target reads))\n(call logs (var_log_t))\n(dontaudit process self (dir (all)))\n",
];

pub const SECCOMP: [&str; 2] = [
    r#"{"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38, "_comment": "a",
"archMap": [{"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86", "SCMP_ARCH_X32"]}],
"syscalls": [{"name": "read", "action": "SCMP_ACT_ALLOW", "args": null},
{"names": ["mount"], "action": "SCMP_ACT_LOG", "includes": {"caps": ["CAP_SYS_ADMIN"], "minKernel": "4.8"}},
{"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errno": "ENOSYS", "excludes": {"arches": ["arm64"]}},
{"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": 2114060288, "valueTwo": 0, "op": "SCMP_CMP_MASKED_EQ"}]}]}"#,
    r#"{"DefaultAction": "SCMP_ACT_ALLOW", "flags": ["SECCOMP_FILTER_FLAG_LOG"], "Syscalls": [
{"names": ["socket"], "action": "SCMP_ACT_KILL", "args": [{"index": 0, "value": 40, "op": "SCMP_CMP_EQ"}, {"index": 1, "value": 2, "op": "SCMP_CMP_GT"}]},
{"names": ["socket", "ioctl"], "action": "SCMP_ACT_ERRNO", "errnoRet": 97, "args": [{"index": 0, "value": 16, "op": "SCMP_CMP_LE"}]},
{"names": ["ioctl"], "action": "SCMP_ACT_ERRNO", "errnoRet": 97, "args": [{"index": 1, "value": 18446744073709551615, "op": "SCMP_CMP_NE"}]}]}"#,
];

pub const MANIFESTS: [&str; 4] = [
    r#"---
kind: List
items:
- &base {a: 0644, b: 0x1f, c: 1_000, d: -1.5e3, e: yes, f: ~, g: 2001-01-01, 7: !!str 8}
- <<: *base
  ? key
  : "\tgo\u2028 \"build\"\n"
  'it''s': >-
    folded
      text
  kept: |+
    a

--- # A comment
last: [!!binary aGk=, "", y]
...
"#,
    "// A comment\n{\"kind\": \"A\", \"a\": [1.0, null, true, \"\\u00e9\"]}\n{\"kind\": \"B\"}",
    r#"apiVersion: security-profiles-operator.x-k8s.io/v1alpha1
kind: AppArmorProfile
metadata: {name: shop, labels: {a/b: c}}
spec:
  complainMode: false
  abstract:
    filesystem: {readOnlyPaths: ["/data/**", "@{HOME}/?"], writeOnlyPaths: [/log/*], readWritePaths: [/data/c*/a]}
    network: {allowedProtocols: {allowTcp: true}}
    capability: {allowedCapabilities: [chown]}
"#,
    r#"apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SelinuxProfile
metadata: {name: shop, namespace: a}
spec: {inherit: [{name: container}], allow: {"@self": {tcp_socket: [listen]}, var_log_t: {file: [read]}}}
---
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SeccompProfile
metadata: {name: shop}
spec: {defaultAction: SCMP_ACT_LOG, block: [af-alg], syscalls: [{action: SCMP_ACT_KILL, names: [bpf], args: [{index: 0, op: SCMP_CMP_GE, value: "0x10"}]}]}
"#,
];

pub const DENIALS: [&str; 2] = [
    "type=SECCOMP msg=audit(1700000000.100:7): auid=0 uid=0 pid=77 comm=\"web\" exe=2F7765622061 sig=0 arch=c000003e \
     syscall=83 compat=0 ip=0x1 code=0x50001\u{1d}AUID=\"root\" SYSCALL=mkdir\n\
     [  1.5] audit: type=1400 audit(1700000000.200:8): apparmor=\"DENIED\" operation=\"open\" class=\"file\" profile=\"shop\" \
     name=\"/data/a\" pid=77 comm=\"web\" requested_mask=\"wc\" denied_mask=\"wc\"\n\
     type=AVC msg=audit(1700000000.200:9): apparmor=\"DENIED\" operation=\"create\" profile=\"shop\" pid=77 family=\"netlink\" \
     sock_type=\"raw\" protocol=0\n\
     type=AVC msg=audit(1700000000.300:10): avc:  denied  { read open } for  pid=77 comm=\"web\" \
     scontext=system_u:system_r:shop.process:s0:c1,c2 tcontext=system_u:object_r:var_log_t:s0 tclass=file permissive=0\n",
    r#"{"type":"seccomp","profile":"operator/shop.json","accesses":["clone3"]}
{"log": "{\"type\":\"apparmor\",\"profile\":\"shop\",\"accesses\":[\"write /a\"]}\n", "stream": "stdout"}
2026-01-01T00:00:00.0Z stdout F {"type":"selinux","profile":"shop.process","accesses":["var_log_t file read"]}
{"hits": [{"jsonPayload": {"type":"seccomp","profile":"operator/shop.json","accesses":["x86/mmap2"]}}]}
"#,
];

pub const LOGINS: [&str; 2] = [
    r#"oci://localhost:5000/team/shop:v1
{"auths": {"localhost:5000/team": {"auth": "YTpi"}, "https://localhost:5000/v2/": {"username": "a", "password": "b"}}, "credsStore": "pass"}"#,
    r#"[::1]:5000/shop@sha256:0000000000000000000000000000000000000000000000000000000000000000
{"auths": {"[::1]:5000": {"identitytoken": "c"}}, "credHelpers": {"[::1]:5000": "own"}}"#,
];
