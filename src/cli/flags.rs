//! The settings as command-line flags, made from their one definition.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::data::SensorKind;
use crate::detector::any::sensor_kind;
use crate::perception::rig;
use crate::settings::{DEFINITIONS, Definition, Kind, Locate, Scope, Subject, Value};
use crate::{Result, Settings};

/// Says whether a setting can act on a command.
pub(super) type Acts = fn(&Definition) -> bool;

/// `--config` and one flag for each setting that is not the node's own. Flatten it into a subcommand.
#[derive(Debug, Clone, Default)]
pub(crate) struct SettingsFlags {
    pub config: Option<PathBuf>,
    given: Vec<(&'static str, Value)>,
}

impl SettingsFlags {
    /// The defaults, then the `--config` file, then the flags.
    pub fn settings(&self) -> Result<Settings> {
        self.over(Settings::default())
    }

    /// As `settings`, from other defaults.
    pub fn over(&self, mut settings: Settings) -> Result<Settings> {
        if let Some(path) = &self.config {
            settings.apply_file(path)?;
        }
        self.given.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        settings.validate()?;
        Ok(settings)
    }

    /// Whether the flag of the setting `name` was given.
    pub fn has(&self, name: &str) -> bool {
        self.given.iter().any(|(given, _)| *given == name)
    }

    /// Warns of each flag that was given and has no effect in this `place`. A parameter file is shared with the node,
    /// so what it sets is not warned of.
    pub fn warn_unless(&self, place: &str, acts: impl Fn(&Definition) -> bool) {
        for idle in flagged().filter(|definition| self.has(definition.name) && !acts(definition)) {
            tracing::warn!("--{} does nothing {place}", idle.name.replace('_', "-"));
        }
    }

    /// Warns of the flags that `command` has no use for, and of those that need another setting to act.
    pub(super) fn warn_of_idle(&self, command: &str, is_read: Acts, settings: &Settings) -> Result<()> {
        self.warn_unless(&format!("in `{command}`"), is_read);

        if sensor_kind(settings) == SensorKind::Lidar {
            return Ok(());
        }
        let cameras = rig::cameras(settings)?;
        let locates = |ways: &[Locate]| cameras.iter().any(|(_, own)| ways.contains(&own.locate));
        let (has_positions, has_lidar) =
            (locates(&[Locate::Depth, Locate::Ground, Locate::Lidar]), locates(&[Locate::Lidar]));
        let has_objects = has_positions && command != "detect";
        let has_sizes = settings.fixed_frame.is_some() || (settings.autoware && settings.target_frame.is_some());
        let dependent: [(&str, bool, &[&str]); 7] = [
            ("--tracking", settings.tracking, &["track_low_threshold"]),
            ("--locate", has_positions, &["rectified", "camera_info_topic", "max_range", "target_frame"]),
            ("--locate depth", locates(&[Locate::Depth]), &["depth_topic"]),
            ("--locate ground", locates(&[Locate::Ground]), &["camera_height", "camera_pitch"]),
            ("--locate lidar", has_lidar, &["points_topic"]),
            // `detect` prints no objects, and so only its lidar has a use for these two.
            (
                if command == "detect" { "--locate lidar" } else { "--locate" },
                has_lidar || has_objects,
                &["fixed_frame"],
            ),
            ("--locate lidar, or objects", has_lidar || (has_objects && has_sizes), &["class_sizes"]),
        ];
        for (needed, _, names) in dependent.into_iter().filter(|(_, is_set, _)| !is_set) {
            self.warn_unless(&format!("without {needed}"), |own| !is_read(own) || !names.contains(&own.name));
        }
        Ok(())
    }
}

fn flagged() -> impl Iterator<Item = &'static Definition> {
    DEFINITIONS.iter().filter(|definition| !matches!(definition.scope, Scope::Node | Scope::Camera))
}

/// For `mut_args`: takes the flags that never act on a command out of its help. They are still accepted.
pub(super) fn listing_only(acts: Acts) -> impl FnMut(Arg) -> Arg {
    move |arg| {
        let is_idle = flagged().any(|definition| arg.get_id() == definition.name && !acts(definition));
        if is_idle { arg.hide(true) } else { arg }
    }
}

/// Reads a flag's number from 0 to 1.
pub(super) fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("expected a number from 0 to 1")
}

fn heading(subject: Subject) -> &'static str {
    match subject {
        Subject::Model => "Model",
        Subject::Engine => "Back end and engine",
        Subject::Frames | Subject::Framing => "What is looked at",
        Subject::Boxes => "Thresholds and classes",
        Subject::Messages | Subject::Node => "Messages",
        Subject::Tracks => "Tracks",
        Subject::Positions => "Positions in 3D",
        Subject::Sweeps => "Lidar models",
    }
}

fn flag(definition: &'static Definition) -> Arg {
    let default = (definition.get)(&Settings::default()).to_string();
    let default = default.trim_matches(['[', ']']).replace(' ', "");
    let default = if default.is_empty() { default } else { format!(" [default: {default}]") };
    let arg =
        Arg::new(definition.name).long(definition.name.replace('_', "-")).help_heading(heading(definition.subject));
    let arg = arg.help(definition.meaning() + &default).value_parser(move |text: &str| match definition.kind {
        Kind::Bool => text.to_lowercase().parse().map(Value::Bool).map_err(|_| "expected true or false"),
        Kind::Int => text.parse().map(Value::Int).map_err(|_| "expected a whole number"),
        Kind::Float => text.parse().map(Value::Float).map_err(|_| "expected a number"),
        Kind::Text | Kind::IntList | Kind::TextList => Ok(Value::Text(text.into())),
    });
    match definition.kind {
        Kind::Bool => arg.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
        Kind::Int | Kind::Float => arg.value_name("NUMBER").allow_negative_numbers(true),
        Kind::Text => arg.value_name("VALUE"),
        Kind::IntList => arg.value_name(match definition.name {
            "roi" => "X,Y,W,H",
            "tiles" => "COLUMNS,ROWS",
            _ => "W,H",
        }),
        Kind::TextList => arg.value_name("A,B"),
    }
}

impl clap::Args for SettingsFlags {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new("config").long("config").value_name("FILE").value_parser(value_parser!(PathBuf));
        let config = config.action(ArgAction::Set).help("A ROS parameter file. Flags override it");
        command.arg(config.help_heading(heading(Subject::Model))).args(flagged().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SettingsFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given =
            |definition: &Definition| Some((definition.name, matches.get_one::<Value>(definition.name)?.clone()));
        Ok(Self { config: matches.get_one("config").cloned(), given: flagged().filter_map(given).collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
