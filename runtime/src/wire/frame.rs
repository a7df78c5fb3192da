//! Frames, and their encoding.

use bytes::Bytes;
use rmp::encode::{self, ByteBuf};

use super::Payload;
use super::limits::FrameLimits;
use super::payload::as_str;
use super::scan::Scanner;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    /// A [`ClientHello`](super::ClientHello) or a [`DriverHello`](super::DriverHello).
    Hello(Payload),
    /// `extra` is a client's [`Options`](super::Options), or a driver's [`Context`](super::Context).
    Call {
        id: u64,
        name: String,
        args: Payload,
        extra: Option<Payload>,
    },
    Item {
        id: u64,
        value: Payload,
        cursor: Option<Payload>,
    },
    /// The caller's upload is complete.
    End {
        id: u64,
    },
    /// `ok` or `err`: the last frame of a call.
    Answer {
        id: u64,
        result: Result<Payload>,
    },
    Cancel {
        id: u64,
    },
    /// Credit for `count` more items.
    More {
        id: u64,
        count: u64,
    },
}

/// Why bytes are not a frame.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a frame of {length} bytes is past the limit of {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("a frame nests deeper than the limit of {0} levels")]
    TooDeep(usize),
    #[error("a frame holds more than the limit of {0} values")]
    TooManyValues(usize),
    #[error("a frame cannot be parsed: {0}")]
    Shape(&'static str),
}

impl From<Malformed> for Error {
    fn from(cause: Malformed) -> Self {
        match cause {
            Malformed::Shape(_) => Self::invalid(cause.to_string()),
            _ => Self::too_large(cause.to_string()),
        }
    }
}

impl Frame {
    /// A call with neither options nor a context.
    pub fn call(id: u64, name: &str, args: Payload) -> Self {
        Self::Call { id, name: name.to_owned(), args, extra: None }
    }

    pub fn id(&self) -> u64 {
        match *self {
            Self::Hello(_) => 0,
            Self::Call { id, .. }
            | Self::Item { id, .. }
            | Self::End { id }
            | Self::Answer { id, .. }
            | Self::Cancel { id }
            | Self::More { id, .. } => id,
        }
    }

    /// About how many bytes this frame keeps in memory, beside its own size.
    pub fn weight(&self) -> usize {
        let size = |payload: &Option<Payload>| payload.as_ref().map_or(0, Payload::size);
        match self {
            Self::Hello(payload) | Self::Answer { result: Ok(payload), .. } => payload.size(),
            Self::Call { name, args, extra, .. } => name.len() + args.size() + size(extra),
            Self::Item { value, cursor, .. } => value.size() + size(cursor),
            Self::Answer { result: Err(error), .. } => error.message.len(),
            Self::End { .. } | Self::Cancel { .. } | Self::More { .. } => 0,
        }
    }

    /// Parses what follows the length. Payloads share `body`.
    pub fn decode(body: &Bytes, limits: FrameLimits) -> Result<Self, Malformed> {
        let (kind, id) = Self::heading(body)?;
        let mut scanner = Scanner::new(body, limits);
        let mut elements = [None; 5];
        for index in 0..scanner.enter()?.unwrap_or(0) {
            let element = scanner.value(1)?;
            if let Some(slot) = elements.get_mut(index) {
                *slot = Some(element);
            }
        }
        if !scanner.is_at_end() {
            return Err(Malformed::Shape("bytes follow its array"));
        }

        let payload = |index: usize| elements[index].map(|bytes| Payload(body.slice_ref(bytes)));
        let optional = |index| payload(index).filter(|value| *value != Payload::NIL);
        let third = || payload(2).ok_or(Malformed::Shape("its third element is missing"));
        Ok(match kind {
            "call" => {
                let name = elements[2].and_then(as_str);
                let name = name.ok_or(Malformed::Shape("a call's name must be a string"))?.into();
                let args = optional(3).unwrap_or(Payload::EMPTY_MAP);
                Self::Call { id, name, args, extra: optional(4) }
            }
            "ok" => Self::Answer { id, result: Ok(third()?) },
            "err" => {
                let shape = Malformed::Shape("an error must be a map with `code` and `message`");
                Self::Answer { id, result: Err(third()?.decode().map_err(|_| shape)?) }
            }
            "item" => Self::Item { id, value: third()?, cursor: optional(3) },
            "more" => {
                let shape = Malformed::Shape("credit must be a whole number");
                Self::More { id, count: third()?.decode().map_err(|_| shape)? }
            }
            "end" => Self::End { id },
            "cancel" => Self::Cancel { id },
            "hello" => Self::Hello(third()?),
            _ => {
                return Err(Malformed::Shape(
                    "its kind is none of hello, call, item, end, ok, err, cancel and more",
                ));
            }
        })
    }

    /// The kind and the id, from the first bytes of a frame's body.
    pub fn heading(mut body: &[u8]) -> Result<(&str, u64), Malformed> {
        const SHAPE: Malformed =
            Malformed::Shape("it must be a MessagePack array that starts with a kind and an id");
        rmp::decode::read_array_len(&mut body).ok().filter(|&length| length >= 2).ok_or(SHAPE)?;
        let (kind, mut rest) = rmp::decode::read_str_from_slice(body).map_err(|_| SHAPE)?;
        Ok((kind, rmp::decode::read_int(&mut rest).map_err(|_| SHAPE)?))
    }

    /// Appends the length and the body to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_with(out, |out, payload| out.extend_from_slice(payload.as_bytes()));
    }

    /// The same, but leaves it to `append` how the payloads follow.
    pub(super) fn encode_with(
        &self,
        out: &mut Vec<u8>,
        mut append: impl FnMut(&mut Vec<u8>, &Payload),
    ) {
        let encoded;
        let (kind, name, third, fourth) = match self {
            Self::Hello(hello) => ("hello", None, Some(hello), None),
            Self::Call { name, args, extra, .. } => {
                ("call", Some(name), Some(args), extra.as_ref())
            }
            Self::Item { value, cursor, .. } => ("item", None, Some(value), cursor.as_ref()),
            Self::End { .. } => ("end", None, None, None),
            Self::Answer { result: Ok(result), .. } => ("ok", None, Some(result), None),
            Self::Answer { result: Err(error), .. } => {
                encoded = Payload::of(error);
                ("err", None, Some(&encoded), None)
            }
            Self::Cancel { .. } => ("cancel", None, None, None),
            Self::More { count, .. } => {
                encoded = Payload::of(count);
                ("more", None, Some(&encoded), None)
            }
        };
        let present = [name.is_some(), third.is_some(), fourth.is_some()];
        let elements = 2 + present.into_iter().map(u32::from).sum::<u32>();

        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        let mut heading = ByteBuf::from_vec(std::mem::take(out));
        let _infallible = encode::write_array_len(&mut heading, elements);
        let _infallible = encode::write_str(&mut heading, kind);
        let _infallible = encode::write_uint(&mut heading, self.id());
        let _infallible = name.map(|name| encode::write_str(&mut heading, name));
        *out = heading.into_vec();
        let payloads = [third, fourth].into_iter().flatten();
        let length = out.len() - start - 4 + payloads.clone().map(Payload::size).sum::<usize>();
        let length = u32::try_from(length).unwrap_or(u32::MAX);
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        payloads.for_each(|payload| append(out, payload));
    }
}
