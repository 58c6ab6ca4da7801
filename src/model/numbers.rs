//! The numbers of a manifest, in each of the forms that people write them in.

use std::str::FromStr;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_yaml::Value;

use crate::base::{limits, size};
use crate::{Error, Result};

/// A number, a list, a list of lists read in order, or a string such as `640x384`. A boolean is 0 or 1.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub(crate) struct Numbers(pub Vec<f32>);

impl<'de> Deserialize<'de> for Numbers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        fn gather(value: &Value, numbers: &mut Vec<f32>) -> Option<()> {
            match value {
                Value::Bool(flag) => numbers.push(f32::from(*flag)),
                Value::Number(number) => numbers.push(number.as_f64()? as f32),
                Value::Sequence(items) => items.iter().try_for_each(|item| gather(item, numbers))?,
                Value::String(text) => numbers.extend(size::numbers::<f32>(text)?),
                _ => return None,
            }
            Some(())
        }
        let mut numbers = Vec::new();
        let read = gather(&Value::deserialize(deserializer)?, &mut numbers);
        let finite = read.filter(|()| numbers.iter().all(|number| number.is_finite()));
        finite.map(|()| Self(numbers)).ok_or_else(|| D::Error::custom("expected a number or a list of numbers"))
    }
}

impl Numbers {
    /// One value for each of `count` things; a single value serves them all.
    pub(super) fn each(&self, key: &str, count: usize) -> Result<Vec<f32>> {
        match self.0[..] {
            [all] => Ok(vec![all; count]),
            _ if self.0.len() == count => Ok(self.0.clone()),
            _ => Err(Error::Invalid(format!("`{key}` has {} numbers, and needs 1 or {count}", self.0.len()))),
        }
    }

    /// As width and height.
    pub(super) fn size(&self) -> Result<[u32; 2]> {
        let sides = self.each("size", 2)?;
        if sides.iter().any(|side| *side < 1.0 || side.fract() != 0.0) {
            return Err(Error::Invalid(format!("`size` is {sides:?}, and needs whole numbers above 0")));
        }
        limits::INPUT_SIDE.check(sides[0].max(sides[1]) as u64)?;
        Ok([sides[0] as u32, sides[1] as u32])
    }
}

/// One number in any of the forms of [`Numbers`], such as `"3"` or `[114, 114, 114]`.
pub(super) struct Single<T>(pub T);

impl<'de, T: FromStr> Deserialize<'de> for Single<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Numbers(mut numbers) = Numbers::deserialize(deserializer)?;
        numbers.dedup();
        let [number] = numbers[..] else { return Err(D::Error::custom("expected one number")) };
        let read = number.to_string().parse();
        read.map(Self).map_err(|_| D::Error::custom(format!("{number} is no count or index")))
    }
}
