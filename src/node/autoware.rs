//! Publishers of Autoware's messages. Their libraries are loaded when the node starts, so one build runs with
//! Autoware and without it.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, OnceLock};

use r2r::{NativeMsg, QosProfile, WrappedTypesupport};
use r2r_rcl::rosidl_message_type_support_t;

use super::picture_node::serialised;
use super::ros::failed;
use crate::base::threads::lock;
use crate::io::messages::Message;
use crate::io::messages::autoware::{DetectedObjects, DetectedObjectsWithFeature, TrackedObjects};
use crate::{Error, Result};

const TYPES: [&str; 3] = [DetectedObjects::TYPE, TrackedObjects::TYPE, DetectedObjectsWithFeature::TYPE];
/// For each of [`TYPES`], once it is loaded.
static SUPPORTS: [OnceLock<Support>; TYPES.len()] = [const { OnceLock::new() }; TYPES.len()];

/// Publishes one message, given as CDR.
pub(super) type Publish = Arc<dyn Fn(&[u8]) -> r2r::Result<()> + Send + Sync>;

/// The functions that rosidl generates for a type.
struct Support {
    handle: unsafe extern "C" fn() -> *const rosidl_message_type_support_t,
    create: unsafe extern "C" fn() -> *mut c_void,
    destroy: unsafe extern "C" fn(*mut c_void),
}

impl Support {
    fn load(message_type: &str) -> Result<Self, libloading::Error> {
        let (package, name) = (message_type.split('/').next().unwrap_or_default(), message_type.replace('/', "__"));
        // SAFETY: rosidl gives these names only to its libraries, and to functions of these types. The libraries
        // are never unloaded, so the pointers stay valid.
        unsafe {
            let open =
                |part| libloading::Library::new(format!("lib{package}__rosidl_{part}_c.so")).map(ManuallyDrop::new);
            let (support, generated) = (open("typesupport")?, open("generator")?);
            Ok(Self {
                handle: *support.get(format!("rosidl_typesupport_c__get_message_type_support_handle__{name}"))?,
                create: *generated.get(format!("{name}__create"))?,
                destroy: *generated.get(format!("{name}__destroy"))?,
            })
        }
    }
}

/// Stands for `TYPES[INDEX]` before r2r. It holds nothing, since the native message is filled from CDR.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
struct Loaded<const INDEX: usize>;

impl<const INDEX: usize> Loaded<INDEX> {
    fn support() -> &'static Support {
        SUPPORTS[INDEX].get().expect("`advertise` loads a type before r2r learns of it")
    }

    fn advertise(node: &mut r2r::Node, topic: &str, qos: QosProfile) -> Result<Option<Publish>> {
        match Support::load(TYPES[INDEX]) {
            Ok(support) => SUPPORTS[INDEX].get_or_init(|| support),
            Err(error) => {
                let (name, cause) = (TYPES[INDEX], std::error::Error::source(&error).unwrap_or(&error));
                tracing::warn!(
                    "{topic} is not published, as {name} is not installed: {cause}\n  source Autoware's workspace first"
                );
                return Ok(None);
            }
        };
        let publisher = node.create_publisher::<Self>(topic, qos).map_err(failed(format_args!("advertise {topic}")))?;
        let publisher = Mutex::new(publisher);
        Ok(Some(Arc::new(move |cdr| {
            let mut message = NativeMsg::<Self>::new();
            // SAFETY: rmw only reads the buffer, and `message` was made for the type that `get_ts` describes.
            let status = unsafe { r2r_rcl::rmw_deserialize(&serialised(cdr), Self::get_ts(), message.msg) };
            match status {
                0 => lock(&publisher).publish_native(&mut message),
                status => Err(r2r::Error::from_rcl_error(status)),
            }
        })))
    }
}

impl<const INDEX: usize> WrappedTypesupport for Loaded<INDEX> {
    type CStruct = c_void;

    fn get_ts() -> &'static rosidl_message_type_support_t {
        // SAFETY: it returns the address of a constant in a library that is never unloaded.
        unsafe { &*(Self::support().handle)() }
    }

    fn create_msg() -> *mut c_void {
        // SAFETY: it takes nothing, and only allocates.
        unsafe { (Self::support().create)() }
    }

    fn destroy_msg(message: *mut c_void) {
        // SAFETY: r2r calls this once, with what `create_msg` gave it.
        unsafe { (Self::support().destroy)(message) }
    }

    fn from_native(_: &c_void) -> Self {
        Self
    }

    fn copy_to_native(&self, _: &mut c_void) {}
}

/// Advertises a topic of one of Autoware's types, or warns and gives `None` where its package is not installed.
pub(super) fn advertise(
    node: &mut r2r::Node,
    topic: &str,
    message_type: &str,
    qos: QosProfile,
) -> Result<Option<Publish>> {
    let advertisers = [Loaded::<0>::advertise, Loaded::<1>::advertise, Loaded::<2>::advertise];
    let found = TYPES.iter().zip(advertisers).find(|(known, _)| **known == message_type);
    let (_, advertise) =
        found.ok_or_else(|| Error::Invalid(format!("{message_type} is not one of Autoware's types")))?;
    advertise(node, topic, qos)
}
