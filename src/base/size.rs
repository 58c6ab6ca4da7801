//! Sizes and other short lists of numbers, as people type them.

use std::str::FromStr;

/// The numbers in a text such as `640x384`, `640, 384` or `[640 384]`, if it holds nothing else.
pub(crate) fn numbers<T: FromStr>(text: &str) -> Option<Vec<T>> {
    let items = text.trim_matches(['[', ']']).split(|c: char| ",xX".contains(c) || c.is_whitespace());
    items.filter(|item| !item.is_empty()).map(|item| item.parse().ok()).collect()
}

/// `N` whole numbers in any form of [`numbers`]. For a width and a height, one number stands for a square.
pub(crate) fn parse<const N: usize>(text: &str) -> Option<[u32; N]> {
    match &numbers(text)?[..] {
        &[side] if N == 2 => Some([side; N]),
        all => all.try_into().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_read_in_each_usual_form_and_nothing_else_is() {
        for text in ["640x384", "640X384", "640 x 384", "640,384", "[640, 384]", "640 384"] {
            assert_eq!(parse(text), Some([640, 384]), "{text}");
        }
        assert_eq!(parse("416"), Some([416, 416]));
        for text in ["", "x", "1x2x3", "-640x384", "640.5x384", "640*384", "99999999999"] {
            assert_eq!(parse::<2>(text), None, "{text}");
        }
    }
}
