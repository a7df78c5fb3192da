//! Tells a sound's format by its first bytes, and passes over the tags that may hold pictures.
//!
//! symphonia's own probe searches a megabyte, finds mp3 in noise, and waits for more of an upload
//! than it takes to begin.

use std::io::{self, Read};

use agentsd_runtime::{Error, Result};

use super::input::Input;
use super::{cut_short, damaged};
use crate::format::Container;

/// The size of an ID3 tag's header, and enough to tell each format.
const HEAD: usize = 10;

/// Leaves `input` at the start of a file that its reader takes.
pub fn open(named: Option<Container>, input: &mut Input) -> Result<Container> {
    let (mut head, mut was_tagged) = (read_up_to(input, HEAD)?, false);
    while let [b'I', b'D', b'3', _, _, flags, a, b, c, d] = head[..] {
        let size = [a, b, c, d].iter().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f));
        let footer = if flags & 0x10 == 0 { 0 } else { HEAD as u64 };
        skip(input, size + footer)?;
        (head, was_tagged) = (read_up_to(input, HEAD)?, true);
    }
    let container = match (recognize(&head), named) {
        _ if head.is_empty() => return Err(Error::invalid("it is empty")),
        (Some(found), Some(named)) if found != named => {
            return Err(Error::invalid(format!("`format` is {named}, and the data is {found}")));
        }
        (Some(found), _) => found,
        // It may begin with padding, or in the middle of a frame.
        (None, Some(Container::Mp3)) => Container::Mp3,
        (None, None) if was_tagged => Container::Mp3,
        (None, _) if is_like_a_path(&head) => {
            return Err(Error::invalid(
                "`data` begins like a file's name, and should be the sound itself; with `agentsd \
                 call`, write data=@FILE",
            ));
        }
        (None, Some(named)) => {
            let message = format!("it begins with `{}`, as no {named} does", head.escape_ascii());
            return Err(Error::invalid(message));
        }
        (None, None) => {
            return Err(Error::invalid(format!(
                "it begins with `{}`, and is not wav, flac, mp3 or Ogg Vorbis; raw samples need a \
                 `format`, as in s16le:16000:1",
                head.escape_ascii()
            )));
        }
    };
    match container {
        // Programs that stream write anything for the file's length. This stands for "unknown".
        Container::Wav => head[4..8].fill(0xff),
        Container::Flac => keep_only_stream_info(&mut head, input)?,
        Container::Mp3 | Container::Ogg => {}
    }
    input.put_back(head);
    Ok(container)
}

fn is_like_a_path(head: &[u8]) -> bool {
    let is_of_a_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/.~-_ ".contains(byte);
    head.iter().all(is_of_a_name) && head.iter().any(|byte| b"/.".contains(byte))
}

fn recognize(head: &[u8]) -> Option<Container> {
    match head {
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A'] => Some(Container::Wav),
        [b'f', b'L', b'a', b'C', _, _, _, _, _, _] => Some(Container::Flac),
        [b'O', b'g', b'g', b'S', ..] => Some(Container::Ogg),
        // The sync bits, and layer 3.
        [0xff, second, ..] if second & 0xe6 == 0xe2 => Some(Container::Mp3),
        _ => None,
    }
}

/// The first block of a flac file describes the sound. The others are tags, pictures and indexes.
fn keep_only_stream_info(head: &mut Vec<u8>, input: &mut Input) -> Result<()> {
    const WITH_STREAM_INFO: usize = 4 + 4 + 34;
    const IS_LAST: u8 = 0x80;
    head.extend(read_up_to(input, WITH_STREAM_INFO - HEAD)?);
    let mut flags = head[4];
    head[4] |= IS_LAST;
    while flags & IS_LAST == 0 {
        let [next, a, b, c] = read_up_to(input, 4)?[..] else { return Err(cut_short()) };
        skip(input, u32::from_be_bytes([0, a, b, c]).into())?;
        flags = next;
    }
    Ok(())
}

fn read_up_to(input: &mut Input, count: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count);
    input.take(count as u64).read_to_end(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

fn skip(input: &mut Input, count: u64) -> Result<()> {
    if io::copy(&mut input.take(count), &mut io::sink()).map_err(damaged)? < count {
        return Err(Error::invalid(format!("it ends inside a tag that claims {count} bytes")));
    }
    Ok(())
}
