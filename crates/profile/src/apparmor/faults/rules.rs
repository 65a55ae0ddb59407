//! The faults that one rule can have by itself.

use super::Fault;
use crate::{
    apparmor::{
        pattern::Patterns,
        rule::{self, QUALIFIERS, Rule, is_among, is_condition, is_execute, is_path},
        vocabulary::{
            self, CAPABILITIES, FAMILIES, KEYWORDS, LIMITS, SIGNALS, SOCKET_PERMISSIONS,
            SOCKET_TYPES,
        },
        words::Word,
    },
    message::Quoted,
};

/// `words` are all the words of the rule.
pub(super) fn check(rule: &Rule, words: &[Word]) -> Result<(), Fault> {
    check_qualifiers(rule)?;
    let checker = Checker { words };
    let Some(first) = words.get(rule.qualifiers.len()) else {
        return Err(Fault {
            is_sure: true,
            line: words.first().map_or(1, |word| word.line),
            message: "no rule follows the qualifiers; add one, or remove them".into(),
        });
    };
    if has_bare_path(&words[rule.qualifiers.len()..]) {
        return Ok(());
    }
    match rule.keyword {
        "file" => checker.file(rule),
        "capability" => rule.rest.iter().try_for_each(|name| {
            checker.known(
                name,
                "a capability",
                &[CAPABILITIES],
                "write one such as net_admin",
            )
        }),
        "network" => checker.network(rule.rest),
        "set" => match rule.rest {
            [_, limit, rest @ ..] => {
                checker.known(limit, "a limit", &[LIMITS], "write one such as nofile")?;
                checker.ends_before_another(rest)
            }
            _ => Ok(()),
        },
        "abi" => checker.ends(rule.rest.get(1)),
        "all" => checker.ends(rule.rest.first()),
        "alias" => checker.ends(rule.rest.get(3)),
        keyword if is_among(keyword, KEYWORDS) => match vocabulary::of_rule(keyword) {
            Some(lists) => checker.conditions(rule, lists),
            None => checker.one_source_and_target(rule.rest),
        },
        _ => Err(Fault::unknown(
            first,
            "a kind of rule",
            &[KEYWORDS, QUALIFIERS, "include profile"],
            "start a file rule with its absolute path",
        )),
    }
}

fn check_qualifiers(rule: &Rule) -> Result<(), Fault> {
    let mut previous = 0;
    for word in rule.qualifiers {
        let place = match word.text {
            "audit" => 1,
            "allow" | "deny" | "prompt" => 2,
            "owner" | "other" => 3,
            _ => continue,
        };
        if place <= previous {
            let message =
                "the qualifiers are out of order; write audit, then allow or deny, then owner";
            return Err(Fault::at(word, message.into()));
        }
        if word.text == "owner" && is_among(rule.keyword, "capability network signal ptrace mount")
        {
            let message = format!("a {} rule has no owner; remove that word", rule.keyword);
            return Err(Fault::at(word, message));
        }
        previous = place;
    }
    Ok(())
}

/// The parser takes a word such as `foo` for a path, though no file can match it.
fn has_bare_path(words: &[Word]) -> bool {
    let mut words = words
        .iter()
        .skip_while(|word| is_among(word.text, "file safe unsafe"));
    let (Some(one), Some(other)) = (words.next(), words.next()) else {
        return false;
    };
    let is_permissions = |word: &Word| rule::permissions(word.text).is_ok();
    !starts_rule(one) && !starts_rule(other) && is_permissions(one) != is_permissions(other)
}

fn starts_rule(word: &Word) -> bool {
    is_path(word) || is_among(word.text, KEYWORDS) || is_among(word.text, QUALIFIERS)
}

struct Checker<'a> {
    words: &'a [Word<'a>],
}

