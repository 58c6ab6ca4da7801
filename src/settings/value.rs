//! Loosely typed values from flags, parameter files and ROS, and their conversion to each setting's type.

use std::fmt;
use std::path::PathBuf;

use crate::base::choice::Choice;
use crate::base::{files, size};
use crate::data::crop::Rotation;

/// A setting's value before its type is checked.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// `true` or `false`.
    Bool(bool),
    /// A whole number, which also serves where a float is expected.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// A string.
    Text(String),
    /// A list.
    List(Vec<Value>),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(value) => f.write_str(value),
            Self::List(items) => {
                write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// The type that a setting shows to ROS and to the command line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Bool,
    Int,
    Float,
    Text,
    IntList,
    TextList,
}

/// A type that a setting can have. ROS has no "none", so an unset option reads as 0 or as empty.
pub(crate) trait Typed: Sized {
    const KIND: Kind;

    fn from_value(value: &Value) -> Result<Self, String>;

    fn to_value(&self) -> Value;
}

fn expected<T>(what: &str, found: &Value) -> Result<T, String> {
    let kind = match found {
        Value::Bool(_) => "the boolean",
        Value::Int(_) | Value::Float(_) => "the number",
        Value::Text(_) => "the string",
        Value::List(_) => "the list",
    };
    Err(format!("expected {what}, found {kind} `{found}`"))
}

macro_rules! typed {
    ($type:ty, $kind:ident, $what:literal, { $($pattern:pat $(if $guard:expr)? => $result:expr),* }, |$own:ident| $value:expr) => {
        impl Typed for $type {
            const KIND: Kind = Kind::$kind;

            fn from_value(value: &Value) -> Result<Self, String> {
                match value {
                    $($pattern $(if $guard)? => $result,)*
                    other => expected($what, other),
                }
            }

            fn to_value(&self) -> Value {
                let $own = self;
                $value
            }
        }
    };
}

typed!(bool, Bool, "true or false", { Value::Bool(flag) => Ok(*flag) }, |flag| Value::Bool(*flag));
typed!(usize, Int, "a whole number that is not negative", {
    &Value::Int(number) if number >= 0 => Ok(number as usize)
}, |number| Value::Int(*number as i64));
typed!(u32, Int, "a whole number that is not negative, and is under 2^32", {
    &Value::Int(number @ 0..=0xffff_ffff) => Ok(number as u32)
}, |number| Value::Int((*number).into()));
typed!(f64, Float, "a number", {
    Value::Float(number) => Ok(*number),
    Value::Int(number) => Ok(*number as f64)
}, |number| Value::Float(*number));
typed!(String, Text, "a string", { Value::Text(text) => Ok(text.clone()) }, |text| Value::Text(text.clone()));
typed!(PathBuf, Text, "a path", {
    Value::Text(text) => Ok(files::expand_home(text))
}, |path| Value::Text(path.to_string_lossy().into_owned()));

impl Typed for Rotation {
    const KIND: Kind = Kind::Int;

    fn from_value(value: &Value) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|rotation| rotation.to_value() == *value);
        found.map_or_else(|| expected("0, 90, 180 or 270", value), Ok)
    }

    fn to_value(&self) -> Value {
        Value::Int(self.degrees().into())
    }
}

impl<T: Choice> Typed for T {
    const KIND: Kind = Kind::Text;

    fn from_value(value: &Value) -> Result<Self, String> {
        T::from_name(&String::from_value(value)?)
    }

    fn to_value(&self) -> Value {
        Value::Text(self.name().into())
    }
}

impl<T: Typed + Default + PartialEq> Typed for Option<T> {
    const KIND: Kind = T::KIND;

    fn from_value(value: &Value) -> Result<Self, String> {
        T::from_value(value).map(|inner| Some(inner).filter(|inner| *inner != T::default()))
    }

    fn to_value(&self) -> Value {
        self.as_ref().map_or_else(|| T::default().to_value(), T::to_value)
    }
}

/// A list, one string with commas, or one index. Empty items are dropped, since ROS cannot write an empty list.
impl<T: Typed> Typed for Vec<T> {
    const KIND: Kind = Kind::TextList;

    fn from_value(value: &Value) -> Result<Self, String> {
        let items: Vec<String> = match value {
            Value::List(items) => items.iter().map(Value::to_string).collect(),
            Value::Text(text) => text.split(',').map(String::from).collect(),
            Value::Int(index) => vec![index.to_string()],
            other => return expected("a list of strings", other),
        };
        let items = items.iter().map(|item| item.trim()).filter(|item| !item.is_empty());
        items.map(|item| T::from_value(&Value::Text(item.into()))).collect()
    }

    fn to_value(&self) -> Value {
        Value::List(self.iter().map(T::to_value).collect())
    }
}

/// Whole numbers, as `[640, 384]` or `640x384`. One number serves for both of a pair.
impl<const N: usize> Typed for [u32; N] {
    const KIND: Kind = Kind::IntList;

    fn from_value(value: &Value) -> Result<Self, String> {
        let text = value.to_string();
        // An empty text or list leaves the setting unset.
        let unset = || size::numbers::<u32>(&text).filter(Vec::is_empty).map(|_| [0; N]);
        let what = if N == 2 { "a width and a height, or columns and rows," } else { "x, y, a width and a height" };
        size::parse(&text).or_else(unset).map_or_else(|| expected(&format!("{what} as whole numbers"), value), Ok)
    }

    fn to_value(&self) -> Value {
        Value::List(self.iter().map(|&number| Value::Int(number.into())).collect())
    }
}
