//! What is made of the screen's pixels: a PNG for the caller, or a page for Tesseract.

use agentsd_runtime::syscalls::hid::{Picture, Word};
use agentsd_runtime::wire::limits::{MIB, RESULT_DATA};
use agentsd_runtime::{Error, Result};
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder, RgbImage, imageops};

use crate::region::Rectangle;

/// A screen with more pixels has large letters already.
const MOST_ENLARGED: usize = 2560 * 1600;

pub fn check_width(max_width: Option<u32>) -> Result<u32> {
    match max_width {
        Some(0) => Err(Error::invalid("`max_width` is 0; leave it out for the full size")),
        _ => Ok(max_width.unwrap_or(u32::MAX)),
    }
}

pub fn encode(mut pixels: RgbImage, max_width: u32) -> Result<Picture> {
    let (full_width, full_height) = pixels.dimensions();
    if max_width < full_width {
        // Each side is under 65,536, so this cannot overflow.
        let height = ((full_height * max_width + full_width / 2) / full_width).max(1);
        pixels = imageops::resize(&pixels, max_width, height, imageops::FilterType::Triangle);
    }
    let (mut data, (width, height)) = (Vec::new(), pixels.dimensions());
    PngEncoder::new_with_quality(&mut data, CompressionType::Fast, FilterType::Adaptive)
        .write_image(&pixels, width, height, ExtendedColorType::Rgb8)
        .map_err(|cause| Error::internal(format!("cannot make a PNG: {cause}")))?;
    if data.len() > RESULT_DATA {
        return Err(Error::too_large(format!(
            "the picture takes over {} MiB; set `max_width`, or capture a region",
            RESULT_DATA.div_ceil(MIB)
        )));
    }
    let scale = f64::from(width) / f64::from(full_width);
    Ok(Picture { data: data.into(), format: "png".into(), width, height, scale })
}

/// Part of the screen, in grey and enlarged, since Tesseract is made for the large letters of a scan.
pub struct Page {
    /// A PGM file.
    pub file: Vec<u8>,
    place: Rectangle,
    zoom: u32,
}

impl Page {
    pub fn of(pixels: &RgbImage, place: Rectangle) -> Self {
        let mut grey: Vec<u8> = pixels.as_chunks().0.iter().map(brightness).collect();
        let zoom = if grey.len() <= MOST_ENLARGED { 2 } else { 1 };
        if zoom == 2 {
            grey = doubled(&grey, place.width.into());
        }
        let header = format!("P5 {} {} 255\n", pixels.width() * zoom, pixels.height() * zoom);
        Self { file: [header.as_bytes(), &grey].concat(), place, zoom }
    }

    pub fn to_screen(&self, word: Word) -> Word {
        Word {
            x: word.x / self.zoom + u32::from(self.place.x),
            y: word.y / self.zoom + u32::from(self.place.y),
            width: word.width.div_ceil(self.zoom),
            height: word.height.div_ceil(self.zoom),
            ..word
        }
    }
}

fn brightness(&[red, green, blue]: &[u8; 3]) -> u8 {
    (77 * u16::from(red) + 150 * u16::from(green) + 29 * u16::from(blue)).to_be_bytes()[0]
}

/// Puts the mean of its neighbours between each two pixels.
fn doubled(grey: &[u8], width: usize) -> Vec<u8> {
    let mut wide = Vec::with_capacity(2 * grey.len());
    for row in grey.chunks(width) {
        for (x, &pixel) in row.iter().enumerate() {
            wide.extend_from_slice(&[pixel, pixel.midpoint(*row.get(x + 1).unwrap_or(&pixel))]);
        }
    }
    let rows: Vec<_> = wide.chunks(2 * width).collect();
    let mut page = Vec::with_capacity(2 * wide.len());
    for (y, &row) in rows.iter().enumerate() {
        page.extend_from_slice(row);
        page.extend(row.iter().zip(*rows.get(y + 1).unwrap_or(&row)).map(|(a, &b)| a.midpoint(b)));
    }
    page
}
