//! Values that are numbers of bytes.

use std::fmt::{self, Display};

use super::table::Value;

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

const EXAMPLES: &str = "such as 4096, 64k or 1MB";

/// A number of bytes within bounds, where `inf` is the upper one. Units are powers of 1024 however they
/// are spelled, which is why `bytesize` does not parse them.
#[derive(Clone, Copy, Debug)]
pub struct Size<const MIN: usize, const MAX: usize>(pub usize);

/// Any number of bytes.
pub type AnySize = Size<0, { usize::MAX }>;

fn parse_bytes(text: &str) -> Option<usize> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_uppercase();
    let power = UNITS.iter().position(|&known| known == unit.strip_suffix('B').unwrap_or(&unit))?;
    number.trim_end().parse::<usize>().ok()?.checked_mul(1 << (10 * power))
}

impl<const MIN: usize, const MAX: usize> Value for Size<MIN, MAX> {
    const AUTO_IS_DEFAULT: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        let bytes = if text.eq_ignore_ascii_case("inf") { Some(MAX) } else { parse_bytes(text) };
        bytes.filter(|bytes| (MIN..=MAX).contains(bytes)).map(Self).ok_or_else(Self::syntax)
    }

    fn syntax() -> String {
        format!("a size from {} to {}, {EXAMPLES}", Self(MIN), Self(MAX))
    }
}

impl<const MIN: usize, const MAX: usize> Display for Size<MIN, MAX> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => out.write_str("0"),
            usize::MAX => out.write_str("inf"),
            bytes => {
                let power = (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
                write!(out, "{}{}", bytes >> (10 * power), UNITS[power])
            }
        }
    }
}

/// The size from which a protocol takes over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    /// Wherever it costs least.
    Auto,
    /// `inf` is `usize::MAX`.
    At(usize),
}

impl Value for Threshold {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        AnySize::parse(text).map(|size| Self::At(size.0)).map_err(|_| Self::syntax())
    }

    fn syntax() -> String {
        format!("auto, inf or a size {EXAMPLES}")
    }
}

impl Display for Threshold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Auto => out.write_str("auto"),
            Self::At(bytes) => (Size(bytes) as AnySize).fmt(out),
        }
    }
}

/// The size of a socket's buffer.
#[derive(Clone, Copy, Debug)]
pub struct BufferSize(Threshold);

impl BufferSize {
    /// `None` leaves it to the kernel. Any other size fits the `int` that `setsockopt` takes.
    pub fn bytes(&self) -> Option<usize> {
        match self.0 {
            Threshold::Auto => None,
            Threshold::At(bytes) => Some(bytes.min(i32::MAX as usize)),
        }
    }
}

impl Value for BufferSize {
    fn parse(text: &str) -> Result<Self, String> {
        Threshold::parse(text).map(Self)
    }

    fn syntax() -> String {
        Threshold::syntax()
    }
}

impl Display for BufferSize {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
