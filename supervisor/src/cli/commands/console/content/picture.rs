//! A picture in half blocks: each cell is two pixels, one above the other.

use agentsd_runtime::syscalls::display::Picture;
use image::{DynamicImage, Pixel, Rgba, RgbaImage};
use ratatui::style::{Color, Style};
use ratatui::text::Span;

use super::Canvas;
use crate::cli::commands::console::rows::Row;
use crate::cli::commands::console::theme::{Colours, FAINT};

const SHADES: [&str; 5] = [" ", "░", "▒", "▓", "█"];
/// The steps of each channel in the 256 colours.
const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];

pub fn caption(picture: &Picture) -> String {
    format!("picture, {}×{}", picture.full_width, picture.full_height)
}

pub fn rows(picture: &Picture, canvas: Canvas) -> Vec<Row> {
    let caption = Span::styled(caption(picture), FAINT).into();
    let Some(mut image) =
        RgbaImage::from_raw(picture.width, picture.height, picture.pixels.to_vec())
    else {
        return vec![caption];
    };
    let [width, height] =
        [canvas.width, 2 * canvas.height].map(|side| u32::try_from(side.max(1)).unwrap_or(1));
    if image.width() > width || image.height() > height {
        image = DynamicImage::from(image).thumbnail(width, height).into_rgba8();
    }
    let opaque = |x, y| image.get_pixel_checked(x, y).copied().filter(|pixel| pixel[3] >= 128);
    let row = |y| -> Row {
        (0..image.width()).map(|x| cell(opaque(x, y), opaque(x, y + 1), canvas.colours)).collect()
    };
    (0..image.height()).step_by(2).map(row).chain([caption]).collect()
}

fn cell(upper: Option<Rgba<u8>>, lower: Option<Rgba<u8>>, colours: Colours) -> Span<'static> {
    if colours == Colours::None {
        let light = [upper, lower].into_iter().flatten().map(|p| usize::from(p.to_luma()[0]));
        return Span::raw(SHADES[light.sum::<usize>() * SHADES.len() / 512]);
    }
    let colour = |Rgba([red, green, blue, _]): Rgba<u8>| match colours {
        Colours::True => Color::Rgb(red, green, blue),
        _ => Color::Indexed(nearest([red, green, blue])),
    };
    match (upper.map(colour), lower.map(colour)) {
        (Some(upper), Some(lower)) => Span::styled("▀", Style::new().fg(upper).bg(lower)),
        (Some(upper), None) => Span::styled("▀", upper),
        (None, Some(lower)) => Span::styled("▄", lower),
        (None, None) => Span::raw(" "),
    }
}

/// Of the colour cube and the ramp of greys.
fn nearest(rgb: [u8; 3]) -> u8 {
    let step = |channel: u8| (0..6).min_by_key(|&i| LEVELS[usize::from(i)].abs_diff(channel));
    let steps: [u8; 3] = rgb.map(|channel| step(channel).unwrap_or(0));
    let in_cube =
        (16 + 36 * steps[0] + 6 * steps[1] + steps[2], steps.map(|i| LEVELS[usize::from(i)]));
    let greys = (0..24).map(|i| (232 + i, [8 + 10 * i; 3]));
    let distance = |(_, other): &(u8, [u8; 3])| -> u32 {
        rgb.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(*b)).pow(2)).sum()
    };
    greys.chain([in_cube]).min_by_key(distance).unwrap_or(in_cube).0
}
