//! The fields of one JSON object, in all the ways that tools and people write them.

use serde_json::{Map, Value as Json};

use crate::model::{MAX_SHORT, Name, TableBuf};

/// What is wrong with an object. It never quotes a password or a hash.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

pub type Result<T> = std::result::Result<T, Invalid>;

pub(super) fn must_be<T>(key: &str, what: impl std::fmt::Display) -> Result<T> {
    Err(Invalid(format!("'{key}' must be {what}")))
}

/// Reading a field takes it out, so what is left is what nobody knows. A null is the same as no field.
#[derive(Debug, Default)]
pub struct Fields(pub Map<String, Json>);

impl Fields {
    pub fn take(&mut self, key: &str) -> Option<Json> {
        self.0.remove(key).filter(|value| !value.is_null())
    }

    /// Reads a field that has to be there.
    pub fn need<T>(&mut self, key: &str, read: fn(&mut Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, key)?.ok_or_else(|| Invalid(format!("'{key}' is missing")))
    }

    /// Refuses a field that has not been read.
    pub fn finish(self) -> Result<()> {
        self.0.keys().next().map_or(Ok(()), |key| Err(Invalid(format!("'{key}' is not a known field"))))
    }

    pub fn texts(&mut self, key: &str) -> Result<Option<Vec<String>>> {
        let read = |value| serde_json::from_value(value).or_else(|_| must_be(key, "a list of strings"));
        self.take(key).map(read).transpose()
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        match self.take(key) {
            None => Ok(None),
            Some(Json::String(text)) => Ok(Some(text)),
            Some(_) => must_be(key, "a string"),
        }
    }

    /// Text that fits where AMQP would carry it.
    pub fn name(&mut self, key: &str) -> Result<Option<Name>> {
        self.text(key)?.map(|text| short(key, &text)).transpose()
    }

    pub(super) fn word<T>(
        &mut self,
        key: &str,
        words: &[&str],
        meaning: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(word) = self.name(key)? else { return Ok(None) };
        let unknown = || must_be(key, format_args!("one of {}, not '{word}'", words.join(", ")));
        meaning(&word).map_or_else(unknown, Ok).map(Some)
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.quotable(key, Json::as_bool, "true or false")
    }

    pub fn integer(&mut self, key: &str) -> Result<Option<i64>> {
        self.quotable(key, whole, "a whole number")
    }

    /// Templates put quotes around everything.
    fn quotable<T: std::str::FromStr>(
        &mut self,
        key: &str,
        plain: fn(&Json) -> Option<T>,
        what: &str,
    ) -> Result<Option<T>> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let read = plain(&value).or_else(|| value.as_str()?.parse().ok());
        read.map_or_else(|| must_be(key, what), Ok).map(Some)
    }

    pub fn object(&mut self, key: &str) -> Result<Option<Self>> {
        match self.take(key) {
            None => Ok(None),
            Some(Json::Object(fields)) => Ok(Some(Self(fields))),
            // Erlang and PHP write an empty map this way.
            Some(Json::Array(items)) if items.is_empty() => Ok(Some(Self::default())),
            Some(_) => must_be(key, "an object"),
        }
    }

    pub fn table(&mut self, key: &str) -> Result<Option<TableBuf>> {
        let convert = |fields: Self| {
            TableBuf::from_json(&fields.0).map_err(|cause| Invalid(format!("in '{key}', {}", cause.0)))
        };
        self.object(key)?.map(convert).transpose()
    }

    /// A table in which all numbers are counts or times.
    pub fn settings(&mut self, key: &str) -> Result<Option<TableBuf>> {
        for value in self.0.get_mut(key).and_then(Json::as_object_mut).into_iter().flat_map(Map::values_mut) {
            if let Some(number) = whole(value) {
                *value = number.into();
            }
        }
        self.table(key)
    }

    /// A list, or as before RabbitMQ 3.9, one string with commas.
    pub(super) fn tags(&mut self) -> Result<Option<Vec<Name>>> {
        let Some(value) = self.take("tags") else { return Ok(None) };
        let tags: Option<Vec<_>> = match &value {
            Json::String(text) => Some(text.split(',').collect()),
            other => other.as_array().and_then(|items| items.iter().map(Json::as_str).collect()),
        };
        let Some(tags) = tags else { return must_be("tags", "a list of strings") };
        let tags = tags.into_iter().map(str::trim).filter(|tag| !tag.is_empty());
        tags.map(|tag| short("tags", tag)).collect::<Result<_>>().map(Some)
    }
}

/// Tools that keep every number as a float write `5.0` and `8.64e+07`.
fn whole(value: &Json) -> Option<i64> {
    let is_exact = |float: &f64| float.fract() == 0.0 && float.abs() < 2_f64.powi(53);
    value.as_i64().or_else(|| value.as_f64().filter(is_exact).map(|float| float as i64))
}

fn short(key: &str, text: &str) -> Result<Name> {
    if text.len() <= MAX_SHORT {
        Ok(text.into())
    } else {
        must_be(key, format_args!("at most {MAX_SHORT} bytes long"))
    }
}
