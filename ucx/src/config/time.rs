//! Values that are lengths of time.

use std::fmt::{self, Display};
use std::time::Duration;

use super::table::Value;

/// Each unit in nanoseconds, longest first.
const UNITS: [(&str, u64); 5] =
    [("m", 60_000_000_000), ("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1_000), ("ns", 1)];

/// Anything longer is for ever, so that a deadline can be added to an `Instant` without overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A length of time, or `None` for `inf`. UCX's numbers may have a fraction and an exponent and need no
/// unit, which is why `humantime` does not parse them.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub Option<Duration>);

fn parse_duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit = if unit.is_empty() { "s" } else { unit };
    let (_, scale) = UNITS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let number = number.trim_end().parse::<f64>().ok().filter(|&number| number >= 0.0)?;
    Some(Duration::from_nanos((number * scale as f64).round() as u64))
}

impl Value for Time {
    const AUTO_IS_DEFAULT: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("inf") {
            return Ok(Self(None));
        }
        let time = parse_duration(text).ok_or_else(Self::syntax)?;
        Ok(Self((time <= LONGEST).then_some(time)))
    }

    fn syntax() -> String {
        "inf, or a time in m, s, ms, us or ns, such as 5s or 0.5ms".into()
    }
}

impl Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(time) = self.0 else { return out.write_str("inf") };
        let nanos = time.as_nanos() as u64;
        let (unit, scale) =
            UNITS.into_iter().find(|&(_, scale)| nanos.is_multiple_of(scale)).expect("1 divides it");
        write!(out, "{}{unit}", nanos / scale)
    }
}

/// The most that Linux takes for `TCP_KEEPIDLE` and `TCP_KEEPINTVL`.
const MAX_KEEP_ALIVE_SECONDS: u64 = 32767;

/// A time as TCP's keep-alive takes it: rounded up to whole seconds, and at least one. `None` is `inf`.
#[derive(Clone, Copy, Debug)]
pub struct KeepAliveTime(pub Option<Duration>);

impl Value for KeepAliveTime {
    const AUTO_IS_DEFAULT: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        let Some(time) = Time::parse(text).map_err(|_| Self::syntax())?.0 else { return Ok(Self(None)) };
        match time.as_secs_f64().ceil() as u64 {
            seconds @ ..=MAX_KEEP_ALIVE_SECONDS => Ok(Self(Some(Duration::from_secs(seconds.max(1))))),
            _ => Err(Self::syntax()),
        }
    }

    fn syntax() -> String {
        format!("inf, or a time of up to {MAX_KEEP_ALIVE_SECONDS}s in m, s, ms, us or ns, such as 10s")
    }
}

impl Display for KeepAliveTime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Time(self.0).fmt(out)
    }
}
