//! The regular expressions of permissions and policies. As in RabbitMQ they match bytes, anywhere in a name,
//! and may look around.

use fancy_regex::{BytesMode, Regex, RegexBuilder};

const MAX_LENGTH: usize = 32 << 10;
const MAX_COMPILED: usize = 4 << 20;

/// A match that takes more steps than this fails.
const MAX_BACKTRACKING: usize = 100_000;

pub enum Pattern {
    Nothing,
    /// The usual one, which needs no automaton.
    Everything,
    /// Nor does this, of which each client may have its own.
    Prefix(Box<str>),
    Regex(Box<Regex>),
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        if matches!(text, "" | ".*" | "^.*") {
            return Ok(Self::Everything);
        }
        if text.len() > MAX_LENGTH {
            return Err(format!("a pattern is longer than {MAX_LENGTH} bytes"));
        }
        if let Some(prefix) = prefix(text) {
            return Ok(Self::Prefix(prefix.into()));
        }
        let regex = RegexBuilder::new(&unquote(text))
            .bytes_mode(BytesMode::Ascii)
            .backtrack_limit(MAX_BACKTRACKING)
            .delegate_size_limit(MAX_COMPILED)
            .build();
        let invalid = |error| format!("'{text}' is not a regular expression: {error}");
        regex.map(|regex| Self::Regex(regex.into())).map_err(invalid)
    }

    /// For one that was checked when it was stored.
    pub fn stored(text: &str) -> Self {
        Self::parse(text).unwrap_or(Self::Nothing)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        match self {
            Self::Nothing => false,
            Self::Everything => true,
            Self::Prefix(prefix) => name.starts_with(prefix.as_bytes()),
            Self::Regex(regex) => regex.is_match(name).unwrap_or(false),
        }
    }
}

/// What a name must start with, if the pattern says no more than that.
fn prefix(text: &str) -> Option<String> {
    let mut rest = text.strip_prefix('^')?.chars();
    let mut prefix = String::new();
    while !matches!(rest.as_str(), "" | ".*") {
        prefix.push(match rest.next()? {
            '\\' => rest.next().filter(|escaped| *escaped == '.')?,
            plain if plain.is_ascii_alphanumeric() || "-_:/@".contains(plain) => plain,
            _ => return None,
        });
    }
    Some(prefix)
}

/// Spells out PCRE's `\Q...\E`, which is how Java's `Pattern.quote` writes a name.
fn unquote(mut text: &str) -> String {
    let mut out = String::new();
    while let Some((plain, escaped)) = text.split_once('\\') {
        out.push_str(plain);
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, rest) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            out.push_str(&fancy_regex::escape(literal));
            text = rest;
        } else {
            let (first, rest) = escaped.split_at(escaped.ceil_char_boundary(1));
            out.extend(["\\", first]);
            text = rest;
        }
    }
    out + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_look_around_take_any_bytes_and_give_up_in_time() {
        let matches = |pattern, name: &[u8]| Pattern::parse(pattern).unwrap().matches(name);
        assert!(matches(r"^(?!amq\.).*", b"jobs") && !matches(r"^(?!amq\.).*", b"amq.gen-1"));
        assert!(matches("ob", b"jobs") && matches("^a.b$", b"a\xffb"));
        assert!(matches(r"^\Qa.b\E\.\Q*", b"a.b.*") && !matches(r"^\Qa.b\E", b"axb"));
        assert!(matches(r"^\\Q.", br"\Qx") && Pattern::parse("a\\").is_err());
        assert!(matches("^größe", "größe".as_bytes()) && !matches("^größe", b"grosse"));
        assert!(!matches(r"^((?=a)a+)+\1$", &[[b'a'; 200].as_slice(), b"!"].concat()));
    }

    #[test]
    fn only_a_plain_start_is_taken_for_a_prefix() {
        assert_eq!(
            [r"^a\.b-1\.", "^a/b.*", "^"].map(prefix),
            ["a.b-1.", "a/b", ""].map(|text| Some(text.into()))
        );
        assert!(
            ["a", "^a.b", "^ab*", r"^a\.*", "^a|b", "^a$", r"^a\d", "^a.*b"]
                .iter()
                .all(|text| prefix(text).is_none())
        );
    }
}
