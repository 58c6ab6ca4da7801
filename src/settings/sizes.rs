//! The sizes of classes, from `class_sizes` and from the defaults.

use crate::data::road_user::RoadUser;
use crate::{Error, Result};

/// The shortest and the longest side of a class, in metres.
const SIDES: std::ops::RangeInclusive<f64> = 0.001..=1000.0;

/// The length, width and height of classes. The default knows people and road users.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassSizes(Vec<(String, [f64; 3])>);

impl ClassSizes {
    /// The defaults, and entries such as `car=4.4x1.8x1.5` over them. The last entry for a class wins.
    pub fn new(entries: &[String]) -> Result<Self> {
        let parse = |entry: &str| {
            let (class, sides) = entry.rsplit_once('=').filter(|(class, _)| !class.trim().is_empty())?;
            let side = |side: &str| side.trim().parse().ok().filter(|metres| SIDES.contains(metres));
            let sides: Vec<f64> = sides.split(['x', 'X', '×']).map(side).collect::<Option<_>>()?;
            Some((class.trim().to_owned(), sides.try_into().ok()?))
        };
        let refuse = |entry| {
            Error::Usage(format!(
                "class_sizes: `{entry}` is not like `car=4.4x1.8x1.5`\n  \
                 give a length, a width and a height, each from {} to {} metres",
                SIDES.start(),
                SIDES.end()
            ))
        };
        entries.iter().map(|entry| parse(entry).ok_or_else(|| refuse(entry))).collect::<Result<_>>().map(Self)
    }

    /// The size in metres of the class with this name, in any case.
    pub fn get(&self, class: &str) -> Option<[f64; 3]> {
        let given = self.0.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(class));
        given.map(|(_, size)| *size).or_else(|| Some(RoadUser::find(class)?.1))
    }

    /// The classes that the entries name.
    pub(crate) fn named(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_replaces_a_default_and_leaves_the_others() {
        let sizes = ClassSizes::new(&["Car = 3 x 2 x 1".into(), "fork lift=2.5x1.2x2".into()]).unwrap();
        assert_eq!(
            ["car", "fork lift", "Person", "kite"].map(|class| sizes.get(class)),
            [Some([3.0, 2.0, 1.0]), Some([2.5, 1.2, 2.0]), Some([0.5, 0.6, 1.7]), None]
        );
    }

    #[test]
    fn an_entry_that_is_not_three_sides_is_refused_by_name() {
        for entry in ["car", "=1x1x1", "car=4x2", "car=4x2x1x1", "car=4x0x1", "car=nanx1x1", "car=4400x1800x1500"] {
            assert!(ClassSizes::new(&[entry.into()]).unwrap_err().to_string().contains(&format!("`{entry}`")));
        }
    }
}
