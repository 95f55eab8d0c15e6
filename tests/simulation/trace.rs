//! Every step of a run: each message that arrives, and each fault.

#[derive(Default)]
pub enum Trace {
    /// Writing the lines takes longer than the run, so it is done only on request.
    #[default]
    Off,
    Keep(Vec<String>),
    Print,
}

impl Trace {
    pub fn note(&mut self, line: impl FnOnce() -> String) {
        match self {
            Self::Off => {}
            Self::Keep(lines) => lines.push(line()),
            Self::Print => println!("{}", line()),
        }
    }
}
