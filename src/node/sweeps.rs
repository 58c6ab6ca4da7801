//! The thread that brings one lidar's sweeps into its model's frame, once their transforms have come.

use std::time::{Duration, Instant};

use super::shared::{Packed, PackedFrame, Shared, SharedState};
use crate::Result;
use crate::base::threads::lock;
use crate::perception::positions::SharedTree;
use crate::perception::sink::{Input, Reading};
use crate::perception::stack::{Scanning, Stacker, TRANSFORM_WAIT_NS};

const NAP: Duration = Duration::from_millis(1);

pub(super) fn stack(shared: &Shared, sensor: usize, scanning: Scanning, tree: &SharedTree) -> Result<()> {
    let mut stacker = Stacker::new(scanning);
    let next = |locked: &mut SharedState| locked.scheduler.start_decoding(sensor);
    while let Some(PackedFrame { header, arrived, message }) = shared.wait_for(&shared.decoding[sensor], next) {
        let Packed::Cloud(cloud) = message else { continue };
        let deadline = arrived + Duration::from_nanos(TRANSFORM_WAIT_NS as u64);
        while Instant::now() < deadline && stacker.awaits_transforms(&header, &lock(tree)) {
            std::thread::sleep(NAP);
        }
        let stack = stacker.stack(&header, cloud, &lock(tree));
        shared.finish_decoding(
            sensor,
            stack.map(|stack| Input::stamped(sensor, header, Reading::Sweeps(stack.into()), arrived)),
        );
    }
    Ok(())
}
