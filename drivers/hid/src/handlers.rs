//! The four calls. Each takes its place at the seat before its first wait.

use agentsd_runtime::Result;
use agentsd_runtime::driver::{Call, Driver, Start, Workers};
use agentsd_runtime::syscalls::Empty;
use agentsd_runtime::syscalls::hid::{
    self, Capture, Handlers, Keyboard, Mouse, Ocr, Picture, Recognized,
};

use crate::desktop::Caller;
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

/// Letting go fails only where the server has gone, and the keys with it.
impl Driver for Hid {
    const FOLLOWS_SESSIONS: bool = true;

    async fn session_ended(&self, session: u64) {
        let _ = self.seat.run(move |desktop| desktop.let_go(Some(session))).await;
    }

    async fn drain(&self) -> Result<()> {
        self.seat.run(|desktop| desktop.hand_over()).await.or(Ok(()))
    }

    async fn last_drain(&self) -> Result<()> {
        self.seat.run(|desktop| desktop.let_go(None)).await.or(Ok(()))
    }
}

impl Handlers for Hid {
    async fn capture(&self, args: Capture, _: &mut Call<Capture>) -> Result<Picture> {
        let Capture { x, y, width, height, max_width } = args;
        let (region, max_width) =
            (Region { x, y, width, height }, picture::check_width(max_width)?);
        let (_, pixels) = self.seat.run(move |desktop| desktop.capture(region)).await?;
        self.encoders.run(move || picture::encode(pixels, max_width)).await
    }

    async fn mouse(&self, args: Mouse, call: &mut Call<Mouse>) -> Result<Empty> {
        let gesture = Gesture::of(&args)?;
        let (caller, _waiting) = Caller::new(call.session());
        self.seat.run(move |desktop| desktop.point(&gesture, &caller)).await?;
        Ok(Empty {})
    }

    async fn keyboard(&self, args: Keyboard, call: &mut Call<Keyboard>) -> Result<Empty> {
        let keystrokes = Keystrokes::of(&args)?;
        let (caller, _waiting) = Caller::new(call.session());
        self.seat.run(move |desktop| desktop.strike(&keystrokes, &caller)).await?;
        Ok(Empty {})
    }

    async fn ocr(&self, args: Ocr, _: &mut Call<Ocr>) -> Result<Recognized> {
        let Ocr { x, y, width, height, language } = args;
        let (region, language) = (Region { x, y, width, height }, Language::new(language)?);
        let ticket = self.tesseract.ticket()?;
        let (place, pixels) = self.seat.run(move |desktop| desktop.capture(region)).await?;
        let page = self.encoders.run(move || Ok(picture::Page::of(&pixels, place))).await?;
        ticket.read(&page, &language).await
    }
}
