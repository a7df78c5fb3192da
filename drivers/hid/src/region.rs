//! Parts of the screen.

use agentsd_runtime::{Error, Result};

/// As a call names it. What is left out reaches to the screen's edge.
#[derive(Clone, Copy, Default)]
pub struct Region {
    pub x: Option<i64>,
    pub y: Option<i64>,
    pub width: Option<u32>,
    pub height: Option<u32>,
}

/// Not empty, and wholly on the screen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rectangle {
    pub x: u16,
    pub y: u16,
    pub width: u16,
    pub height: u16,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub width: u16,
    pub height: u16,
}

impl Region {
    pub fn on(self, screen: Size) -> Result<Rectangle> {
        let (x, width) = span(("x", self.x), ("width", self.width), screen.width, screen)?;
        let (y, height) = span(("y", self.y), ("height", self.height), screen.height, screen)?;
        Ok(Rectangle { x, y, width, height })
    }
}

fn span(
    (axis, start): (&str, Option<i64>),
    (side, length): (&str, Option<u32>),
    end: u16,
    screen: Size,
) -> Result<(u16, u16)> {
    let start = start.unwrap_or(0);
    let Some(start) = u16::try_from(start).ok().filter(|&start| start < end) else {
        let last = end.saturating_sub(1);
        return Err(Error::invalid(format!(
            "`{axis}` is {start}, which is off the screen of {screen}; it may be 0 to {last}"
        )));
    };
    let room = end - start;
    match length.map_or(Ok(room), u16::try_from) {
        Ok(0) => Err(Error::invalid(format!("`{side}` is 0; leave it out to reach the edge"))),
        Ok(length) if length <= room => Ok((start, length)),
        _ => Err(Error::invalid(format!(
            "the region runs off the screen of {screen}; from `{axis}` {start}, `{side}` may be \
             {room} at most"
        ))),
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}×{}", self.width, self.height)
    }
}
