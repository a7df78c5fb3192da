//! From an agent's PNG or JPEG to the few pixels that a terminal can show.

use std::io::Cursor;

use agentsd_runtime::syscalls::display::Picture;
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Error, Result, text};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

const LONGEST_SIDE: u32 = 16_384;
/// An 8K screen with alpha fits.
const DECODED_BYTES: u64 = 128 * MIB as u64;
/// More than a terminal has cells for, and less than an item holds.
const SHRUNK_SIDE: u32 = 200;

/// Takes long, so it is for a worker.
pub fn shrink(data: &[u8], format: Option<&str>) -> Result<Picture> {
    let format = format_of(data, format)?;
    let reader = ImageReader::with_format(Cursor::new(data), format);
    let mut decoder = reader.into_decoder().map_err(refusal)?;
    let (width, height) = decoder.dimensions();
    if width.max(height) > LONGEST_SIDE || decoder.total_bytes() > DECODED_BYTES {
        return Err(enormous(&format!("has {width}×{height} pixels")));
    }
    if format == ImageFormat::Jpeg && !is_whole_jpeg(data) {
        return Err(Error::invalid("the picture is damaged: it ends too early"));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(refusal)?;
    if width.max(height) > SHRUNK_SIDE {
        image = image.thumbnail(SHRUNK_SIDE, SHRUNK_SIDE);
    }
    let mut image = DynamicImage::from(image.into_rgba8());
    image.apply_orientation(orientation);
    let is_turned = (image.width() > image.height()) != (width > height);
    let (full_width, full_height) = if is_turned { (height, width) } else { (width, height) };
    let (width, height) = (image.width(), image.height());
    Ok(Picture { width, height, pixels: image.into_bytes().into(), full_width, full_height })
}

fn format_of(data: &[u8], named: Option<&str>) -> Result<ImageFormat> {
    let is_known = |format: &ImageFormat| matches!(format, ImageFormat::Png | ImageFormat::Jpeg);
    let named = named.map(|name| {
        let format =
            ImageFormat::from_extension(name).or_else(|| ImageFormat::from_mime_type(name));
        format.filter(is_known).ok_or_else(|| {
            let name = text::quote(name);
            Error::invalid(format!("there is no format {name}; the choices are png, jpeg"))
        })
    });
    match (named.transpose()?, image::guess_format(data).ok().filter(is_known)) {
        (_, None) => Err(Error::invalid(
            "`data` is neither a PNG nor a JPEG; give the bytes of such a file, and not its path",
        )),
        (Some(named), Some(found)) if named != found => Err(Error::invalid(format!(
            "`data` is {}, and not {}; leave `format` out",
            found.to_mime_type(),
            named.to_mime_type()
        ))),
        (_, Some(found)) => Ok(found),
    }
}

/// The decoder fills in what is missing, and says nothing.
fn is_whole_jpeg(data: &[u8]) -> bool {
    const SCAN: u8 = 0xda;
    const END: [u8; 2] = [0xff, 0xd9];
    // Segments are skipped whole, since one may hold a thumbnail with an end of its own.
    let mut rest = data.get(2..).unwrap_or_default();
    while let &[0xff, marker, high, low, ..] = rest
        && marker != SCAN
    {
        let size =
            if marker == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(size..).unwrap_or_default();
    }
    rest.windows(2).rev().any(|pair| pair == END)
}

fn refusal(cause: ImageError) -> Error {
    match cause {
        ImageError::Limits(_) => enormous("is enormous"),
        cause => Error::invalid(format!("the picture is damaged: {}", cause.to_string().trim())),
    }
}

fn enormous(how: &str) -> Error {
    Error::too_large(format!(
        "the picture {how}; the limits are {LONGEST_SIDE} pixels a side and {} MiB decoded, so \
         scale it down",
        DECODED_BYTES / MIB as u64
    ))
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::Code;
    use image::{Rgb, RgbImage};

    use super::*;

    fn encoded(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
        let mut file = Cursor::new(Vec::new());
        RgbImage::from_pixel(width, height, Rgb([250, 0, 0])).write_to(&mut file, format).unwrap();
        file.into_inner()
    }

    #[test]
    fn keeps_the_shape_and_the_colour() {
        for (full, format, name, expected) in [
            ((3, 2), ImageFormat::Png, None, (3, 2)),
            ((400, 20), ImageFormat::Jpeg, Some("JPG"), (200, 10)),
            ((1, 5000), ImageFormat::Png, Some("image/png"), (1, 200)),
        ] {
            let picture = shrink(&encoded(full.0, full.1, format), name).unwrap();
            assert_eq!((picture.width, picture.height), expected);
            assert_eq!((picture.full_width, picture.full_height), full);
            assert!(matches!(picture.pixels[..4], [240..=255, 0..10, 0..10, 255]));
        }
    }

    #[test]
    fn a_file_that_is_cut_short_is_invalid() {
        // The last 16 bytes of a PNG hold no pixels.
        for (format, spare) in [(ImageFormat::Png, 20), (ImageFormat::Jpeg, 0)] {
            let file = encoded(16, 16, format);
            for length in 0..file.len() - spare {
                let code = shrink(&file[..length], None).map(drop).map_err(|error| error.code);
                assert_eq!(code, Err(Code::Invalid), "{format:?} of {length} bytes");
            }
        }
    }
}
