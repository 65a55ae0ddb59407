//! Random profiles through each tool, with libseccomp's programs as the judge.

use berth_api::seccomp::SeccompProfileSpec;
use berth_profile::{
    meaning::Changed,
    seccomp::{AllowList, Machine, advice, compile, diff},
};
use fastrand::Rng;
use serde_json::json;

use crate::{
    drawn::{self, calls, cases},
    oracle::{self, AMD64, ARM, ARM64, Program, X32, X86},
    render_under, rendered, spec_of, suggested, united,
    with_libseccomp::Attempt,
};

const ALLOW: u32 = 0x7fff_0000;
const LOG: u32 = 0x7ffc_0000;
const TRACE: u32 = 0x7ff0_0000;
const ENOSYS: u32 = 0x5_0026;

fn file(spec: &SeccompProfileSpec) -> Option<String> {
    Some(render_under(&[spec], &AllowList::default()).ok()?.content)
}

/// A profile of which Berth is sure that it loads.
fn loadable(random: &mut Rng) -> SeccompProfileSpec {
    loop {
        let spec = drawn::profile(random);
        if file(&spec).is_some_and(|file| !is_doubted(&file, &spec)) {
            return spec;
        }
    }
}

fn is_doubted(file: &str, spec: &SeccompProfileSpec) -> bool {
    advice(file, spec)
        .iter()
        .any(|it| it.rule == "not-loadable")
}

fn verdict(program: &Program, call: &Attempt) -> u32 {
    program.verdict(call.abi, call.number, call.args)
}

/// 0 for a call that is denied, 1 for one that a tracer decides, and 2 for one that runs.
fn reach(verdict: u32) -> u8 {
    match verdict & 0xffff_0000 {
        ALLOW | LOG => 2,
        TRACE => 1,
        _ => 0,
    }
}

fn covers(spec: &SeccompProfileSpec, call: &Attempt) -> bool {
    use berth_api::seccomp::Architecture as Listed;
    let listed = [(X86, Listed::X86), (X32, Listed::X32), (ARM, Listed::Arm)];
    (listed.iter()).all(|(abi, name)| *abi != call.abi || spec.architectures.contains(name))
}

fn warns(changed: &Changed, parts: &[&str]) -> bool {
    let has_all = |warning: &String| parts.iter().all(|part| warning.contains(part));
    changed.warnings.iter().any(has_all)
}

#[test]
fn a_profile_is_invalid_exactly_if_libseccomp_refuses_it() {
    let mut random = Rng::with_seed(1);
    let crowded = |_| {
        let mut spec = drawn::profile(&mut random);
        let more = (0..4).map(|_| drawn::one_rule(&mut random, spec.default_action));
        spec.syscalls.extend(more.collect::<Vec<_>>());
        spec
    };
    let specs: Vec<SeccompProfileSpec> = (0..cases(300)).map(crowded).collect();
    let written: Vec<String> = specs.iter().map(|spec| json!(spec).to_string()).collect();
    let programs = oracle::compile(written.iter().map(String::as_str));
    let (mut refused, mut doubted) = (0, 0);
    for ((spec, text), program) in specs.iter().zip(&written).zip(programs) {
        match render_under(&[spec], &AllowList::default()) {
            Ok(file) if is_doubted(&file.content, spec) => doubted += 1,
            Ok(_) => assert!(program.is_some(), "it does not load: {text}"),
            // Two outcomes for the same conditions are refused even where libseccomp happens to drop one.
            Err(error) if error.to_string().contains("another outcome under") => {}
            Err(error) => {
                assert!(program.is_none(), "{error}: {text}");
                refused += 1;
            }
        }
    }
    println!("{refused} refused and {doubted} doubted of {}", specs.len());
    assert!(refused > specs.len() / 100 && doubted < specs.len() / 30);
}

#[test]
fn profiles_without_a_difference_give_every_call_the_same_verdict() {
    let (mut random, mut same, mut different) = (Rng::with_seed(2), Vec::new(), 0);
    for _ in 0..cases(250) {
        let old = loadable(&mut random);
        let (old, new) = (file(&old).unwrap(), file(&drawn::edited(&mut random, &old)));
        match new {
            Some(new) if new != old && diff(&old, &new).is_empty() => same.push([old, new]),
            Some(new) if new != old => different += 1,
            _ => {}
        }
    }
    let programs = oracle::compile_as_runc(same.iter().flatten().map(String::as_str));
    let calls = calls();
    for (files, both) in same.iter().zip(programs.chunks(2)) {
        let [Some(old), Some(new)] = both else {
            panic!("only one loads: {files:#?}");
        };
        let differs = |call: &&Attempt| verdict(old, call) != verdict(new, call);
        let call = calls.iter().find(differs);
        assert!(call.is_none(), "{call:?} {files:#?}");
    }
    println!("{} the same, and {different} different", same.len());
    assert!(same.len() > cases(250) / 4 && different > cases(250) / 20);
}

