//! Telling which repository an image is from, however it is spelt.

const HUB: &str = "docker.io";
const HUB_ALIASES: [&str; 3] = [HUB, "index.docker.io", "registry-1.docker.io"];
/// Where the Hub keeps the images whose name has one part.
const OFFICIAL: &str = "library/";

/// A reference to an image, completed as a container runtime completes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    host: String,
    path: String,
    tag: Option<String>,
    digest: Option<String>,
}

/// Splits off the registry. The first part is one only if no path could start with it.
fn split_host(name: &str) -> (Option<&str>, &str) {
    let is_host = |first: &str| {
        first == "localhost" || first.contains(['.', ':']) || first.contains(char::is_uppercase)
    };
    match name.split_once('/') {
        Some((first, rest)) if is_host(first) => (Some(first), rest),
        _ => (None, name),
    }
}

/// One spelling for all that lead to the same registry.
fn usual_host(host: &str) -> String {
    let host = host.to_ascii_lowercase();
    let host = host.strip_suffix(":443").unwrap_or(&host);
    let host = host.strip_suffix('.').unwrap_or(host);
    if HUB_ALIASES.contains(&host) {
        HUB.into()
    } else {
        host.into()
    }
}

impl Image {
    /// Reads any text. One that no runtime could pull is from a repository that nothing else is from.
    pub fn parse(text: &str) -> Self {
        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) => (name, Some(digest)),
            None => (text, None),
        };
        let (host, rest) = split_host(name);
        let (path, tag) = match rest.split_once(':') {
            Some((path, tag)) => (path, Some(tag)),
            None => (rest, None),
        };
        let host = usual_host(host.unwrap_or(HUB));
        let path = if host == HUB && !path.contains('/') {
            format!("{OFFICIAL}{path}")
        } else {
            path.into()
        };
        Self {
            host,
            path,
            tag: tag.map(Into::into),
            digest: digest.map(Into::into),
        }
    }

    /// Whether both are versions of one image.
    pub fn has_repository_of(&self, other: &Self) -> bool {
        self.host == other.host && self.path == other.path
    }

    /// Every way to write it: with and without its tag and digest, and the parts of the name that a runtime supplies.
    fn spellings(&self) -> Vec<String> {
        let mut names = vec![format!("{}/{}", self.host, self.path)];
        if self.host == HUB {
            names.push(self.path.clone());
            if let Some(short) = self.path.strip_prefix(OFFICIAL) {
                names.extend([short.into(), format!("{HUB}/{short}")]);
            }
        }
        let versions = match (&self.tag, &self.digest) {
            (None, None) => vec![":latest".into()],
            (Some(tag), None) => vec![format!(":{tag}")],
            (None, Some(digest)) => vec![format!("@{digest}")],
            (Some(tag), Some(digest)) => vec![
                format!(":{tag}"),
                format!("@{digest}"),
                format!(":{tag}@{digest}"),
            ],
        };
        let mut spellings = names.clone();
        for name in &names {
            spellings.extend(versions.iter().map(|version| format!("{name}{version}")));
        }
        spellings
    }
}

/// An image with all its spellings, which are worked out once for all patterns.
pub struct Spelt {
    image: Image,
    spellings: Vec<String>,
}

impl From<&str> for Spelt {
    fn from(text: &str) -> Self {
        let image = Image::parse(text);
        Self {
            spellings: image.spellings(),
            image,
        }
    }
}

/// An entry of a policy's `images`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Every version of one image.
    Repository(Image),
    /// Text in which `*` stands for any text, `/` included.
    Wildcard(String),
}

impl Pattern {
    /// Reads an entry. The error says why no image could match, and the fix.
    pub fn new(text: &str) -> Result<Self, String> {
        check_text(text).map_err(|fault| format!("{text:?} can match no image: {fault}"))?;
        if !text.contains('*') {
            let image = Image::parse(text);
            if image.tag.is_some() || image.digest.is_some() {
                return Err(format!(
                    "{text:?} is one version, and the next would escape the policy; write only the repository, {}/{}",
                    image.host, image.path
                ));
            }
            return Ok(Self::Repository(image));
        }
        // Any tag is meant as any version, and an image that is named by its digest has no tag.
        let text = text.strip_suffix(":*").unwrap_or(text);
        Ok(Self::Wildcard(match split_host(text) {
            (Some(host), rest) => format!("{}/{rest}", usual_host(host)),
            (None, _) => text.into(),
        }))
    }

    /// Whether it matches some spelling of the image.
    pub fn matches(&self, image: &Spelt) -> bool {
        match self {
            Self::Repository(repository) => repository.has_repository_of(&image.image),
            Self::Wildcard(pattern) => image.spellings.iter().any(|one| fits(pattern, one)),
        }
    }

