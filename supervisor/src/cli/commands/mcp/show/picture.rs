//! Pictures that a model's provider will take. One that it refuses stays in the conversation, and
//! fails every request after it.

use std::io::Cursor;

use agentsd_runtime::wire::limits::MIB;
use image::codecs::jpeg::JpegEncoder;
use image::{GenericImageView, ImageFormat, ImageReader, ImageResult};

/// As base64, this is within the 5 MB that providers allow.
pub const LARGEST: usize = 3 * MIB;
const LONGEST_SIDE: u32 = 2000;
const QUALITY: u8 = 80;

pub struct Fitted {
    pub bytes: Vec<u8>,
    pub mime: &'static str,
    /// What was done to it, in words.
    pub change: Option<String>,
}

pub fn mime_of(bytes: &[u8]) -> Option<&'static str> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    let format = image::guess_format(bytes).ok();
    format.filter(|format| matches!(format, Png | Jpeg | Gif | WebP)).map(|it| it.to_mime_type())
}

/// Blocks.
pub fn fit(bytes: Vec<u8>) -> Result<Fitted, String> {
    match mime_of(&bytes).ok_or("its format is unknown")? {
        mime @ ("image/png" | "image/jpeg") => {
            decode(bytes, mime).map_err(|cause| cause.to_string())
        }
        mime if bytes.len() <= LARGEST => Ok(Fitted { bytes, mime, change: None }),
        _ => Err(format!("it has more than {LARGEST} bytes; convert it to PNG or JPEG")),
    }
}

fn decode(bytes: Vec<u8>, mime: &'static str) -> ImageResult<Fitted> {
    let picture = ImageReader::new(Cursor::new(&bytes)).with_guessed_format()?.decode()?;
    let (width, height) = picture.dimensions();
    if bytes.len() <= LARGEST && width.max(height) <= LONGEST_SIDE {
        return Ok(Fitted { bytes, mime, change: None });
    }
    let side = width.max(height).min(LONGEST_SIDE);
    let smaller = picture.thumbnail(side, side);
    let change = format!("{width}×{height}, shown at {}×{}", smaller.width(), smaller.height());
    let (mut bytes, mut mime) = (Vec::new(), mime);
    if mime == "image/png" {
        smaller.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
    }
    if bytes.is_empty() || bytes.len() > LARGEST {
        (bytes, mime) = (Vec::new(), "image/jpeg");
        JpegEncoder::new_with_quality(&mut bytes, QUALITY).encode_image(&smaller.into_rgb8())?;
    }
    Ok(Fitted { bytes, mime, change: Some(change) })
}
