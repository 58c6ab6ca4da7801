//! The parameter services and `~/enable`, answered from the one table of settings.
//!
//! r2r's own handler gives no ranges, no read-only flags and no reasons for a refusal.

use std::rc::Rc;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use r2r::QosProfile;
use r2r::rcl_interfaces::msg::{
    FloatingPointRange, IntegerRange, ListParametersResult, Parameter, ParameterDescriptor, ParameterEvent,
    ParameterValue, SetParametersResult,
};
use r2r::rcl_interfaces::srv::{
    DescribeParameters, GetParameterTypes, GetParameters, ListParameters, SetParameters, SetParametersAtomically,
};
use r2r::std_srvs::srv::SetBool;

use super::ros::{Clock, failed, offer};
use super::shared::{Event, ModelChoice, Shared, SharedState};
use super::state::State;
use crate::detector::all_rules;
use crate::perception::rig;
use crate::settings::file::USE_SIM_TIME;
use crate::settings::{DEFINITIONS, Definition, Kind, Value};
use crate::{Error, Result, Settings};

/// The values of `rcl_interfaces/ParameterType`.
mod code {
    pub const BOOL: u8 = 1;
    pub const INTEGER: u8 = 2;
    pub const DOUBLE: u8 = 3;
    pub const STRING: u8 = 4;
    pub const BYTE_ARRAY: u8 = 5;
    pub const BOOL_ARRAY: u8 = 6;
    pub const INTEGER_ARRAY: u8 = 7;
    pub const DOUBLE_ARRAY: u8 = 8;
    pub const STRING_ARRAY: u8 = 9;
}

/// Sets a setting or `use_sim_time`.
pub(super) fn assign(settings: &mut Settings, use_sim_time: &mut bool, name: &str, value: &Value) -> Result<()> {
    match (name, value) {
        (USE_SIM_TIME, Value::Bool(flag)) => *use_sim_time = *flag,
        (USE_SIM_TIME, _) => {
            return Err(Error::Usage(format!("{name}: expected true or false, found `{value}`")));
        }
        _ => settings.set(name, value)?,
    }
    Ok(())
}

pub(super) struct Server {
    shared: Arc<Shared>,
    node_name: String,
    events: r2r::Publisher<ParameterEvent>,
    clock: Clock,
}

/// Creates the services. Each future answers one of them for ever.
pub(super) fn serve(server: &Rc<Server>, node: &mut r2r::Node) -> Result<Vec<LocalBoxFuture<'static, ()>>> {
    Ok(vec![
        offer::<ListParameters::Service, _>(node, "~/list_parameters", server, |server, request| {
            ListParameters::Response { result: list(&server.shared.lock().settings, &request.prefixes, request.depth) }
        })?,
        offer::<DescribeParameters::Service, _>(node, "~/describe_parameters", server, |_, request| {
            DescribeParameters::Response { descriptors: request.names.iter().map(|name| describe(name)).collect() }
        })?,
        offer::<GetParameters::Service, _>(node, "~/get_parameters", server, |server, request| {
            GetParameters::Response {
                values: request.names.iter().map(|name| get(&server.shared.lock(), name)).collect(),
            }
        })?,
        offer::<GetParameterTypes::Service, _>(node, "~/get_parameter_types", server, |server, request| {
            let types = request.names.iter().map(|name| get(&server.shared.lock(), name).type_);
            GetParameterTypes::Response { types: types.collect() }
        })?,
        offer::<SetParameters::Service, _>(node, "~/set_parameters", server, |server, request| {
            SetParameters::Response { results: request.parameters.chunks(1).map(|one| server.set(one)).collect() }
        })?,
        offer::<SetParametersAtomically::Service, _>(
            node,
            "~/set_parameters_atomically",
            server,
            |server, request| SetParametersAtomically::Response { result: server.set(&request.parameters) },
        )?,
        offer::<SetBool::Service, _>(node, "~/enable", server, |server, request| {
            server.shared.lock().scheduler.set_enabled(request.data);
            server.shared.tell(Event::Changed);
            let message = if request.data { "enabled" } else { "disabled" };
            tracing::info!("{message}");
            SetBool::Response { success: true, message: message.into() }
        })?,
    ])
}

