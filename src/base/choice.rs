//! Enums that users spell by name, and the nearest valid name to a misspelt one.

use strum::VariantArray;

/// An enum whose names `strum` derives, with `IntoStaticStr` and `VariantArray`.
pub(crate) trait Choice: Copy + VariantArray + Into<&'static str> {
    const ALL: &[Self] = Self::VARIANTS;

    fn name(self) -> &'static str {
        self.into()
    }

    fn names() -> Vec<&'static str> {
        Self::ALL.iter().map(|choice| choice.name()).collect()
    }

    /// The variant of that name in any letter case. An enum that has aliases overrides this.
    fn find(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|choice| choice.name().eq_ignore_ascii_case(name))
    }

    /// The variant that a user means, or a sentence that lists the valid names.
    fn from_name(name: &str) -> Result<Self, String> {
        Self::find(name.trim())
            .ok_or_else(|| format!("`{name}` is not one of {}{}", Self::names().join(", "), hint(name, Self::names())))
    }
}

/// Implements [`Choice`] and `FromStr` for public enums. Unlike `strum`'s, this `FromStr` ignores outer spaces.
macro_rules! public_choices {
    ($($name:ty),*) => {$(
        impl $crate::base::choice::Choice for $name {}

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(name: &str) -> Result<Self, $crate::Error> {
                $crate::base::choice::Choice::from_name(name).map_err($crate::Error::Usage)
            }
        }
    )*};
}
pub(crate) use public_choices;

/// `; did you mean ...?` with the name that is nearest to `wrong`, or nothing if none is near.
pub(crate) fn hint<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    /// Two names of a Jaro-Winkler similarity above this differ by a few letters, or by their ends.
    const NEAR: f64 = 0.85;

    let wrong = wrong.to_lowercase();
    let likeness = |name: &'a str| {
        let own = name.to_lowercase();
        // Neither measure sees how near one slip of the finger leaves a short name.
        let (is_a_slip, similarity) = (strsim::osa_distance(&wrong, &own) <= 1, strsim::jaro_winkler(&wrong, &own));
        let is_a_part = wrong.len() > 3 && own.split(['_', '.']).any(|part| part == wrong);
        let likeness = similarity + strsim::sorensen_dice(&wrong, &own) + f64::from(is_a_slip);
        (is_a_slip || is_a_part || similarity > NEAR).then_some((name, likeness))
    };
    let nearest = names.into_iter().filter_map(likeness).max_by(|a, b| a.1.total_cmp(&b.1));
    nearest.map(|(name, _)| format!("; did you mean `{name}`?")).unwrap_or_default()
}
