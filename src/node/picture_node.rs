//! A hidden node in a ROS context of its own, which publishes the pictures.
//!
//! All that one context sends shares the middleware's buffers, which in Fast DDS hold 512 kB. A picture would overwrite
//! the results and acknowledgements that wait there, and those would be sent again only seconds later. r2r has one
//! context for a process, so this calls rcl itself.

use std::ffi::CString;
use std::ptr;
use std::sync::{Arc, Mutex};

use r2r::{QosProfile, WrappedTypesupport};
use r2r_rcl::*;

use crate::base::threads::lock;

fn check(status: rcl_ret_t) -> r2r::Result<()> {
    if status == RCL_RET_OK as rcl_ret_t { Ok(()) } else { Err(r2r::Error::from_rcl_error(status)) }
}

fn c_text(text: &str) -> r2r::Result<CString> {
    CString::new(text).map_err(|_| r2r::Error::RCL_RET_INVALID_ARGUMENT)
}

/// `cdr` as rcl takes it. It must only be read, and not outlive `cdr`.
pub(super) fn serialised(cdr: &[u8]) -> rcl_serialized_message_t {
    // SAFETY: it only returns the addresses of four functions.
    let allocator = unsafe { rcutils_get_default_allocator() };
    let (buffer, buffer_length) = (cdr.as_ptr().cast_mut(), cdr.len());
    rcl_serialized_message_t { buffer, buffer_length, buffer_capacity: buffer_length, allocator }
}

/// rcl keeps the context's address, so both are boxed. Each is zeros until it has been started.
struct Handles {
    context: Box<rcl_context_t>,
    node: Box<rcl_node_t>,
}

// SAFETY: rcl's handles belong to no thread, and these are used under a lock.
unsafe impl Send for Handles {}

impl Drop for Handles {
    fn drop(&mut self) {
        // SAFETY: each publisher holds the node, so none is left. rcl refuses a handle that is still zeros.
        unsafe {
            rcl_node_fini(&mut *self.node);
            rcl_shutdown(&mut *self.context);
            rcl_context_fini(&mut *self.context);
        }
    }
}

#[derive(Clone)]
pub(super) struct PictureNode(Arc<Mutex<Handles>>);

impl PictureNode {
    /// The name of the one that goes with the node `name`. The underscore hides it.
    pub fn name(name: &str) -> String {
        format!("_{name}_pictures")
    }

    /// It goes with the node `name` in `namespace`, and shares its security `enclave`.
    pub fn new(name: &str, namespace: &str, enclave: Option<&str>) -> r2r::Result<Self> {
        let (name, namespace) = (c_text(&Self::name(name))?, c_text(namespace)?);
        let words = enclave.into_iter().flat_map(|enclave| ["--ros-args", "--enclave", enclave]);
        let words = ["detector_node"].into_iter().chain(words).map(c_text).collect::<r2r::Result<Vec<_>>>()?;
        let arguments: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        // SAFETY: every pointer is valid during its call, and the context stays where it is.
        unsafe {
            let mut handles = Handles {
                context: Box::new(rcl_get_zero_initialized_context()),
                node: Box::new(rcl_get_zero_initialized_node()),
            };
            let mut options = rcl_get_zero_initialized_init_options();
            check(rcl_init_options_init(&mut options, rcutils_get_default_allocator()))?;
            let started = rcl_init(arguments.len() as i32, arguments.as_ptr(), &options, &mut *handles.context);
            rcl_init_options_fini(&mut options);
            check(started)?;
            let options = rcl_node_options_t { enable_rosout: false, ..rcl_node_get_default_options() };
            check(rcl_node_init(
                &mut *handles.node,
                name.as_ptr(),
                namespace.as_ptr(),
                &mut *handles.context,
                &options,
            ))?;
            Ok(Self(Arc::new(Mutex::new(handles))))
        }
    }

    pub fn advertise<T: WrappedTypesupport>(&self, topic: &str, qos: QosProfile) -> r2r::Result<PicturePublisher> {
        let topic = c_text(topic)?;
        // SAFETY: every pointer is valid during the call, and the publisher holds the node.
        let handle = unsafe {
            let mut handle = rcl_get_zero_initialized_publisher();
            let options = rcl_publisher_options_t { qos: qos.into(), ..rcl_publisher_get_default_options() };
            check(rcl_publisher_init(&mut handle, &*lock(&self.0).node, T::get_ts(), topic.as_ptr(), &options))?;
            handle
        };
        Ok(PicturePublisher(Arc::new(Advertised { handle, node: self.clone() })))
    }
}

struct Advertised {
    handle: rcl_publisher_t,
    node: PictureNode,
}

// SAFETY: a publisher belongs to no thread.
unsafe impl Send for Advertised {}
// SAFETY: rcl allows publishing and counting subscribers on several threads at once.
unsafe impl Sync for Advertised {}

impl Drop for Advertised {
    fn drop(&mut self) {
        // SAFETY: the publisher was made on this node, and is not used again.
        unsafe { rcl_publisher_fini(&mut self.handle, &mut *lock(&self.node.0).node) };
    }
}

#[derive(Clone)]
pub(super) struct PicturePublisher(Arc<Advertised>);

impl PicturePublisher {
    pub fn publish(&self, cdr: &[u8]) -> r2r::Result<()> {
        // SAFETY: the publisher is valid, and rcl only reads the message during the call.
        check(unsafe { rcl_publish_serialized_message(&self.0.handle, &serialised(cdr), ptr::null_mut()) })
    }

    pub fn subscribers(&self) -> r2r::Result<usize> {
        let mut count = 0;
        // SAFETY: both pointers are valid.
        check(unsafe { rcl_publisher_get_subscription_count(&self.0.handle, &mut count) }).map(|()| count)
    }
}