impl Server {
    pub fn new(shared: &Arc<Shared>, node: &mut r2r::Node) -> Result<Rc<Self>> {
        let events = node.create_publisher("/parameter_events", QosProfile::parameter_events());
        Ok(Rc::new(Self {
            shared: Arc::clone(shared),
            node_name: node.fully_qualified_name().map_err(failed("name the node"))?,
            events: events.map_err(failed("advertise /parameter_events"))?,
            clock: Clock::of(node),
        }))
    }

    fn set(&self, parameters: &[Parameter]) -> SetParametersResult {
        match self.change(parameters) {
            Ok(()) => SetParametersResult { successful: true, reason: String::new() },
            Err(error) => {
                tracing::warn!("refused a parameter: {error}");
                SetParametersResult { successful: false, reason: error.to_string() }
            }
        }
    }

    /// Makes all the changes, or none.
    fn change(&self, parameters: &[Parameter]) -> Result<()> {
        // The lock is held throughout, so that the model cannot change after the classes have been checked.
        let mut locked = self.shared.lock();
        let (mut settings, mut use_sim_time) = (locked.settings.clone(), locked.use_sim_time);
        for Parameter { name, value } in parameters {
            let value =
                from_ros(value).ok_or_else(|| Error::Usage(format!("{name}: a parameter cannot be deleted")))?;
            assign(&mut settings, &mut use_sim_time, name, &value)?;
            settings.validate()?;
            // Setting what is already in force succeeds, so that a dump of the parameters can be loaded.
            let Ok((definition, _)) = Definition::find(name) else { continue };
            if settings.get(name)? == locked.settings.get(name)? {
                continue;
            }
            if !definition.is_live() {
                return Err(Error::Usage(format!(
                    "{name}: it is read only at start-up; restart the node to change it"
                )));
            }
            // A node that is not configured checks them when it is.
            let names_classes = matches!(definition.name, "classes" | "class_thresholds");
            if names_classes && locked.labels.is_none() && locked.state != State::Unconfigured {
                return Err(Error::Usage("the model's classes are not known yet: try again shortly".into()));
            }
        }
        if let Some(labels) = &locked.labels {
            all_rules(labels, &settings, &settings.cameras)?;
        }

        let own = rig::cameras(&settings)?;
        for (sensor, (_, own)) in own.iter().enumerate() {
            locked.throttles[sensor].configure(own);
            if !own.enabled {
                locked.scheduler.drop_waiting(sensor);
            }
        }
        let names = parameters.iter().map(|parameter| parameter.name.as_str());
        if names.clone().any(|name| ModelChoice::NAMES.contains(&name)) {
            locked.failure = None;
        }
        (locked.settings, locked.settings_changed, locked.use_sim_time) = (settings, true, use_sim_time);
        drop(locked);
        self.shared.announce();
        self.publish_event(names);
        Ok(())
    }

    /// Tells other nodes the present values of these parameters.
    pub fn publish_event<'a>(&self, names: impl IntoIterator<Item = &'a str>) {
        let present = |name: &str| Parameter { name: name.into(), value: get(&self.shared.lock(), name) };
        let changed_parameters = names.into_iter().map(present).collect();
        let event = ParameterEvent {
            stamp: self.clock.now(),
            node: self.node_name.clone(),
            changed_parameters,
            ..Default::default()
        };
        if let Err(error) = self.events.publish(&event) {
            tracing::warn!("cannot publish on /parameter_events: {error}");
        }
    }
}

