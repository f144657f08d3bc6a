//! Where the data folder and the settings come from, for every command that opens the folder.

mod file;
mod kinds;
mod limits;
mod options;
mod resolve;

use std::path::PathBuf;

use clap::Args;

pub use self::kinds::LogFormat;
pub use self::options::Options;
use super::error::Result;

#[derive(Args)]
pub struct Paths {
    /// A TOML file of settings, data_dir among them
    #[arg(long, value_name = "FILE", env = "HUTCHMQ_CONFIG")]
    config: Option<PathBuf>,
    /// Where definitions and messages are kept [default: hutchmq-data]
    #[arg(long, value_name = "DIR", env = "HUTCHMQ_DATA_DIR")]
    data_dir: Option<PathBuf>,
}

impl Paths {
    /// The data folder, and the rest of what the file says.
    pub fn resolve(self) -> Result<(PathBuf, Options)> {
        let mut file = self.config.as_deref().map(file::read).transpose()?.unwrap_or_default();
        Ok((self.data_dir.or(file.data_dir.take()).unwrap_or("hutchmq-data".into()), file))
    }
}