    /// Whether it matches only some versions of an image.
    pub fn names_versions(&self) -> bool {
        match self {
            Self::Repository(_) => false,
            Self::Wildcard(pattern) => split_host(pattern).1.contains([':', '@']),
        }
    }
}

fn check_text(text: &str) -> Result<(), String> {
    if text.is_empty() {
        return Err("it is empty; remove it".into());
    }
    if let Some((scheme, _)) = text.split_once("://") {
        return Err(format!("remove the {scheme}://"));
    }
    let is_legal = |one: char| one.is_ascii_alphanumeric() || "._-/:@*".contains(one);
    if let Some(stray) = text.chars().find(|one| !is_legal(*one)) {
        return Err(format!(
            "no name holds {stray:?}; remove it, and write * for any text"
        ));
    }
    if text.split('/').any(str::is_empty) {
        return Err(
            "it has a / with nothing on one side; remove that, or write /* for all below".into(),
        );
    }
    let (_, rest) = split_host(text);
    let path = rest.split([':', '@']).next().unwrap_or_default();
    // After a star there may be a tag, which can hold anything that is left.
    let certain = path.split('*').next().unwrap_or_default();
    if certain.contains(char::is_uppercase) {
        return Err("a repository has no capital letters; write it in lower case".into());
    }
    let starts_well =
        |part: &str| part.starts_with(|one: char| one.is_ascii_alphanumeric() || one == '*');
    if !path.split('/').all(starts_well) || path.ends_with(['.', '-', '_']) {
        return Err(
            "each part of a repository starts and ends with a letter or a digit; write * alone for any text".into(),
        );
    }
    if text.ends_with([':', '@']) {
        return Err("nothing follows its last character; remove that".into());
    }
    Ok(())
}

/// Whether the whole text matches a pattern with stars.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((first, after_first)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = after_first.rsplit_once('*').unwrap_or(("", after_first));
    let between = text.strip_prefix(first);
    let Some(mut rest) = between.and_then(|rest| rest.strip_suffix(last)) else {
        return false;
    };
    for piece in middle.split('*') {
        match rest.split_once(piece) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, image: &str) -> bool {
        Pattern::new(pattern).unwrap().matches(&image.into())
    }

    #[test]
    fn a_repository_matches_each_of_its_versions_and_spellings() {
        for entry in [
            "shop",
            "library/shop",
            "docker.io/shop",
            "index.docker.io/library/shop",
            "shop:*",
        ] {
            for image in [
                "shop",
                "shop:2",
                "docker.io/library/shop:2",
                "Docker.IO:443/shop",
                "registry-1.docker.io/library/shop@sha256:11",
                "library/shop:1@sha256:11",
            ] {
                assert!(matches(entry, image), "{entry} {image}");
            }
            for image in [
                "shopping",
                "team/shop",
                "example.com/shop",
                "localhost/shop",
                "shop/a",
                "",
            ] {
                assert!(!matches(entry, image), "{entry} {image}");
            }
        }
        assert!(matches("example.com:5000/a/b", "EXAMPLE.com:5000/a/b:1"));
        assert!(!matches("example.com:5000/a/b", "example.com/a/b:1"));
    }

    #[test]
    fn a_star_stands_for_any_text_in_any_spelling() {
        for (pattern, image, expected) in [
            ("*", "anything:1", true),
            ("example.com/*", "Example.com./team/app:1", true),
            ("example.com/*", "example.com.evil.test/app", false),
            ("index.docker.io/*", "nginx", true),
            ("*/nginx", "nginx:1", true),
            ("team/*-api", "docker.io/team/pay-api@sha256:11", true),
            ("team/*-api", "team/pay-api2", false),
            ("shop:1.*", "shop:1.2@sha256:11", true),
            ("shop:1.*", "shop:2.1", false),
            ("a*b*a", "aba", true),
            ("ab*ba", "aba", false),
        ] {
            assert_eq!(matches(pattern, image), expected, "{pattern} {image}");
        }
    }

    #[test]
    fn an_entry_that_can_match_nothing_is_refused_with_the_fix() {
        for (entry, fix) in [
            ("", "remove it"),
            ("https://example.com/*", "remove the https://"),
            ("Shop*", "lower case"),
            ("example.com/Shop", "lower case"),
            ("shop ", "' '"),
            ("^shop$", "write * for any text"),
            (".*", "write * alone"),
            ("example.com/", "write /*"),
            ("shop*:", "remove that"),
            ("shop:2", "only the repository, docker.io/library/shop"),
        ] {
            let error = Pattern::new(entry).unwrap_err();
            assert!(error.contains(fix), "{entry}: {error}");
        }
    }
}