/// The names under any of `prefixes`, with fewer than `depth` further dots. 0 is any depth.
fn list(settings: &Settings, prefixes: &[String], depth: u64) -> ListParametersResult {
    let common = DEFINITIONS.iter().map(|definition| definition.name).chain([USE_SIM_TIME]).map(String::from);
    let own = settings.cameras.iter().flat_map(|camera| {
        let definitions = DEFINITIONS.iter().filter(|definition| definition.is_per_camera());
        definitions.map(move |definition| format!("{camera}.{}", definition.name))
    });
    let shallow = |rest: &str| depth == 0 || (rest.matches('.').count() as u64) < depth;
    let under =
        |name: &str, prefix: &str| name == prefix || name.strip_prefix(&format!("{prefix}.")).is_some_and(shallow);
    let wanted = |name: &String| match prefixes {
        [] => shallow(name),
        _ => prefixes.iter().any(|prefix| under(name, prefix)),
    };
    let names: Vec<_> = common.chain(own).filter(wanted).collect();
    let mut prefixes: Vec<_> = names.iter().filter_map(|name| Some(name.rsplit_once('.')?.0.to_owned())).collect();
    prefixes.dedup();
    ListParametersResult { names, prefixes }
}

fn type_code(kind: Kind) -> u8 {
    match kind {
        Kind::Bool => code::BOOL,
        Kind::Int => code::INTEGER,
        Kind::Float => code::DOUBLE,
        Kind::Text => code::STRING,
        Kind::IntList => code::INTEGER_ARRAY,
        Kind::TextList => code::STRING_ARRAY,
    }
}

fn describe(name: &str) -> ParameterDescriptor {
    let mut descriptor = ParameterDescriptor { name: name.into(), ..Default::default() };
    if name == USE_SIM_TIME {
        (descriptor.type_, descriptor.description) = (code::BOOL, "Takes the time from `/clock`.".into());
    } else if let Ok((definition, _)) = Definition::find(name) {
        descriptor.type_ = type_code(definition.kind);
        descriptor.description = definition.meaning();
        descriptor.read_only = !definition.is_live();
        match (definition.kind, definition.range) {
            (Kind::Float, Some((from_value, to_value))) => {
                descriptor.floating_point_range.push(FloatingPointRange { from_value, to_value, step: 0.0 });
            }
            (Kind::Int, Some((low, high))) => {
                descriptor.integer_range.push(IntegerRange { from_value: low as i64, to_value: high as i64, step: 1 });
            }
            _ => {}
        }
    }
    descriptor
}

/// A parameter's value, which is "not set" for an unknown name.
fn get(locked: &SharedState, name: &str) -> ParameterValue {
    let mut ros = ParameterValue::default();
    let (kind, value) = match (Definition::find(name), locked.settings.get(name)) {
        _ if name == USE_SIM_TIME => (Kind::Bool, Value::Bool(locked.use_sim_time)),
        (Ok((definition, camera)), Ok(value))
            if camera.is_none_or(|camera| locked.settings.cameras.iter().any(|known| known == camera)) =>
        {
            (definition.kind, value)
        }
        _ => return ros,
    };
    ros.type_ = type_code(kind);
    match value {
        Value::Bool(flag) => ros.bool_value = flag,
        Value::Int(number) => ros.integer_value = number,
        Value::Float(number) => ros.double_value = number,
        Value::Text(text) => ros.string_value = text,
        Value::List(items) => items.into_iter().for_each(|item| match item {
            Value::Int(number) => ros.integer_array_value.push(number),
            other => ros.string_array_value.push(other.to_string()),
        }),
    }
    ros
}

fn from_ros(ros: &ParameterValue) -> Option<Value> {
    fn list<T: Clone>(items: &[T], item: impl Fn(T) -> Value) -> Value {
        Value::List(items.iter().cloned().map(item).collect())
    }
    Some(match ros.type_ {
        code::BOOL => Value::Bool(ros.bool_value),
        code::INTEGER => Value::Int(ros.integer_value),
        code::DOUBLE => Value::Float(ros.double_value),
        code::STRING => Value::Text(ros.string_value.clone()),
        code::BYTE_ARRAY => list(&ros.byte_array_value, |byte| Value::Int(byte.into())),
        code::BOOL_ARRAY => list(&ros.bool_array_value, Value::Bool),
        code::INTEGER_ARRAY => list(&ros.integer_array_value, Value::Int),
        code::DOUBLE_ARRAY => list(&ros.double_array_value, Value::Float),
        code::STRING_ARRAY => list(&ros.string_array_value, Value::Text),
        _ => return None,
    })
}
