//! The parts of one rule.

use super::{
    tree::{Kind, Statement},
    words::Word,
};

pub(super) const QUALIFIERS: &str = "audit allow deny prompt owner other";

pub(crate) struct Rule<'a> {
    /// Such as `audit deny`, or `priority = 1`.
    pub qualifiers: &'a [Word<'a>],
    /// `file` for a file rule, even if it does not say so.
    pub keyword: &'a str,
    pub rest: &'a [Word<'a>],
}

/// A path with permissions, in either order.
pub(crate) struct FileRule<'a> {
    pub path: Word<'a>,
    /// Letters such as `r`, and ways to execute such as `Px`.
    pub permissions: Vec<&'a str>,
    /// What follows `->`.
    pub target: Option<Word<'a>>,
}

impl<'a> Rule<'a> {
    pub fn of(statement: &'a Statement<'a>) -> Option<Self> {
        (statement.kind == Kind::Rule).then(|| Self::of_words(&statement.words))
    }

    pub fn of_words(words: &'a [Word<'a>]) -> Self {
        let mut count = 0;
        if words.len() >= 3 && words[0].text == "priority" && words[1].text == "=" {
            count = 3;
        }
        let is_qualifier = |word: &&Word| is_among(word.text, QUALIFIERS);
        count += words[count..].iter().take_while(is_qualifier).count();
        let (qualifiers, rest) = words.split_at(count);
        let (keyword, rest) = match rest {
            [] => ("", rest),
            [first, ..] if starts_file_rule(first) => ("file", rest),
            [first, rest @ ..] => (first.text, rest),
        };
        Self {
            qualifiers,
            keyword,
            rest,
        }
    }

    pub fn has(&self, qualifier: &str) -> bool {
        self.qualifiers.iter().any(|word| word.text == qualifier)
    }

    /// This as a file rule, unless it is another, is broken, or has a rare word such as `unsafe` or `subset`.
    pub fn file(&self) -> Option<FileRule<'a>> {
        let (first, second, target) = match self.rest {
            _ if self.keyword != "file" => return None,
            [first, second] => (first, second, None),
            [first, second, arrow, target] if arrow.text == "->" => (first, second, Some(*target)),
            _ => return None,
        };
        let (path, letters) = if is_path(first) {
            (first, second)
        } else {
            (second, first)
        };
        Some(FileRule {
            path: is_path(path).then_some(*path)?,
            permissions: permissions(letters.text).ok()?,
            target,
        })
    }

    /// The words that name profiles in full: peers, and what a process changes to.
    pub fn labels(&self) -> Vec<Word<'a>> {
        let target = self.rest.iter().skip_while(|word| word.text != "->").nth(1);
        match self.keyword {
            "change_profile" | "pivot_root" => target.copied().into_iter().collect(),
            "file" => {
                let letters = self
                    .rest
                    .iter()
                    .find_map(|word| permissions(word.text).ok());
                let way = letters.into_iter().flatten().find(|one| is_execute(one));
                // `cx` takes the short name of a child.
                let is_full = way.is_some_and(|way| !way.starts_with(['c', 'C']));
                target.copied().filter(|_| is_full).into_iter().collect()
            }
            _ => self.peers(),
        }
    }

    fn peers(&self) -> Vec<Word<'a>> {
        let mut peers = Vec::new();
        for term in terms(self.rest) {
            let conditions = match term {
                [key, _, _, inside @ .., _] if key.text == "peer" && has_keys(inside) => inside,
                _ => term,
            };
            for condition in terms(conditions) {
                if let [key, sign, value @ ..] = condition
                    && matches!(key.text, "peer" | "label")
                    && sign.text == "="
                {
                    peers.extend(items(value));
                }
            }
        }
        peers
    }
}

impl<'a> FileRule<'a> {
    pub fn execute(&self) -> Option<&'a str> {
        self.permissions.iter().copied().find(|one| is_execute(one))
    }
}

fn starts_file_rule(word: &Word) -> bool {
    let is_permissions = word.text != "all" && permissions(word.text).is_ok();
    is_path(word) || is_permissions || matches!(word.text, "safe" | "unsafe")
}

pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

pub(super) fn is_path(word: &Word) -> bool {
    word.bare().starts_with(['/', '@', ':', '&'])
}

pub(super) fn is_execute(permission: &str) -> bool {
    permission.ends_with(['x', 'X'])
}

pub(super) fn has_keys(words: &[Word]) -> bool {
    words.iter().any(|word| word.text == "=")
}

/// Splits `mrPx` into `m`, `r` and `Px`. The error is the character at which that fails.
pub(super) fn permissions(mut letters: &str) -> Result<Vec<&str>, char> {
    let mut found = Vec::new();
    while let Some(first) = letters.chars().next() {
        let rest = if "rRwWalLkmM".contains(first) {
            &letters[1..]
        } else {
            let rest = letters.strip_prefix(['p', 'P', 'c', 'C']);
            let rest = rest.unwrap_or(letters);
            let rest = rest.strip_prefix(['i', 'I', 'u', 'U']).unwrap_or(rest);
            rest.strip_prefix(['x', 'X']).ok_or(first)?
        };
        found.push(&letters[..letters.len() - rest.len()]);
        letters = rest;
    }
    Ok(found)
}

/// Groups words into terms: a word, a list in parentheses, or a key with `=` or `in` and a word or a list.
pub(super) fn terms<'a>(mut words: &'a [Word<'a>]) -> Vec<&'a [Word<'a>]> {
    let mut found = Vec::new();
    while !words.is_empty() {
        let mut length = match words {
            [_, sign, _, ..] if sign.text == "=" => 2,
            [key, sign, open, ..] if key.text != "(" && sign.text == "in" && open.text == "(" => 2,
            _ => 0,
        };
        let mut depth = 0_usize;
        for word in &words[length..] {
            length += 1;
            match word.text {
                "(" => depth += 1,
                ")" => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
        let (term, rest) = words.split_at(length);
        found.push(term);
        words = rest;
    }
    found
}

/// Whether a term has a key.
pub(super) fn is_condition(term: &[Word]) -> bool {
    term.len() > 1 && term[0].text != "("
}

/// What a list holds, or the one word that stands for a list.
pub(super) fn items<'a>(value: &'a [Word<'a>]) -> &'a [Word<'a>] {
    match value {
        [open, inside @ .., close] if open.text == "(" && close.text == ")" => inside,
        _ => value,
    }
}

/// A label with other names for profiles of the top level. It may name children, as in `a//b`, and stacks, as in `a//&b`.
pub(crate) fn relabel<'a>(label: &str, new_name: impl Fn(&str) -> Option<&'a str>) -> String {
    let renamed = label.split("//&").map(|layer| {
        let path = layer.trim_start_matches('&');
        let top = path.split_once("//").map_or(path, |(top, _)| top);
        let (before, after) = (&layer[..layer.len() - path.len()], &path[top.len()..]);
        format!("{before}{}{after}", new_name(top).unwrap_or(top))
    });
    renamed.collect::<Vec<_>>().join("//&")
}