#[test]
fn a_merge_allows_a_call_exactly_if_an_input_does() {
    let (mut random, mut merges) = (Rng::with_seed(3), Vec::new());
    for _ in 0..cases(150) {
        let mut specs = vec![loadable(&mut random), loadable(&mut random)];
        if random.bool() {
            specs[1].architectures = specs[0].architectures.clone();
        }
        if file(&specs[1]).is_none() {
            continue;
        }
        match united(&[&specs[0], &specs[1]]) {
            Ok(changed) => {
                specs.push(spec_of(&changed));
                let files: Vec<String> = specs.iter().map(|it| rendered(&[it]).content).collect();
                merges.push((specs, files, changed));
            }
            Err(error) => assert!(error.starts_with("spec.syscalls: "), "{error}"),
        }
    }
    let files = merges.iter().flat_map(|(_, files, _)| files);
    let programs = oracle::compile(files.map(String::as_str));
    let (calls, mut with_filters, mut softened) = (calls(), 0, 0);
    for ((specs, files, changed), programs) in merges.iter().zip(programs.chunks(3)) {
        let [Some(first), Some(second), result] = programs else {
            continue;
        };
        let result = (result.as_ref()).unwrap_or_else(|| panic!("it does not load: {files:#?}"));
        for call in &calls {
            let ([a, b], is) = (
                [first, second].map(|it| verdict(it, call)),
                verdict(result, call),
            );
            let context = || format!("{call:?} {files:#?} {:#?}", changed.warnings);
            let union = reach(a).max(reach(b));
            if covers(&specs[0], call) == covers(&specs[1], call) {
                assert_eq!(reach(is), union, "{}", context());
            } else {
                let is_warned = warns(changed, &["spec.architectures"]);
                assert!(reach(is) >= union && is_warned, "{}", context());
            }
            for (was, name, spec) in [(a, "\"a\"", &specs[0]), (b, "\"b\"", &specs[1])] {
                if covers(spec, call) && was != is && (reach(was) == 0) == (reach(is) == 0) {
                    let is_warned =
                        [call.syscall, "any syscall"].map(|it| warns(changed, &[name, it]));
                    assert!(is_warned.contains(&true), "{}", context());
                    softened += 1;
                }
            }
        }
        with_filters += usize::from(files[2].contains("args"));
    }
    println!("{} merged, {with_filters} with filters", merges.len());
    assert!(merges.len() > cases(150) / 2 && with_filters > cases(150) / 4 && softened > 0);
}

