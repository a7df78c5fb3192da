//! What a driver may not send.

use agentsd_runtime::wire::Frame;
use agentsd_runtime::wire::limits::{CURSOR_BYTES, ITEM_BYTES};

/// Checks a frame that follows the `hello`, and is not part of a call that the driver itself makes.
pub fn check_frame(frame: &Frame, was_issued: impl Fn(u64) -> bool) -> Result<(), String> {
    let id = frame.id();
    Err(match frame {
        Frame::Hello(_) => "it said hello twice".to_owned(),
        Frame::Call { .. } | Frame::End { .. } | Frame::Cancel { .. } => {
            format!("it used the even id {id} for a call of its own; a driver's are odd")
        }
        _ if !was_issued(id) => format!("it sent a frame for the id {id}, which no call had"),
        Frame::Answer { result: Ok(result), .. } if !result.is_map() => {
            "it sent a result that is not a map".to_owned()
        }
        Frame::Item { value, .. } if value.size() > ITEM_BYTES => {
            format!("it sent an item of {} bytes; the limit is {ITEM_BYTES}", value.size())
        }
        Frame::Item { cursor: Some(cursor), .. } if cursor.size() > CURSOR_BYTES => {
            format!("it sent a cursor of {} bytes; the limit is {CURSOR_BYTES}", cursor.size())
        }
        _ => return Ok(()),
    })
}
