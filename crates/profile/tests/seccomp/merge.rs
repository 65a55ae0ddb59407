use serde_json::Value;

use crate::{filtered, rendered, rule, rules_of, spec, with};

/// The rules and warnings of a child with this default action, over a base that kills by default.
fn merged(default: &str, child: &[Value], base: &[Value]) -> (Vec<Value>, Vec<String>) {
    let rendered = rendered(&[&spec(default, child), &spec("KILL_PROCESS", base)]);
    (rules_of(&rendered), rendered.warnings)
}

fn socket(action: &str, family: u64) -> Value {
    filtered(action, "socket", &[(0, family)])
}

#[test]
fn rules_are_grouped_with_sorted_names() {
    let child = [rule("ALLOW", "write close"), rule("LOG", "open")];
    let expected = vec![rule("LOG", "open"), rule("ALLOW", "close exit read write")];
    assert_eq!(
        merged("ERRNO", &child, &[rule("ALLOW", "read write exit")]),
        (expected, vec![])
    );
}

#[test]
fn different_filters_stay_alternatives() {
    let expected = vec![socket("ALLOW", 1), socket("ALLOW", 2)];
    assert_eq!(
        merged("ERRNO", &[socket("ALLOW", 1)], &[socket("ALLOW", 2)]),
        (expected, vec![])
    );
}

#[test]
fn a_child_may_loosen_a_rule_with_the_same_conditions() {
    let (child, base) = (
        filtered("ALLOW", "socket", &[(0, 2), (1, 1)]),
        filtered("TRAP", "socket", &[(1, 1), (0, 2)]),
    );
    let expected = vec![rule("LOG", "bpf"), child.clone()];
    assert_eq!(
        merged(
            "ERRNO",
            &[child, rule("LOG", "bpf")],
            &[base, rule("TRAP", "bpf")]
        ),
        (expected, vec![])
    );
}

#[test]
fn a_child_cannot_revoke_what_its_base_allows() {
    let (rules, warnings) = merged("ERRNO", &[rule("KILL", "bpf")], &[rule("ALLOW", "bpf")]);
    assert_eq!(rules, [rule("ALLOW", "bpf")]);
    assert_eq!(
        warnings,
        [
            "spec.syscalls[0]: has no effect on \"bpf\", because spec.syscalls[0] of \"base\" gives it the more \
          permissive SCMP_ACT_ALLOW; change the base, or use another"
        ]
    );
}

#[test]
fn on_a_tie_the_error_number_of_the_base_stays_unless_it_has_none() {
    let errno = |number: u32| [with(rule("ERRNO", "clone3"), "errnoRet", number)];
    let plain = [rule("ERRNO", "clone3")];
    assert_eq!(
        merged("LOG", &plain, &errno(38)),
        (errno(38).into(), vec![])
    );
    assert_eq!(
        merged("LOG", &errno(13), &plain),
        (errno(13).into(), vec![])
    );

    let warning = "spec.syscalls[0].errnoRet: has no effect on \"clone3\", because spec.syscalls[0] of \"base\" sets \
                   38; change the base, or use another";
    assert_eq!(
        merged("LOG", &errno(13), &errno(38)),
        (errno(38).into(), vec![warning.into()])
    );
}

#[test]
fn a_filter_on_either_side_outlives_an_unconditional_rule() {
    let (filter, always) = ([socket("ALLOW", 2)], [rule("ALLOW", "socket")]);
    let warning = |dropped, kept| {
        format!(
            "spec.syscalls[0] of \"{dropped}\": left out for \"socket\", because it would cancel the argument filter \
             in spec.syscalls[0] of \"{kept}\"; give it args, or remove the syscall from one of the two"
        )
    };
    assert_eq!(
        merged("ERRNO", &always, &filter),
        (filter.to_vec(), vec![warning("app", "base")])
    );
    assert_eq!(
        merged("ERRNO", &filter, &always),
        (filter.to_vec(), vec![warning("base", "app")])
    );
}

#[test]
fn an_unconditional_rule_stays_if_the_default_would_open_the_other_arguments() {
    let warning = "spec.syscalls[0] of \"app\": left out for \"socket\", because spec.syscalls[0] of \"base\" gives \
                   every call of it SCMP_ACT_ERRNO, which is stricter than the default action; remove the syscall \
                   from one of the two";
    let always = [rule("ERRNO", "socket")];
    for filter in [socket("LOG", 2), socket("KILL", 2)] {
        assert_eq!(
            merged("ALLOW", &[filter], &always),
            (always.to_vec(), vec![warning.into()])
        );
    }
}

#[test]
fn a_profile_in_between_cannot_help_to_remove_a_filter() {
    let chain = [
        rule("ALLOW", "socket"),
        rule("KILL", "socket"),
        socket("ALLOW", 2),
    ]
    .map(|it| spec("ERRNO", &[it]));
    assert_eq!(rules_of(&rendered(&chain.each_ref())), [socket("ALLOW", 2)]);
}

#[test]
fn rules_that_their_own_profile_overrides_are_not_inherited() {
    let base = [
        rule("TRAP", "socket"),
        rule("ALLOW", "socket"),
        socket("ALLOW", 2),
    ];
    assert_eq!(
        merged("ERRNO", &[], &base),
        (vec![rule("TRAP", "socket")], vec![])
    );
}

#[test]
fn conditions_on_one_argument_merge_as_the_alternatives_that_runtimes_make_of_them() {
    let base = [filtered("LOG", "socket", &[(0, 1), (0, 2)])];
    assert_eq!(
        merged("ERRNO", &[socket("ALLOW", 2)], &base),
        (vec![socket("LOG", 1), socket("ALLOW", 2)], vec![])
    );
}

#[test]
fn a_shorter_filter_comes_before_one_that_it_covers() {
    let longer = filtered("KILL", "socket", &[(0, 2), (1, 3)]);
    let (rules, warnings) = merged(
        "ERRNO",
        std::slice::from_ref(&longer),
        &[socket("ALLOW", 2)],
    );
    assert_eq!(rules, [socket("ALLOW", 2), longer]);
    assert_eq!(
        warnings,
        [
            "spec.syscalls[0] of \"app\": has no effect on \"socket\", because spec.syscalls[0] of \"base\" matches the \
          same calls with fewer conditions; make the two filters exclude each other"
        ]
    );
}
