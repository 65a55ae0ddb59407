//! How the time of each profile command grows with the number of profiles, and with the rules of one.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use berth_api::spo;
use serde_json::{Value, json};

use super::{fastest, judge};

const ROUNDS: usize = 11;
const SIZES: [usize; 2] = [200, 2000];
const MAX_GROWTH: f64 = 12.0;

const LINT: &str = "profile lint old.yaml";
const RENDER: &str = "profile render old.yaml";
const IMPORT: &str = "profile import old.yaml";
const DIFF: &str = "profile diff old.yaml new.yaml";
const MERGE: &str = "profile merge old.yaml new.yaml";
const SUGGEST: &str = "profile suggest p0 --from old.yaml -f denials.log";
const RUN: &str = "run -p old.yaml -- true";

/// One way for the input to grow.
struct Shape {
    name: &'static str,
    kind: &'static str,
    /// The specs for these numbers. The new file's numbers are one higher, so that each file has what the other lacks.
    specs: fn(Numbers) -> Vec<Value>,
    commands: &'static [&'static str],
}

type Numbers = std::ops::Range<usize>;

const SHAPES: [Shape; 9] = [
    Shape {
        name: "seccomp profiles on one base",
        kind: "SeccompProfile",
        specs: seccomp_profiles,
        commands: &[LINT, RENDER, IMPORT, DIFF, MERGE, SUGGEST],
    },
    Shape {
        name: "AppArmor profiles",
        kind: "AppArmorProfile",
        specs: |numbers| numbers.map(|n| paths(n..n + 1)).collect(),
        commands: &[LINT, RENDER, IMPORT, DIFF, MERGE, SUGGEST],
    },
    Shape {
        name: "SELinux profiles",
        kind: "SelinuxProfile",
        specs: |numbers| numbers.map(|n| types(n..n + 1)).collect(),
        commands: &[LINT, RENDER, IMPORT, DIFF, MERGE, SUGGEST],
    },
    Shape {
        name: "filters that allow",
        kind: "SeccompProfile",
        specs: |numbers| vec![filters(numbers, "SCMP_ACT_ALLOW", "SCMP_ACT_ERRNO")],
        commands: &[LINT, RENDER, IMPORT, DIFF, MERGE, SUGGEST],
    },
    Shape {
        name: "filters that deny",
        kind: "SeccompProfile",
        specs: |numbers| vec![filters(numbers, "SCMP_ACT_ERRNO", "SCMP_ACT_ALLOW")],
        commands: &[LINT, RENDER, IMPORT, DIFF, MERGE, SUGGEST, RUN],
    },
    Shape {
        name: "AppArmor paths",
        kind: "AppArmorProfile",
        specs: |numbers| vec![paths(numbers)],
        commands: &[LINT, RENDER, IMPORT, DIFF, MERGE, SUGGEST],
    },
    Shape {
        name: "SELinux types",
        kind: "SelinuxProfile",
        specs: |numbers| vec![types(numbers)],
        commands: &[LINT, RENDER, IMPORT, DIFF, MERGE, SUGGEST],
    },
    Shape {
        name: "rules of AppArmor text",
        kind: "AppArmorProfile",
        specs: |numbers| {
            let rules = lines(numbers, |n| format!("  /data/{n}/** rw,"));
            vec![json!({"policy": format!("profile p0 {{\n{rules}\n}}\n")})]
        },
        commands: &[LINT, RENDER, IMPORT, DIFF],
    },
    Shape {
        name: "statements of CIL",
        kind: "RawSelinuxProfile",
        specs: |numbers| {
            let rules = lines(numbers, |n| format!("(allow process t{n}_t (file (read)))"));
            vec![json!({"policy": format!("(blockinherit container)\n{rules}\n")})]
        },
        commands: &[LINT, RENDER, IMPORT, DIFF],
    },
];

fn lines(numbers: Numbers, line: fn(usize) -> String) -> String {
    numbers.map(line).collect::<Vec<_>>().join("\n")
}

fn filters(numbers: Numbers, action: &str, default: &str) -> Value {
    let rule = |n| json!({"names": ["ioctl"], "action": action, "args": [{"index": 1, "op": "SCMP_CMP_EQ", "value": n}]});
    json!({"defaultAction": default, "syscalls": numbers.map(rule).collect::<Vec<_>>()})
}

