//! One MessagePack value, still encoded.

use std::fmt;

use bytes::Bytes;
use rmp::Marker;
use rmp_serde::decode::Error as DecodeError;
use serde::{Deserialize, Serialize};

use super::Malformed;
use super::limits::{DRIVER_FRAME, FrameLimits};
use super::scan::Scanner;
use crate::{Error, Result, text};

/// More than any struct has fields.
const ENTRIES_EXPLAINED: usize = 32;
/// A cause may quote the value.
const LONGEST_CAUSE: usize = 300;

/// Exactly one well-formed value. Cloning shares the bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Payload(pub(super) Bytes);

impl Payload {
    pub const EMPTY_MAP: Self = Self(Bytes::from_static(&[0x80]));
    pub const NIL: Self = Self(Bytes::from_static(&[0xc0]));

    /// Encodes `value`, with structs as maps.
    ///
    /// # Panics
    /// If `value`'s own `Serialize` fails, which no derived one does.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        let mut bytes = Vec::with_capacity(128);
        rmp_serde::encode::write_named(&mut bytes, value).expect("a value that can be serialized");
        Self(bytes.into())
    }

    /// A map of values that are encoded already.
    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, &'a Payload)>) -> Self {
        let entries: Vec<_> = entries.into_iter().collect();
        let mut out = rmp::encode::ByteBuf::new();
        let count = u32::try_from(entries.len()).unwrap_or(u32::MAX);
        let _infallible = rmp::encode::write_map_len(&mut out, count);
        for (key, value) in entries {
            let _infallible = rmp::encode::write_str(&mut out, key);
            out.as_mut_vec().extend_from_slice(&value.0);
        }
        Self(out.into_vec().into())
    }

    /// For a map, the error names the key whose value is at fault.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let decode = |length| rmp_serde::from_slice::<T>(&self.0[..length]);
        decode(self.size()).map_err(|cause| {
            self.explain(&in_words(cause), &|length| decode(length).err().map(in_words))
        })
    }

    /// Whether this value would fit in a frame, as one of its elements.
    pub fn fits(&self, limits: FrameLimits) -> Result<(), Malformed> {
        if self.size() > limits.bytes {
            return Err(Malformed::TooLong { length: self.size(), limit: limits.bytes });
        }
        Scanner::new(&self.0, limits).value(1).map(drop)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn is_map(&self) -> bool {
        matches!(Marker::from_u8(self.0[0]), Marker::FixMap(_) | Marker::Map16 | Marker::Map32)
    }

    /// The entries of a map, still encoded. A key that is not a string is `None`.
    pub fn entries(&self) -> impl Iterator<Item = (Option<&str>, &[u8])> {
        let mut scanner = Scanner::new(if self.is_map() { &self.0 } else { &[] }, DRIVER_FRAME);
        let _ = scanner.enter();
        std::iter::from_fn(move || Some((as_str(scanner.value(1).ok()?), scanner.value(1).ok()?)))
    }

    /// The encoded value under `key` in a map.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.entries().find_map(|(name, value)| (name == Some(key)).then_some(value))
    }

    /// The same value, which keeps `guard` alive until its last clone is dropped.
    #[must_use]
    pub fn holding(self, guard: impl Send + 'static) -> Self {
        struct Held<G>(Bytes, G);

        impl<G> AsRef<[u8]> for Held<G> {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        Self(Bytes::from_owner(Held(self.0, guard)))
    }

    /// The same value in memory of its own, so that keeping it does not keep the frame around it.
    #[must_use]
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    /// The entry at fault is the first with which the map's beginning fails as the whole does. A
    /// deserializer that tracks its path would say so too, at the price of a second copy of the code
    /// for every type, which was a fifth of the program.
    fn explain(&self, cause: &str, fault_within: &dyn Fn(usize) -> Option<String>) -> Error {
        let end_of = |value: &[u8]| value.as_ptr_range().end.addr() - self.0.as_ptr().addr();
        let entries: Vec<_> = self.entries().take(ENTRIES_EXPLAINED).collect();
        let sound = entries
            .partition_point(|(_, value)| fault_within(end_of(value)).as_deref() != Some(cause));
        let key = entries
            .get(sound)
            .and_then(|&(key, _)| key)
            .filter(|_| !cause.starts_with("missing field"));
        let key = key.map(|key| format!("{}: ", text::quote(key))).unwrap_or_default();
        Error::invalid(format!("{key}{}", text::clip(cause, LONGEST_CAUSE)))
    }
}

/// The decoder speaks of markers and casts, which mean nothing to the caller.
#[cold]
fn in_words(cause: DecodeError) -> String {
    let found = match cause {
        DecodeError::TypeMismatch(marker) => kind_of(marker),
        DecodeError::OutOfRange => "a number so large or so small",
        other => return other.to_string(),
    };
    format!("it cannot be {found}")
}

fn kind_of(marker: Marker) -> &'static str {
    use Marker as M;
    match marker {
        M::Null => "null",
        M::True | M::False => "true or false",
        M::FixPos(_) | M::U8 | M::U16 | M::U32 | M::U64 => "a number",
        M::FixNeg(_) | M::I8 | M::I16 | M::I32 | M::I64 => "a number",
        M::F32 | M::F64 => "a floating-point number",
        M::FixStr(_) | M::Str8 | M::Str16 | M::Str32 => "text",
        M::Bin8 | M::Bin16 | M::Bin32 => "bytes",
        M::FixArray(_) | M::Array16 | M::Array32 => "a list",
        M::FixMap(_) | M::Map16 | M::Map32 => "a map",
        _ => "a value of this type",
    }
}

pub(super) fn as_str(encoded: &[u8]) -> Option<&str> {
    rmp::decode::read_str_from_slice(encoded).ok().map(|(text, _)| text)
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.decode::<rmpv::ValueRef<'_>>() {
            Ok(value) if self.size() <= 1024 => write!(f, "{value}"),
            _ => write!(f, "({} bytes)", self.size()),
        }
    }
}
