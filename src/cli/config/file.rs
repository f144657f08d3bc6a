//! The configuration file.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::kinds::Takes;
use super::options::Options;
use crate::cli::error::{Result, error};
use crate::files::read_up_to;

const MAX_MIB: u64 = 1;
const QUOTED_CHARS: usize = 80;

const FORM: &str = "write KEY = VALUE once for each key, with all but numbers, true and false in quotes, as in \
                    max_memory = \"2GiB\"";

pub fn read(path: &Path) -> Result<Options> {
    let text = read_text(path)?;
    let lines_before = |offset: usize| text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    let at = |offset| format!("{}, line {}", path.display(), 1 + lines_before(offset));
    let table = DeTable::parse(&text).map_err(|cause| {
        let offset = cause.span().unwrap_or_default().start;
        let line = text.lines().nth(lines_before(offset)).unwrap_or_default();
        // Quoted with escapes, since the fault may be a character that no editor shows.
        let line = match may_show(line) {
            true => format!("{:?}", String::from_iter(line.chars().take(QUOTED_CHARS))),
            false => "the line".into(),
        };
        error!("{}: cannot parse {line}: {} ({FORM})", at(offset), cause.message())
    })?;

    let mut entries = Vec::from_iter(table.into_inner());
    entries.sort_by_key(|(key, _)| key.span().start);
    let mut options = Options::default();
    for (key, value) in entries {
        set(&mut options, key.get_ref(), value.get_ref())
            .map_err(|cause| error!("{}: {cause}", at(key.span().start)))?;
    }
    // The file means the same from whichever folder the broker is started.
    options.paths().for_each(|relative| *relative = path.with_file_name("").join(&relative));
    Ok(options)
}

/// It may be the one with the password.
fn may_show(line: &str) -> bool {
    !line.to_lowercase().contains("pass")
}

fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let bytes = read_up_to(path, MAX_MIB)
        .map_err(|cause| error!("cannot read {name}: {cause} (name the settings file with --config)"))?;
    String::from_utf8(bytes).map_err(|_| error!("cannot read {name}: it is not UTF-8 (save it as UTF-8)"))
}

fn set(options: &mut Options, key: &str, value: &DeValue<'_>) -> Result<()> {
    if value.is_table() {
        return Err(error!("{key:?} is a section, and the file has none ({FORM})"));
    }
    let wrong_type =
        |what, how| error!("{key} cannot be a TOML {}: it takes {what}, {how}", value.type_str());
    match (Options::takes(key)?, value) {
        (Takes::Text(_) | Takes::Quantity(_), DeValue::String(text)) => options.set(key, text),
        (Takes::Quantity(_), DeValue::Integer(number)) if number.as_str() == "0" => options.set(key, "0"),
        (Takes::Number(_), DeValue::Integer(number)) => {
            let decimal = i128::from_str_radix(number.as_str(), number.radix());
            options.set(key, &decimal.map_or(number.to_string(), |number| number.to_string()))
        }
        (Takes::Switch, DeValue::Boolean(is_on)) => options.set(key, &is_on.to_string()),
        (Takes::Switch, _) => Err(wrong_type("true or false".into(), "without quotes")),
        (Takes::Text(what) | Takes::Quantity(what), _) => Err(wrong_type(what, "in quotes")),
        (Takes::Number(what), _) => Err(wrong_type(what, "without quotes")),
    }
}
