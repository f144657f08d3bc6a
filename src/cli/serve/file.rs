//! The configuration file.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::options::Options;
use crate::cli::error::{Result, error};

const FORM: &str = "write KEY = VALUE once for each key, with all but plain numbers in quotes, as in \
                    max_memory = \"2GiB\"";

pub fn read(path: &Path) -> Result<Options> {
    let text = fs::read_to_string(path).map_err(|cause| match cause.kind() {
        ErrorKind::InvalidData => {
            error!("cannot read {}: it is not UTF-8 (save it as UTF-8)", path.display())
        }
        _ => error!("cannot read {}: {cause} (name the settings file with --config)", path.display()),
    })?;
    let at = |offset: usize| {
        let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        format!("{}, line {line}", path.display())
    };
    let table = DeTable::parse(&text).map_err(|cause| {
        error!("{}: {} ({FORM})", at(cause.span().unwrap_or_default().start), cause.message())
    })?;

    let mut entries = Vec::from_iter(table.into_inner());
    entries.sort_by_key(|(key, _)| key.span().start);
    let mut options = Options::default();
    for (key, value) in entries {
        set(&mut options, key.get_ref(), value.get_ref())
            .map_err(|cause| error!("{}: {cause}", at(key.span().start)))?;
    }
    // The file means the same from whichever folder the broker is started.
    options.data_dir = options.data_dir.map(|folder| path.with_file_name("").join(folder));
    Ok(options)
}

fn set(options: &mut Options, key: &str, value: &DeValue<'_>) -> Result<()> {
    match value {
        DeValue::String(text) => options.set(key, text),
        DeValue::Integer(number) => {
            let decimal = i128::from_str_radix(number.as_str(), number.radix());
            options.set(key, &decimal.map_or(number.to_string(), |number| number.to_string()))
        }
        DeValue::Float(number) => options.set(key, number.as_str()),
        DeValue::Table(_) => Err(error!("{key:?} is a section, and the file has none ({FORM})")),
        other => Err(error!("{key:?} is given a TOML {}, which no key takes ({FORM})", other.type_str())),
    }
}
