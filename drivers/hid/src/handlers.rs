//! The four calls. Each takes its place at the seat before its first wait.

use agentsd_runtime::Result;
use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::Empty;
use agentsd_runtime::syscalls::hid::{
    Capture, Handlers, KeyAction, Keyboard, Mouse, MouseAction, Ocr, Picture, Recognized,
};

use crate::gesture::Gesture;
use crate::keys::Keystrokes;
use crate::ocr::Language;
use crate::region::Region;
use crate::{Hid, picture};

impl Handlers for Hid {
    async fn capture(&self, args: Capture, call: &mut Call<Capture>) -> Result<Picture> {
        let Capture { x, y, width, height, max_width } = args;
        let (region, max_width) =
            (Region { x, y, width, height }, picture::check_width(max_width)?);
        let (_, pixels) = self.seat.serve(call, move |desktop, _| desktop.capture(region)).await?;
        self.encoders.run(move || picture::encode(pixels, max_width)).await
    }

    async fn mouse(&self, args: Mouse, call: &mut Call<Mouse>) -> Result<Empty> {
        let gesture = Gesture::of(&args)?;
        if args.action == MouseAction::Down {
            self.seat.note_holder(call.session());
        }
        self.seat.serve(call, move |desktop, caller| desktop.point(&gesture, caller)).await?;
        Ok(Empty {})
    }

    async fn keyboard(&self, args: Keyboard, call: &mut Call<Keyboard>) -> Result<Empty> {
        let keystrokes = Keystrokes::of(&args)?;
        if args.action == Some(KeyAction::Down) {
            self.seat.note_holder(call.session());
        }
        self.seat.serve(call, move |desktop, caller| desktop.strike(&keystrokes, caller)).await?;
        Ok(Empty {})
    }

    async fn ocr(&self, args: Ocr, call: &mut Call<Ocr>) -> Result<Recognized> {
        let Ocr { x, y, width, height, language } = args;
        let (region, language) = (Region { x, y, width, height }, Language::new(language)?);
        let ticket = self.tesseract.ticket()?;
        let (place, pixels) =
            self.seat.serve(call, move |desktop, _| desktop.capture(region)).await?;
        let page = self.encoders.run(move || Ok(picture::Page::of(&pixels, place))).await?;
        ticket.read(&page, &language).await
    }
}
