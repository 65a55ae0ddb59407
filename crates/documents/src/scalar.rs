//! What a scalar means to kubectl, whose rules are those of YAML 1.1 with Go's way of writing numbers.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// A scalar before it becomes a value or a key.
#[derive(Clone)]
pub(crate) enum Scalar {
    Null,
    Bool(bool),
    /// One that fits 64 bits, with a sign or without.
    Integer(i128),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// A scalar with no quotes and no tag. Times stay text.
    pub fn plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off"
            | "OFF" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => number(text).unwrap_or_else(|| Self::Text(text.into())),
        }
    }

    /// A scalar with one of YAML's own tags, such as `int` for `!!int`. Quotes make no difference then.
    pub fn tagged(tag: &str, text: &str) -> Result<Self, String> {
        let misfit =
            || format!("the value does not fit its tag !!{tag}; change it, or remove the tag");
        match (tag, Self::plain(text)) {
            ("null", fits @ Self::Null)
            | ("bool", fits @ Self::Bool(_))
            | ("int", fits @ Self::Integer(_))
            | ("float", fits @ Self::Float(_)) => Ok(fits),
            #[expect(clippy::cast_precision_loss, reason = "kubectl rounds it too")]
            ("float", Self::Integer(number)) => Ok(Self::Float(number as f64)),
            ("null" | "bool" | "int" | "float", _) => Err(misfit()),
            ("binary", _) => {
                let bytes = BASE64_STANDARD.decode(text.replace('\n', ""));
                let text = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
                let fix =
                    "kubectl decodes !!binary, and this is not the base64 of text; remove the tag";
                text.map(Self::Text).ok_or_else(|| fix.into())
            }
            _ => Ok(Self::Text(text.into())),
        }
    }

    /// kubectl rounds an integer from 2^63 up. It is kept here, since masks in seccomp files are that large.
    pub fn into_value(self) -> Result<Value, &'static str> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Integer(number) => serde_json::Number::from_i128(number).into(),
            Self::Float(number) if number.is_finite() => float(number),
            Self::Float(_) => return Err("JSON has no .inf or .nan; put it in quotes"),
            Self::Text(text) => text.into(),
        })
    }

    /// Keys are resolved like values and then printed, so `on:` is the key `true`.
    pub fn into_key(self) -> Result<String, &'static str> {
        match self {
            Self::Null => Err("a key is empty or null; name it, or put it in quotes"),
            Self::Bool(value) => Ok(value.to_string()),
            Self::Integer(number) if i64::try_from(number).is_ok() => Ok(number.to_string()),
            Self::Integer(_) => {
                Err("kubectl takes no number this large as a key; put it in quotes")
            }
            Self::Float(number) => Ok(float_key(number)),
            Self::Text(text) => Ok(text),
        }
    }
}

/// kubectl prints a float on its way to the API server, which reads `1.0` and `1e3` as integers.
pub(crate) fn float(number: f64) -> Value {
    let is_small_and_whole = number.fract() == 0.0 && number.abs() < 1e19;
    if is_small_and_whole && let Ok(whole) = number.to_string().parse::<i64>() {
        return whole.into();
    }
    number.into()
}

fn number(text: &str) -> Option<Scalar> {
    let first = text.chars().next()?;
    let may_be_one = match first {
        '.' => has_underscores_only_between_digits(text),
        _ => first.is_ascii_digit() || first == '+' || first == '-',
    };
    if !may_be_one {
        return None;
    }
    let bare = text.replace('_', "");
    if let Some(number) = integer(&bare) {
        return Some(Scalar::Integer(number));
    }
    // This also leaves `+inf`, `-nan` and `1e999` as text.
    let number = bare.parse::<f64>().ok()?;
    number.is_finite().then_some(Scalar::Float(number))
}

fn has_underscores_only_between_digits(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    text.match_indices('_')
        .all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit))
}

fn integer(text: &str) -> Option<i128> {
    // Only here may the sign come after the base.
    if let Some(Ok(number)) = (text.strip_prefix("0b")).map(|rest| i64::from_str_radix(rest, 2)) {
        return Some(number.into());
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let number = if text.starts_with('-') { -size } else { size };
    let has_sign = unsigned.len() < text.len();
    (!has_sign || i64::try_from(number).is_ok()).then_some(number)
}

/// Go's shortest form of the nearest 32-bit float.
fn float_key(number: f64) -> String {
    #[expect(clippy::cast_possible_truncation, reason = "kubectl rounds it too")]
    let number = number as f32;
    let scientific = format!("{number:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific
            .to_lowercase()
            .replace("inf", ".inf")
            .replace("nan", ".nan");
    };
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}