fn seccomp_profiles(numbers: Numbers) -> Vec<Value> {
    let names = ["close", "execve", "exit_group", "openat", "read", "write"];
    let base = json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"names": names, "action": "SCMP_ACT_ALLOW"}]});
    let mut specs = vec![base];
    for n in numbers.skip(1) {
        let mut child = filters(n..n + 1, "SCMP_ACT_ALLOW", "SCMP_ACT_ERRNO");
        child["baseProfileName"] = "p0".into();
        specs.push(child);
    }
    specs
}

fn paths(numbers: Numbers) -> Value {
    let under =
        |top: &str| -> Vec<String> { numbers.clone().map(|n| format!("/{top}/{n}/**")).collect() };
    json!({"abstract": {"filesystem": {"readOnlyPaths": under("r"), "readWritePaths": under("w")}}})
}

fn types(numbers: Numbers) -> Value {
    let allow = numbers.map(|n| (format!("t{n}_t"), json!({"file": ["read"]})));
    json!({"allow": allow.collect::<Value>()})
}

/// As many denials as there are profiles or rules.
fn denials(kind: &str, numbers: Numbers) -> String {
    let line = |n: usize| match kind {
        "SeccompProfile" => {
            json!({"type": "seccomp", "profile": "operator/p0.json", "accesses": ["ioctl"]})
        }
        "AppArmorProfile" => {
            json!({"type": "apparmor", "profile": "p0", "accesses": [format!("read /new/{n}")]})
        }
        _ => {
            json!({"type": "selinux", "profile": "p0.process", "accesses": [format!("t{n}_t file write")]})
        }
    };
    numbers.map(|n| line(n).to_string() + "\n").collect()
}

fn write_inputs(folder: &Path, shape: &Shape, size: usize) -> Result<()> {
    fs::create_dir_all(folder)?;
    for (file, numbers) in [("old.yaml", 0..size), ("new.yaml", 1..size + 1)] {
        let mut text = String::new();
        for (index, spec) in (shape.specs)(numbers).into_iter().enumerate() {
            let object = json!({
                "apiVersion": format!("{}/v1", spo::GROUP),
                "kind": shape.kind,
                "metadata": {"name": format!("p{index}")},
                "spec": spec,
            });
            text.extend(["---\n", &serde_saphyr::to_string(&object)?]);
        }
        fs::write(folder.join(file), text)?;
    }
    Ok(fs::write(
        folder.join("denials.log"),
        denials(shape.kind, 0..size),
    )?)
}

fn seconds(binary: &Path, folder: &Path, shape: &Shape, command: &str) -> Result<f64> {
    let mut berth = Command::new(binary);
    berth.current_dir(folder).args(command.split(' '));
    if command == SUGGEST {
        berth.args(["--kind", shape.kind]);
    }
    let started = Instant::now();
    let output = berth.output()?;
    let took = started.elapsed().as_secs_f64();
    ensure!(
        matches!(output.status.code(), Some(0 | 3)),
        "berth {command} failed on {}: {}",
        shape.name,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(took)
}

/// The mean of as many runs as make up the largest size.
/// One short run would slip between a shared machine's busy spells more often than a long one.
fn sample(size: usize, mut seconds: impl FnMut() -> Result<f64>) -> Result<f64> {
    let runs = u32::try_from(SIZES[1] / size)?;
    let mut total = 0.0;
    for _ in 0..runs {
        total += seconds()?;
    }
    Ok(total / f64::from(runs))
}

pub fn run(binary: &Path) -> Result<()> {
    let root = tempfile::tempdir()?;
    let folders = SIZES.map(|size| root.path().join(size.to_string()));
    for shape in &SHAPES {
        for (folder, size) in folders.iter().zip(SIZES) {
            write_inputs(folder, shape, size)?;
        }
        for command in shape.commands {
            let mut times = [Vec::new(), Vec::new()];
            for _ in 0..ROUNDS {
                for (index, size) in SIZES.into_iter().enumerate() {
                    let folder = &folders[index];
                    times[index].push(sample(size, || seconds(binary, folder, shape, command))?);
                }
            }
            let [small, large] = times.map(|times| fastest(&times) * 1000.0);
            let mut words = command.trim_start_matches("profile ").split(' ');
            let measure = format!(
                "`{}`, {} {} against {} ({large:.0} ms and {small:.0} ms)",
                words.next().unwrap_or_default(),
                SIZES[1],
                shape.name,
                SIZES[0]
            );
            judge(&measure, large / small, MAX_GROWTH, "");
        }
    }
    Ok(())
}