#[test]
fn a_suggestion_changes_nothing_that_it_does_not_warn_of() {
    let (mut random, mut trials, calls) = (Rng::with_seed(4), Vec::new(), calls());
    for _ in 0..cases(150) {
        let (mut spec, denied) = (loadable(&mut random), drawn::pick(&mut random, &calls));
        let base = (random.u8(..3) == 0).then(|| loadable(&mut random));
        spec.base_profile_name = base.as_ref().map(|_| "base".into());
        if random.u8(..8) == 0 {
            spec.block = vec![drawn::pick(&mut random, &["ioctl", "vsock"]).into()];
        }
        let prefixes = [(X86, "x86/"), (X32, "x32/"), (ARM, "arm/")];
        let prefix = prefixes.iter().find(|(abi, _)| *abi == denied.abi);
        let access = format!("{}{}", prefix.map_or("", |it| it.1), denied.syscall);
        let Ok(changed) = suggested(
            &json!(spec),
            base.as_ref().map(|it| json!(it)).as_ref(),
            &[&access],
        ) else {
            continue;
        };
        let files = [&spec, &spec_of(&changed)]
            .map(|own| rendered(&[own].into_iter().chain(&base).collect::<Vec<_>>()).content);
        trials.push((spec, denied, changed, files));
    }
    let files = trials.iter().flat_map(|(.., files)| files);
    let programs = oracle::compile_as_runc(files.map(String::as_str));
    let (mut opened, mut cancelled, mut stays) = (0, 0, 0);
    for ((spec, denied, changed, files), programs) in trials.iter().zip(programs.chunks(2)) {
        let [Some(old), Some(new)] = programs else {
            assert!(programs[0].is_none(), "it does not load: {files:#?}");
            continue;
        };
        let context =
            |call: &Attempt| format!("{denied:?} {call:?} {files:#?} {:#?}", changed.warnings);
        // runc's ENOSYS leaves no record, so it is no denial that anyone could report.
        if verdict(new, denied) != ALLOW && verdict(new, denied) != ENOSYS {
            assert!(warns(changed, &["denied"]), "{}", context(denied));
            stays += 1;
        }
        for call in &calls {
            let (was, is) = (verdict(old, call), verdict(new, call));
            let is_its_multiplexed_form =
                call.syscall == "socketcall" && ["socket", "bind"].contains(&denied.syscall);
            let is_explained = if was == is {
                true
            } else if !covers(spec, call) {
                warns(changed, &["spec.architectures"])
            } else if call.syscall == "socketcall" && warns(changed, &["also reaches socketcall"]) {
                true
            } else if call.syscall == denied.syscall || is_its_multiplexed_form {
                let is_its_own_number =
                    call.args[0] % (1 << 32) == 1 + u64::from(denied.syscall == "bind");
                opened += 1;
                if call.syscall == denied.syscall {
                    reach(is) >= reach(was)
                } else {
                    is_its_own_number || was == ENOSYS
                }
            } else {
                was == ENOSYS && warns(changed, &["ENOSYS"])
            };
            assert!(is_explained, "{}", context(call));
        }
        let own = calls
            .iter()
            .filter(|it| it.syscall == denied.syscall && it.abi == AMD64);
        let verdicts = |program| own.clone().map(move |call| verdict(program, call));
        if verdicts(old).min() != verdicts(old).max() && verdicts(new).all(|it| it == ALLOW) {
            assert!(warns(changed, &["is cancelled"]), "{}", context(denied));
            cancelled += 1;
        }
    }
    println!(
        "{} suggested, {cancelled} cancel a filter, {stays} stay denied",
        trials.len()
    );
    assert!(opened > 0 && cancelled > 0 && stays > 0);
}

/// F40: `berth run` did not know of runc's ENOSYS.
#[test]
fn the_filter_of_a_local_run_decides_as_that_of_runc() {
    let mut random = Rng::with_seed(5);
    let specs: Vec<SeccompProfileSpec> = (0..cases(150)).map(|_| loadable(&mut random)).collect();
    let files: Vec<String> = specs.iter().map(|spec| file(spec).unwrap()).collect();
    let programs = oracle::compile_as_runc(files.iter().map(String::as_str));
    let (calls, mut absent, mut astray) = (calls(), 0, 0);
    for ((spec, file), real) in specs.iter().zip(&files).zip(programs) {
        let real = real.unwrap();
        let [amd64, arm64] =
            [Machine::X86_64, Machine::Aarch64].map(|it| Program::of(&compile(spec, it).unwrap()));
        let own = |call: &Attempt| {
            verdict(
                if [ARM64, ARM].contains(&call.abi) {
                    &arm64
                } else {
                    &amd64
                },
                call,
            )
        };
        absent += calls.iter().filter(|call| own(call) == ENOSYS).count();
        if let Some(call) = calls.iter().find(|call| own(call) != verdict(&real, call)) {
            // libseccomp can only go astray among several filters of one syscall.
            let is_its = |name: &String| *name == call.syscall || call.syscall == "socketcall";
            let rules = spec
                .syscalls
                .iter()
                .filter(|it| it.names.iter().any(is_its));
            assert!(
                rules.map(|it| it.args.len().max(1)).sum::<usize>() > 1,
                "{call:?} {file}"
            );
            astray += 1;
        }
    }
    println!("libseccomp goes astray in {astray} of {}", specs.len());
    assert!(absent > 0 && astray < specs.len() / 25);
}

#[test]
fn the_filter_of_a_local_run_gets_past_jumps_of_any_length() {
    let one = |number: u64| {
        let action = if number.is_multiple_of(2) {
            "ALLOW"
        } else {
            "LOG"
        };
        crate::filtered(action, "ioctl", &[(1, 3 * number), (2, 7)])
    };
    let spec = crate::spec("KILL", &(1..300).map(one).collect::<Vec<_>>());
    let program = Program::of(&compile(&spec, Machine::X86_64).unwrap());
    for value in 1..900 {
        let expected = [ALLOW, 0, 0, LOG, 0, 0][value % 6];
        let verdict = |last| program.verdict(AMD64, 16, [0, value as u64, last]);
        assert_eq!((verdict(7), verdict(6)), (expected, 0), "{value}");
    }
}
