//! Declares a message once, and derives from that the definition that a bag stores and the type hash (REP 2011).

use std::collections::BTreeMap;

use crate::base::files;

/// A ROS message, as [`messages!`] declares it.
pub(crate) trait Message: Described + serde::Serialize {
    /// The name that ROS gives the type, such as `sensor_msgs/msg/Image`.
    const TYPE: &'static str;
}

/// A Rust type that stands for a ROS type.
pub(crate) trait Described {
    const ROS_TYPE: RosType;
}

/// A primitive or a message, or a list of either.
#[derive(Clone, Copy)]
pub(crate) struct RosType {
    /// The name of one element in a `.msg` file, such as `float64` or `std_msgs/Header`.
    pub name: &'static str,
    /// The number that `type_description_interfaces/FieldType` gives to one element.
    id: u8,
    count: Count,
    /// Empty for a primitive.
    fields: &'static [Field],
}

#[derive(Clone, Copy)]
enum Count {
    One,
    Fixed(usize),
    Any,
}

pub(crate) struct Field {
    /// As Rust spells it, which is `r#type` for `type`.
    pub name: &'static str,
    pub ros_type: RosType,
    /// A space and the default value, or empty.
    pub default: &'static str,
}

impl Field {
    fn ros_name(&self) -> &'static str {
        self.name.trim_start_matches("r#")
    }
}

impl RosType {
    pub const fn message(name: &'static str, fields: &'static [Field]) -> Self {
        Self { name, id: 1, count: Count::One, fields }
    }

    /// The same fields under another name.
    pub const fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// The messages that it holds at any depth, in name order.
    fn nested(self) -> BTreeMap<&'static str, RosType> {
        let messages = self.fields.iter().map(|field| field.ros_type).filter(|inner| !inner.fields.is_empty());
        messages.flat_map(|inner| inner.nested().into_iter().chain([(inner.name, inner)])).collect()
    }

    /// The `ros2msg` schema of a message: its own `.msg` text, then that of each message in it.
    pub fn definition(self) -> String {
        let line = |field @ Field { ros_type, default, .. }: &Field| match ros_type.count {
            Count::One => format!("{} {}{default}\n", ros_type.name, field.ros_name()),
            Count::Fixed(count) => format!("{}[{count}] {}{default}\n", ros_type.name, field.ros_name()),
            Count::Any => format!("{}[] {}{default}\n", ros_type.name, field.ros_name()),
        };
        let text = |message: RosType| message.fields.iter().map(line).collect::<String>();
        let section = |(name, nested)| format!("{}\nMSG: {name}\n{}", "=".repeat(80), text(nested));
        text(self) + &self.nested().into_iter().map(section).collect::<String>()
    }

    /// The `RIHS01_` hash by which ROS 2 Iron and later know the type.
    pub fn hash(self) -> String {
        let referenced: Vec<String> = self.nested().into_values().map(describe_type).collect();
        // The hash covers this very text, spaces included.
        let json = format!(
            r#"{{"type_description": {}, "referenced_type_descriptions": [{}]}}"#,
            describe_type(self),
            referenced.join(", ")
        );
        format!("RIHS01_{}", files::sha256(json.as_bytes()))
    }
}

macro_rules! primitives {
    ($($type:ty = $name:literal $id:literal),*) => {$(
        impl Described for $type {
            const ROS_TYPE: RosType = RosType { name: $name, id: $id, count: Count::One, fields: &[] };
        }
    )*};
}

primitives! {
    i8 = "int8" 2, u8 = "uint8" 3, i16 = "int16" 4, u16 = "uint16" 5, i32 = "int32" 6, u32 = "uint32" 7,
    i64 = "int64" 8, u64 = "uint64" 9, f32 = "float32" 10, f64 = "float64" 11, bool = "bool" 15, String = "string" 17
}

impl<T: Described> Described for Vec<T> {
    const ROS_TYPE: RosType = RosType { count: Count::Any, ..T::ROS_TYPE };
}

impl Described for &[u8] {
    const ROS_TYPE: RosType = Vec::<u8>::ROS_TYPE;
}

/// An array of arrays is one flat array in ROS.
impl<T: Described, const N: usize> Described for [T; N] {
    const ROS_TYPE: RosType = match T::ROS_TYPE.count {
        Count::Fixed(inner) => RosType { count: Count::Fixed(N * inner), ..T::ROS_TYPE },
        _ => RosType { count: Count::Fixed(N), ..T::ROS_TYPE },
    };
}

/// Declares a struct for each `package/Name { field: Type, ... }`, and lists them in `ALL`. Fields are in wire order.
///
/// `field: Type = 1` gives a default value. `field: Type as "package/Other"` is for a field whose ROS type has
/// another name and the same layout.
macro_rules! messages {
    ($($(#[$attribute:meta])* $package:ident/$name:ident$(<$life:lifetime>)? { $($fields:tt)* })*) => {
        $(message! { $(#[$attribute])* $package/$name$(<$life>)? { $($fields)* } })*

        pub(super) const ALL: &[(&str, RosType)] = &[$(($name::TYPE, $name::ROS_TYPE)),*];
    };
}

macro_rules! message {
    // A message that borrows its data holds a large buffer, so only the others get `Debug`.
    ($(#[$attribute:meta])* $package:ident/$name:ident { $($fields:tt)* }) => {
        message! { $(#[$attribute])* #[derive(Debug)] $package/$name<> { $($fields)* } }
    };
    ($(#[$attribute:meta])* $package:ident/$name:ident<$($life:lifetime)?> {
        $($(#[$field_attribute:meta])* $field:ident: $type:ty $(as $other:literal)? $(= $default:literal)?),* $(,)?
    }) => {
        $(#[$attribute])*
        #[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        pub(crate) struct $name<$($life)?> { $($(#[$field_attribute])* pub(crate) $field: $type),* }

        impl<$($life)?> Default for $name<$($life)?> {
            fn default() -> Self {
                Self { $($field: None$(.or(Some($default.into())))?.unwrap_or_default()),* }
            }
        }

        impl<$($life)?> Described for $name<$($life)?> {
            const ROS_TYPE: RosType = RosType::message(concat!(stringify!($package), "/", stringify!($name)), &[$(
                Field {
                    name: stringify!($field),
                    ros_type: <$type>::ROS_TYPE$(.named($other))?,
                    default: concat!($(" ", $default)?),
                }
            ),*]);
        }

        impl<$($life)?> Message for $name<$($life)?> {
            const TYPE: &'static str = concat!(stringify!($package), "/msg/", stringify!($name));
        }
    };
}
pub(super) use {message, messages};

fn describe_type(RosType { name, fields, .. }: RosType) -> String {
    let fields: Vec<String> = fields.iter().map(describe_field).collect();
    format!(r#"{{"type_name": "{}", "fields": [{}]}}"#, name.replace('/', "/msg/"), fields.join(", "))
}

fn describe_field(field: &Field) -> String {
    let (name, ros_type) = (field.ros_name(), field.ros_type);
    // `FieldType` numbers the arrays of each type 48 higher, and the sequences 144 higher.
    let (id, capacity) = match ros_type.count {
        Count::One => (ros_type.id, 0),
        Count::Fixed(count) => (ros_type.id + 48, count),
        Count::Any => (ros_type.id + 144, 0),
    };
    let nested = if ros_type.fields.is_empty() { String::new() } else { ros_type.name.replace('/', "/msg/") };
    format!(
        r#"{{"name": "{name}", "type": {{"type_id": {id}, "capacity": {capacity}, "string_capacity": 0, "nested_type_name": "{nested}"}}}}"#
    )
}
