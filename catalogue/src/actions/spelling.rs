//! Finding what a misspelt name may have meant.

const MAX_SLIPS: usize = 2;

/// The one of `known` that is closest to `name`, if a slip or two would explain the difference.
pub fn nearest<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let name = name.to_lowercase();
    // Any two short names are close.
    let max_slips = MAX_SLIPS.min(name.len() / 4);
    let candidates = known
        .into_iter()
        .filter(|other| other.len().abs_diff(name.len()) <= max_slips);
    let distances =
        candidates.map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other));
    distances
        .filter(|(slips, _)| *slips <= max_slips)
        .min()
        .map(|(_, other)| other)
}
