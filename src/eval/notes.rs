//! The wording of notes on what was left out.

/// Says `what` the names are and how many, and lists the first few.
pub(super) fn listing(what: &str, names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 8;
    let first: Vec<&str> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    let more = if names.len() > SHOWN { ", ..." } else { "" };
    format!("{what} ({}): {}{more}", names.len(), first.join(", "))
}

/// Each of `notes` once, in their order.
pub(super) fn distinct<'a>(notes: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    notes.filter(|note| seen.insert(*note)).cloned().collect()
}
