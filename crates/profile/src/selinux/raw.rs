//! CIL text, which must stay inside the profile's block.

use berth_api::selinux::RawSelinuxProfileSpec;

use super::{
    Limits, block,
    cil::{self, Fault, Node},
    grammar::SOURCE_MARK,
};
use crate::{Rendered, message::Warnings};

/// Statements that change the whole policy or another block, or that would hide a failure.
const BARRED: &str = "block blockabstract blockstart booleanif category categoryorder class classcommon classmap \
    classmapping classorder common constrain context defaultrange defaultrole defaulttype defaultuser dominance filecon \
    fsuse genfscon handleunknown in level levelrange mls mlsconstrain mlsvalidatetrans netifcon nodecon optional policycap \
    portcon role roletype selinuxuser selinuxuserdefault sensitivity sensitivityorder sid sidcontext sidorder tunable \
    tunableif typepermissive user userrole validatetrans";
const MAX_DEPTH: usize = 32;

fn is_barred(keyword: &str) -> bool {
    let mut barred = BARRED.split(' ');
    barred.any(|barred| barred.eq_ignore_ascii_case(keyword))
}

/// CIL ends a line at a carriage return too, so one that is let through could hide a statement.
pub(crate) fn check_characters(text: &str) -> Result<(), Fault> {
    let is_printable = |c: char| c.is_ascii_graphic() || c == ' ' || c == '\t';
    for (number, line) in (1..).zip(text.lines()) {
        if !cil::code_of(line).chars().all(is_printable) {
            let message =
                "outside comments a profile may hold only printable ASCII; remove the rest";
            return Err(Fault::at(number, message));
        }
    }
    Ok(())
}

/// Refuses a statement that no profile may hold.
pub(crate) fn check_statement(statement: &Node) -> Result<(), Fault> {
    if let Some(list) = statement.deeper_than(MAX_DEPTH) {
        return Err(Fault::at(list.line, cil::TOO_DEEP));
    }
    let mut suspects = vec![statement];
    // Deeper down such a word is a class or a permission, or the kind of a parameter, unless it is in a macro's body.
    if statement.keyword() == "macro" {
        let has_a_name = statement.word_at(1).is_some();
        let body = statement.items_from(if has_a_name { 3 } else { 1 });
        suspects.extend(body.iter().flat_map(Node::descendants));
    }
    // The compiler takes what is in a source mark for statements too.
    if statement.keyword() == SOURCE_MARK {
        suspects.extend(statement.descendants());
    }
    let Some(barred) = suspects.iter().find(|list| is_barred(list.keyword())) else {
        return Ok(());
    };
    let keyword = barred.keyword();
    let message = format!("a profile may not hold the statement {keyword}; remove it");
    Err(Fault::at(barred.line, message))
}

/// The line and the name of each template that is inherited, at any depth.
pub(crate) fn templates<'a>(statements: &[Node<'a>]) -> Vec<(usize, &'a str)> {
    let lists = statements.iter().flat_map(Node::descendants);
    lists
        .filter(|list| list.keyword() == "blockinherit")
        .filter_map(|list| Some((list.line, list.word_at(1)?)))
        .collect()
}

/// Whether the statements declare the type that pods name, or inherit something that may.
pub(crate) fn has_process(statements: &[Node]) -> bool {
    let mut lists = statements.iter().flat_map(Node::descendants);
    lists.any(|list| {
        matches!(
            (list.keyword(), list.word_at(1)),
            ("blockinherit", Some(_)) | ("type", Some("process"))
        )
    })
}

fn checked<'a>(text: &'a str, limits: &Limits) -> Result<Vec<Node<'a>>, Fault> {
    check_characters(text)?;
    let statements = cil::parse(text)?;
    statements.iter().try_for_each(check_statement)?;
    for (line, template) in templates(&statements) {
        limits
            .check_template(template)
            .map_err(|message| Fault::at(line, message))?;
    }
    Ok(statements)
}

/// Some releases of the Security Profiles Operator call the type `NAME_.process`.
pub(crate) fn alias_block(name: &str) -> String {
    format!("(block {name}_ (typealias process) (typealiasactual process .{name}.process))")
}

/// Checks the text and puts it in its block, with every line keeping its number.
pub fn render_raw(
    name: &str,
    spec: &RawSelinuxProfileSpec,
    limits: &Limits,
) -> Result<Rendered, String> {
    let name = block(name)?;
    let text = spec.policy.as_deref().unwrap_or_default();
    let statements = checked(text, limits).map_err(|fault| format!("spec.policy, {fault}"))?;
    if !has_process(&statements) {
        return Err(
            "spec.policy: it has no type process for pods to name; start it with (blockinherit container)".into()
        );
    }
    let code: Vec<&str> = text.lines().map(cil::code_of).collect();
    let (code, alias) = (code.join("\n"), alias_block(&name));
    Rendered::of(
        format!("(block {name} {code}\n)\n{alias}\n"),
        Warnings::default(),
    )
}
