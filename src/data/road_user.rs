//! The kinds of road user, which are known by the names that data sets give their classes.

/// It is displayed as Autoware names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub(crate) enum RoadUser {
    Car,
    Truck,
    Bus,
    Trailer,
    Motorcycle,
    Bicycle,
    Pedestrian,
}

/// Each kind's names, and its usual length, width and height in metres.
const KNOWN: [(RoadUser, &[&str], [f64; 3]); 9] = [
    (RoadUser::Car, &["car", "vehicle"], [4.4, 1.8, 1.5]),
    (RoadUser::Car, &["van"], [5.0, 1.9, 2.1]),
    (RoadUser::Truck, &["truck"], [6.5, 2.3, 2.8]),
    (RoadUser::Bus, &["bus"], [11.0, 2.6, 3.2]),
    (RoadUser::Trailer, &["trailer"], [12.0, 2.6, 3.8]),
    (RoadUser::Motorcycle, &["motorcycle", "motorbike"], [2.1, 0.8, 1.3]),
    (RoadUser::Bicycle, &["bicycle"], [1.7, 0.6, 1.1]),
    (RoadUser::Bicycle, &["cyclist"], [1.7, 0.6, 1.7]),
    (RoadUser::Pedestrian, &["person", "pedestrian"], [0.5, 0.6, 1.7]),
];

/// In the order of Autoware's labels, from 1.
const AUTOWARE: [RoadUser; 7] = {
    use RoadUser::*;
    [Car, Truck, Bus, Trailer, Motorcycle, Bicycle, Pedestrian]
};

impl RoadUser {
    /// The kind that has this number among Autoware's labels.
    pub fn with_label(label: usize) -> Option<Self> {
        AUTOWARE.get(label.checked_sub(1)?).copied()
    }

    pub fn label(self) -> u8 {
        (1..).zip(AUTOWARE).find_map(|(label, kind)| (kind == self).then_some(label)).unwrap_or(0)
    }

    pub fn has_four_wheels(self) -> bool {
        self.resembles(Self::Car)
    }

    /// The kind that a class's name stands for, in any case, and its usual size.
    pub fn find(class: &str) -> Option<(Self, [f64; 3])> {
        let found = KNOWN.iter().find(|(_, names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(class)));
        found.map(|&(kind, _, size)| (kind, size))
    }

    pub fn of(class: &str) -> Option<Self> {
        Self::find(class).map(|(kind, _)| kind)
    }

    /// Whether detectors often take one for the other.
    pub fn resembles(self, other: Self) -> bool {
        let wheels = |kind| match kind {
            Self::Car | Self::Truck | Self::Bus | Self::Trailer => 4,
            Self::Motorcycle | Self::Bicycle => 2,
            Self::Pedestrian => 0,
        };
        wheels(self) == wheels(other)
    }
}
