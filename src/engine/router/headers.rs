//! Matching a message's headers against a binding's arguments.

use crate::model::{Refusal, Table, TableBuf, Value};

const X_MATCH: &str = "x-match";

/// What a binding's `x-match` says.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// One matching argument is enough.
    any: bool,
    /// Arguments that start with `x-` count too.
    with_x: bool,
}

impl Rule {
    pub fn parse(arguments: &TableBuf) -> Result<Self, Refusal> {
        let (any, with_x) = match arguments.get(X_MATCH) {
            None | Some(Value::Text(b"all")) => (false, false),
            Some(Value::Text(b"any")) => (true, false),
            Some(Value::Text(b"all-with-x")) => (false, true),
            Some(Value::Text(b"any-with-x")) => (true, true),
            Some(value @ Value::Text(_)) => {
                return Err(Refusal::Unroutable(format!(
                    "Invalid x-match field value <<\"{value}\">>; expected all, any, all-with-x, or any-with-x"
                )));
            }
            Some(value) => {
                return Err(Refusal::Unroutable(format!(
                    "Invalid x-match field type {} (value {value}); expected longstr",
                    value.type_name()
                )));
            }
        };
        Ok(Self { any, with_x })
    }

    pub fn matches(self, arguments: Table<'_>, headers: Table<'_>) -> bool {
        let counts =
            |key: &[u8]| if self.with_x { key != X_MATCH.as_bytes() } else { !key.starts_with(b"x-") };
        let mut verdicts = arguments.iter().filter(|(key, _)| counts(key)).map(|(key, wanted)| {
            // An argument without a value asks only that the header is there.
            headers.get(key).is_some_and(|value| wanted == Value::Void || wanted.is_equivalent(value))
        });
        if self.any { verdicts.any(|matched| matched) } else { verdicts.all(|matched| matched) }
    }
}
