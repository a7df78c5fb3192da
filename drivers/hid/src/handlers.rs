//! The four calls. Each takes its place at the seat before its first wait.

use agentsd_runtime::Result;
use agentsd_runtime::driver::{Call, Driver, Start, Workers};
use agentsd_runtime::syscalls::Empty;
use agentsd_runtime::syscalls::hid::{
    self, Capture, Handlers, KeyAction, Keyboard, Mouse, MouseAction, Ocr, Picture, Recognized,
};

use crate::gesture::Gesture;
use crate::keys::Keystrokes;
use crate::ocr::{Language, Tesseract};
use crate::picture;
use crate::region::Region;
use crate::seat::Seat;

const ENCODERS: u32 = 2;

pub struct Hid {
    seat: Seat,
    /// So that the next call need not wait while a picture is packed.
    encoders: Workers,
    tesseract: Tesseract,
}

impl Hid {
    pub async fn start(start: Start) -> Result<Self> {
        start.refuse_settings(hid::FAMILY)?;
        let (encoders, tesseract) = (Workers::new(ENCODERS), Tesseract::default());
        Ok(Self { seat: Seat::take(start).await?, encoders, tesseract })
    }
}

impl Driver for Hid {
    const FOLLOWS_SESSIONS: bool = true;

    async fn session_ended(&self, session: u64) {
        self.seat.end_session(session);
    }

    async fn drain(&self) -> Result<()> {
        self.seat.hand_over().await
    }

    async fn last_drain(&self) -> Result<()> {
        // It fails only where the server has gone, and the keys with it.
        self.seat.leave().await.or(Ok(()))
    }
}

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
