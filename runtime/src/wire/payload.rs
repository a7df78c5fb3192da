//! One MessagePack value, still encoded.

use std::fmt;

use bytes::Bytes;
use rmp::Marker;
use serde::{Deserialize, Serialize};

use super::Malformed;
use super::limits::{DRIVER_FRAME, FrameLimits};
use super::scan::Scanner;
use crate::{Error, Result};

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

    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        rmp_serde::from_slice(&self.0).or_else(|_| {
            // Tracking the path is slow, so it waits until there is an error to explain.
            let mut deserializer = rmp_serde::Deserializer::from_read_ref(&self.0);
            serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
                let cause = error.inner().to_string();
                let cause = crate::text::clip(&cause, 300);
                match error.path().iter().next() {
                    Some(_) => {
                        let path = crate::text::quote(&error.path().to_string());
                        Error::invalid(format!("{path}: {cause}"))
                    }
                    None => Error::invalid(cause),
                }
            })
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
