//! Makes a folder.

use agentsd_runtime::{Code, Result};
use rustix::fs::{Mode, mkdirat};
use rustix::io::Errno;

use crate::access::Place;
use crate::write::suggest_parents;

pub fn mkdir(place: &Place, parents: bool, exist_ok: bool) -> Result<()> {
    let made = place.slot_making(parents).and_then(|slot| {
        match mkdirat(&slot.folder, &slot.name, Mode::from(0o777)) {
            Err(Errno::EXIST) if exist_ok && slot.metadata()?.is_some_and(|it| it.is_dir()) => {}
            made => made?,
        }
        // Even if it was there: an earlier attempt may have died before this.
        slot.sync_folder()
    });
    made.map_err(|cause| {
        let mut error = place.failed("make the folder", cause);
        if error.code == Code::Exists && !exist_ok {
            error.message += "; `exist_ok` accepts a folder that is there";
        }
        suggest_parents(error, parents)
    })
}
