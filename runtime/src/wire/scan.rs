//! Finds where MessagePack values end, and counts them, without building them.

use rmp::Marker;

use super::Malformed;
use super::limits::FrameLimits;

/// A position in encoded values, with the limits that still remain.
pub(super) struct Scanner<'a> {
    rest: &'a [u8],
    limits: FrameLimits,
    values: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8], limits: FrameLimits) -> Self {
        Self { rest: bytes, limits, values: 0 }
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next whole value, which lies inside `depth` arrays or maps.
    pub fn value(&mut self, depth: usize) -> Result<&'a [u8], Malformed> {
        let start = self.rest;
        self.skip(depth)?;
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Steps into an array or a map, and says how many values it holds. Steps over anything else.
    pub fn enter(&mut self) -> Result<Option<usize>, Malformed> {
        self.values += 1;
        if self.values > self.limits.values {
            return Err(Malformed::TooManyValues(self.limits.values));
        }
        let length = match Marker::from_u8(self.take(1)?[0]) {
            Marker::FixArray(n) => return Ok(Some(n.into())),
            Marker::Array16 => return self.number(2).map(Some),
            Marker::Array32 => return self.number(4).map(Some),
            Marker::FixMap(n) => return Ok(Some(usize::from(n) * 2)),
            Marker::Map16 => return Ok(Some(self.number(2)? * 2)),
            Marker::Map32 => return Ok(Some(self.number(4)?.saturating_mul(2))),
            Marker::Reserved => return Err(Malformed::Shape("it is not MessagePack")),
            Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => {
                0
            }
            Marker::U8 | Marker::I8 => 1,
            Marker::U16 | Marker::I16 | Marker::FixExt1 => 2,
            Marker::FixExt2 => 3,
            Marker::U32 | Marker::I32 | Marker::F32 => 4,
            Marker::FixExt4 => 5,
            Marker::U64 | Marker::I64 | Marker::F64 => 8,
            Marker::FixExt8 => 9,
            Marker::FixExt16 => 17,
            Marker::FixStr(n) => n.into(),
            Marker::Str8 | Marker::Bin8 => self.number(1)?,
            Marker::Str16 | Marker::Bin16 => self.number(2)?,
            Marker::Str32 | Marker::Bin32 => self.number(4)?,
            Marker::Ext8 => self.number(1)? + 1,
            Marker::Ext16 => self.number(2)? + 1,
            Marker::Ext32 => self.number(4)?.saturating_add(1),
        };
        self.take(length)?;
        Ok(None)
    }

    fn skip(&mut self, depth: usize) -> Result<(), Malformed> {
        let Some(inner) = self.enter()? else { return Ok(()) };
        if depth >= self.limits.depth {
            return Err(Malformed::TooDeep(self.limits.depth));
        }
        (0..inner).try_for_each(|_| self.skip(depth + 1))
    }

    fn number(&mut self, width: usize) -> Result<usize, Malformed> {
        Ok(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..length).ok_or(Malformed::Shape("it ends in the middle of a value"))
    }
}