impl Checker<'_> {
    fn before(&self, word: &Word) -> Option<&Word<'_>> {
        self.words
            .iter()
            .take_while(|other| other.at < word.at)
            .last()
    }

    /// Refuses a word that comes when the rule is complete.
    fn ends(&self, extra: Option<&Word>) -> Result<(), Fault> {
        let Some(extra) = extra else {
            return Ok(());
        };
        match self.before(extra) {
            Some(last) if last.line < extra.line || starts_rule(extra) => {
                Err(Fault::missing_comma(last))
            }
            _ => Err(Fault::at(
                extra,
                format!(
                    "{} does not belong in this rule; remove it, or end the rule with a comma and a space",
                    Quoted(extra.text)
                ),
            )),
        }
    }

    fn ends_before_another(&self, words: &[Word]) -> Result<(), Fault> {
        self.ends(words.iter().find(|word| starts_rule(word)))
    }

    fn known(&self, word: &Word, what: &str, lists: &[&str], fix: &str) -> Result<(), Fault> {
        if lists.iter().any(|list| is_among(word.bare(), list)) {
            Ok(())
        } else if starts_rule(word) || word.text.contains([',', '#']) {
            self.ends(Some(word))
        } else {
            Err(Fault::unknown(word, what, lists, fix))
        }
    }

    fn file(&self, rule: &Rule) -> Result<(), Fault> {
        let mut words = rule.rest.to_vec();
        words.retain(|word| !is_among(word.text, "safe unsafe subset <="));
        let (path, letters, rest) = match &words[..] {
            [] => return Ok(()),
            [path, letters, rest @ ..] if is_path(path) && !is_path(letters) => {
                (path, letters, rest)
            }
            [letters, path, rest @ ..] if is_path(path) && !is_path(letters) => {
                (path, letters, rest)
            }
            [first, ..] => {
                let message = "a file rule needs an absolute path and permissions; write one like /etc/hosts r,";
                return Err(Fault::at(first, message.into()));
            }
        };
        let has_target = rest.first().is_some_and(|word| word.text == "->");
        if let Some(problem) = wrong_permissions(letters.text, rule.has("deny"), has_target) {
            return Err(Fault::at(
                letters,
                format!("{} {problem}", Quoted(letters.text)),
            ));
        }
        self.ends(rest.get(if has_target { 2 } else { 0 }))?;
        // A variable may hold the other half of a pair, and a class has rules of its own.
        let text = path.bare();
        let has_class = text.contains('[') && text.contains(']');
        if !text.contains(['@', '\\']) && !has_class && !Patterns::default().add(text) {
            let message = format!(
                "{} is a broken pattern; close each [ and {{, and give each {{ two alternatives",
                Quoted(text)
            );
            return Err(Fault::at(path, message));
        }
        Ok(())
    }

    fn permissions(&self, term: &[Word], known: &str) -> Result<(), Fault> {
        for word in rule::items(term) {
            if !is_letters(word) {
                let fix = format!("write one of {known}");
                self.known(word, "a permission of this rule", &[known], &fix)?;
            }
        }
        Ok(())
    }

    fn network(&self, words: &[Word]) -> Result<(), Fault> {
        let mut terms = rule::terms(words);
        if let Some(&first) = terms.first()
            && (first[0].text == "("
                || is_letters(&first[0])
                || is_among(first[0].text, SOCKET_PERMISSIONS))
        {
            self.permissions(first, SOCKET_PERMISSIONS)?;
            terms.remove(0);
        }
        terms.retain(|term| !is_condition(term));
        match terms[..] {
            [] => Ok(()),
            [one] => self.known(
                &one[0],
                "a network family or type",
                &[FAMILIES, SOCKET_TYPES],
                "write one such as inet or tcp",
            ),
            [family, kind, ref rest @ ..] => {
                if is_among(family[0].text, SOCKET_TYPES) && starts_rule(&kind[0]) {
                    return self.ends(Some(&kind[0]));
                }
                self.known(
                    &family[0],
                    "a network family",
                    &[FAMILIES],
                    "write one such as inet",
                )?;
                self.known(
                    &kind[0],
                    "a type of socket",
                    &[SOCKET_TYPES],
                    "write one such as stream",
                )?;
                self.ends(rest.first().map(|term| &term[0]))
            }
        }
    }

    fn conditions(&self, rule: &Rule, (permissions, keys): (&str, &str)) -> Result<(), Fault> {
        for (index, term) in rule::terms(rule.rest).into_iter().enumerate() {
            if is_condition(term) {
                let fix = format!("a {} rule has only: {keys}", rule.keyword);
                if !is_among(term[0].text, keys) {
                    return Err(Fault::unknown(&term[0], "a condition", &[keys], &fix));
                }
            } else if index == 0 {
                self.permissions(term, permissions)?;
            } else {
                self.ends(term.first())?;
            }
            if let [key, _, signals @ ..] = term
                && key.text == "set"
            {
                for signal in rule::items(signals) {
                    if !signal.bare().starts_with("rtmin+") {
                        self.known(signal, "a signal", &[SIGNALS], "write one such as term")?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Rules such as `mount` end with one word after their arrow.
    fn one_source_and_target(&self, words: &[Word]) -> Result<(), Fault> {
        let mut terms = rule::terms(words);
        terms.retain(|term| term.len() == 1);
        let bare: Vec<&Word> = terms.iter().map(|term| &term[0]).collect();
        let arrow = bare.iter().position(|word| word.text == "->");
        // Before it there may be a word such as `unsafe` or a permission, and a path.
        self.ends(bare[..arrow.unwrap_or(bare.len())].get(2).copied())?;
        self.ends(arrow.and_then(|arrow| bare.get(arrow + 2)).copied())
    }
}

/// Rules that are not about files take `r` and `w` too.
fn is_letters(word: &Word) -> bool {
    word.bare().chars().all(|letter| "rRwW".contains(letter))
}

fn wrong_permissions(letters: &str, is_deny: bool, has_target: bool) -> Option<String> {
    let permissions = match rule::permissions(letters) {
        Ok(permissions) => permissions,
        Err(letter) => {
            return Some(format!(
                "has {letter:?} where no permission does; write some of r w a l k m, and one such as ix or px"
            ));
        }
    };
    let has = |letter: &str| {
        permissions
            .iter()
            .any(|one| one.eq_ignore_ascii_case(letter))
    };
    let ways: Vec<&&str> = permissions.iter().filter(|one| is_execute(one)).collect();
    let named: Vec<_> = ways.iter().filter(|way| way.len() > 1).collect();
    let problem = if has("w") && has("a") {
        "has both w and a; keep w, which includes appending"
    } else if is_deny && !named.is_empty() {
        "says how to execute in a deny rule; write a plain x"
    } else if !is_deny && !ways.is_empty() && named.is_empty() && !has_target {
        "does not say how to execute; write ix, px, cx or ux"
    } else if named
        .windows(2)
        .any(|pair| !pair[0].eq_ignore_ascii_case(pair[1]))
    {
        "has two ways to execute; keep one"
    } else {
        return None;
    };
    Some(problem.into())
}
