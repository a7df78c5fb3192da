//! The screen's pixels.

use agentsd_runtime::Error;
use image::RgbImage;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{
    ConnectionExt, GetImageReply, ImageFormat, ImageOrder, Setup, VisualClass,
};

use super::fault::Outcome;
use super::server::Server;
use crate::region::{Rectangle, Region};

/// How the server lays out an image.
struct Encoding {
    pixel_bytes: usize,
    is_little_endian: bool,
    /// Of red, green and blue.
    masks: [u32; 3],
}

pub fn capture(server: &Server, region: Region) -> Outcome<(Rectangle, RgbImage)> {
    let place @ Rectangle { x, y, width, height } = region.on(server.size()?)?;
    let (x, y, format) = (x.cast_signed(), y.cast_signed(), ImageFormat::Z_PIXMAP);
    let image = server.connection.get_image(format, server.root, x, y, width, height, u32::MAX)?;
    let image = image.reply()?;
    // Every client is told of each change of the keymap, and those notices would pile up.
    server.sync()?;
    let pixels = Encoding::of(&image, server.connection.setup())
        .and_then(|it| it.decode(&image.data, place));
    let unreadable = || {
        let depth = image.depth;
        Error::unavailable(format!(
            "cannot read a screen of depth {depth}; use one of 16, 24 or 30"
        ))
    };
    Ok((place, pixels.ok_or_else(unreadable)?))
}

impl Encoding {
    fn of(image: &GetImageReply, setup: &Setup) -> Option<Self> {
        let format = setup.pixmap_formats.iter().find(|format| format.depth == image.depth)?;
        let depths = setup.roots.iter().flat_map(|screen| &screen.allowed_depths);
        let mut visuals = depths.flat_map(|depth| &depth.visuals);
        let visual = visuals.find(|visual| visual.visual_id == image.visual)?;
        let masks = [visual.red_mask, visual.green_mask, visual.blue_mask];
        let has_palette =
            ![VisualClass::TRUE_COLOR, VisualClass::DIRECT_COLOR].contains(&visual.class);
        (!has_palette && !masks.contains(&0) && format.bits_per_pixel >= 8).then(|| Self {
            pixel_bytes: usize::from(format.bits_per_pixel / 8),
            is_little_endian: setup.image_byte_order == ImageOrder::LSB_FIRST,
            masks,
        })
    }

    fn decode(&self, data: &[u8], Rectangle { width, height, .. }: Rectangle) -> Option<RgbImage> {
        let (columns, rows) = (usize::from(width), usize::from(height));
        // Rows are padded.
        let stride = Some(data.len() / rows).filter(|&it| it >= columns * self.pixel_bytes)?;
        let is_usual = self.pixel_bytes == 4
            && self.is_little_endian
            && self.masks == [0xff_0000, 0xff00, 0xff];
        let mut rgb = vec![0; 3 * columns * rows];
        for (from, to) in data.chunks(stride).zip(rgb.chunks_mut(3 * columns)) {
            let to = to.as_chunks_mut().0.iter_mut();
            if is_usual {
                for (to, &[blue, green, red, _]) in to.zip(from.as_chunks().0) {
                    *to = [red, green, blue];
                }
            } else {
                to.zip(from.chunks(self.pixel_bytes))
                    .for_each(|(to, from)| *to = self.colour(from));
            }
        }
        RgbImage::from_raw(width.into(), height.into(), rgb)
    }

    fn colour(&self, bytes: &[u8]) -> [u8; 3] {
        let append = |pixel: u32, &byte: &u8| pixel << 8 | u32::from(byte);
        let pixel = match self.is_little_endian {
            true => bytes.iter().rfold(0, append),
            false => bytes.iter().fold(0, append),
        };
        let share = |mask: u32| u64::from(pixel & mask) * 255 / u64::from(mask);
        self.masks.map(|mask| u8::try_from(share(mask)).unwrap_or(u8::MAX))
    }
}
