//! A point in the past, as people write it.

use jiff::civil::DateTime;
use jiff::{Span, Timestamp, ZonedDateTime};
use sysknife_base::{Refusal, Result, text};

/// Days and dates are in the time zone of `now`.
pub fn parse(text: &str, now: &ZonedDateTime) -> Result<Timestamp> {
    let local = match &*text.trim().to_lowercase() {
        "today" => now.start_of_day(),
        "yesterday" => now.yesterday().and_then(|day| day.start_of_day()),
        other => (other
            .parse::<Timestamp>()
            .map(|time| time.to_zoned_datetime(now.time_zone().clone())))
        .or_else(|_| {
            other
                .parse::<DateTime>()?
                .to_zoned_datetime(now.time_zone().clone())
        })
        .or_else(|_| now.checked_sub(other.parse::<Span>()?.abs())),
    };
    local.map(|time| time.timestamp()).map_err(|_| {
        Refusal::invalid(
            format!("{} is not a time", text::word(&text::clipped(text, 60))),
            "write `yesterday`, `today`, `2 hours ago`, `2026-03-01` or `2026-03-01T14:00:00Z`",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_dates_and_spans_are_understood_in_local_time() {
        let now = "2026-03-10T12:00:00+02:00[+02:00]".parse().unwrap();
        for (given, meant) in [
            ("Yesterday ", "2026-03-08T22:00:00Z"),
            ("today", "2026-03-09T22:00:00Z"),
            ("2 hours ago", "2026-03-10T08:00:00Z"),
            ("3d", "2026-03-07T10:00:00Z"),
            ("2026-03-01", "2026-02-28T22:00:00Z"),
            ("2026-03-01 14:00", "2026-03-01T12:00:00Z"),
            ("2026-03-01T14:00:00Z", "2026-03-01T14:00:00Z"),
        ] {
            assert_eq!(parse(given, &now).unwrap().to_string(), meant, "{given}");
        }
        assert!(parse("03/01/2026", &now).is_err());
    }
}
