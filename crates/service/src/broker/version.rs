//! A nats-server's version.

/// Compares as numbers, so that 2.9 comes before 2.10.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Reads `2.11.0`, and passes over a suffix such as `-RC.1`. `2.10.x` is the last of its
    /// series.
    pub fn read(text: &str) -> Self {
        let mut parts = text.trim().split(['.', '-', '+', ' ']);
        let mut number = || match parts.next() {
            Some("x") => u32::MAX,
            part => part.and_then(|part| part.parse().ok()).unwrap_or(0),
        };
        Self(number(), number(), number())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        assert_eq!(Version::read("2.11.3-RC.1"), Version(2, 11, 3));
        assert!(Version::read("2.9.10") < Version::read("2.9.x or 2.10.x"));
        assert!(Version::read("2.9.x") < Version::read("2.10.0"));
    }
}
