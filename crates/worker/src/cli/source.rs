//! A path to read from, where `-` is standard input.

use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;

#[derive(Clone)]
pub enum InputPath {
    StandardInput,
    Path(PathBuf),
}

impl From<std::ffi::OsString> for InputPath {
    fn from(argument: std::ffi::OsString) -> Self {
        if argument == "-" {
            return Self::StandardInput;
        }
        Self::Path(argument.into())
    }
}

impl InputPath {
    pub fn open(&self) -> io::Result<File> {
        match self {
            Self::StandardInput => Ok(io::stdin().as_fd().try_clone_to_owned()?.into()),
            Self::Path(path) => File::open(path),
        }
    }

    /// Opens input that nobody would type, such as a backup. A terminal is refused, as reading it
    /// would seem to hang.
    pub fn open_unless_terminal(&self) -> io::Result<File> {
        let file = self.open()?;
        if file.is_terminal() {
            return Err(io::Error::other(
                "it is a terminal; name a file, or pipe one in",
            ));
        }
        Ok(file)
    }
}

impl fmt::Display for InputPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StandardInput => f.write_str("stdin"),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}
