//! The body of the drill: faults on all its drivers at once, as fast as they recover.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::try_join_all;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::DRIVERS;
use super::daemon::Footprint;
use super::faults::{Dealt, Faults};
use super::load::Caller;
use super::story::Narrator;
use crate::cli::failure::Outcome;
use crate::cli::{human, progress};

/// Shuffled anew each time round, so that even a short storm has every kind. A freeze takes as long
/// as all the rest together.
const DECK: [Fault; 10] = {
    use Fault::{Freeze, Kill, Replace, ReplaceAndKill};
    [Kill, Kill, Kill, Kill, Kill, Replace, Replace, Replace, ReplaceAndKill, Freeze]
};
/// Short enough that some calls meet several faults in a row.
const LONGEST_LULL_MS: u64 = 30;
/// About as long as a replace takes.
const LONGEST_AMBUSH_MS: u64 = 10;
/// A call this old is left in peace, or on a slow machine the storm itself would time it out.
const OVERDUE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    Replace,
    ReplaceAndKill,
}

/// The daemon after a tenth of the storm, when its buffers have grown, and after all of it.
#[derive(Serialize)]
pub struct Footprints {
    pub early: Footprint,
    pub late: Footprint,
}

/// Deals one driver its faults.
struct Dealer {
    driver: &'static str,
    random: Rng,
    hand: Vec<Fault>,
    dealt: usize,
}

pub async fn blow(
    narrator: Narrator,
    faults: &Faults<'_>,
    caller: &Caller,
    seed: u64,
    end: Instant,
) -> Outcome<Footprints> {
    let drivers = DRIVERS.join(", ");
    narrator
        .begin("storm", &format!("Now all of it at once, as fast as they recover: {drivers}."))?;
    let (began, before, mut random) = (Instant::now(), faults.dealt(), Rng::with_seed(seed));
    let mut dealers =
        DRIVERS.map(|driver| Dealer { driver, random: random.fork(), hand: Vec::new(), dealt: 0 });
    let mut leg = async |until, least| {
        let dealers = dealers.iter_mut();
        try_join_all(dealers.map(|dealer| dealer.deal(faults, caller, until, least))).await?;
        faults.daemon.footprint().await
    };
    let both_legs = async {
        let early = leg(began + (end - began) / 10, 1).await?;
        Outcome::Ok(Footprints { early, late: leg(end, DECK.len()).await? })
    };
    let so_far = || {
        let (counts, left) = (caller.tally.counts(), (end - Instant::now()).as_secs_f64());
        let [faults, calls] = [faults.dealt().total(), counts.calls].map(human::count);
        let (lost, twice, left) = (counts.lost, counts.run_twice, human::age(left));
        format!("{faults} faults, {calls} calls, {lost} lost, {twice} run twice; {left} to go")
    };
    let footprints = progress::during_changing(so_far, both_legs).await?;

    let Dealt { kill, freeze, replace } = faults.dealt();
    let [kills, freezes, replaces] =
        [kill - before.kill, freeze - before.freeze, replace - before.replace].map(human::count);
    let took = human::elapsed(began.elapsed());
    narrator
        .go_on(&format!("{kills} kills, {freezes} freezes and {replaces} replaces in {took}."))?;
    Ok(footprints)
}

impl Dealer {
    /// Goes on until `until` has passed and it has dealt `least` faults in all.
    async fn deal(
        &mut self,
        faults: &Faults<'_>,
        caller: &Caller,
        until: Instant,
        least: usize,
    ) -> Outcome {
        let mut serving = faults.serving(self.driver).await?;
        while Instant::now() < until || self.dealt < least {
            sleep(self.delay(LONGEST_LULL_MS)).await;
            caller.traffic.outwait(self.driver, OVERDUE).await;
            serving = match self.draw() {
                Fault::Kill => faults.kill(serving).await?,
                Fault::Freeze => faults.freeze(serving).await?,
                Fault::Replace => faults.replace(serving).await?,
                Fault::ReplaceAndKill => {
                    faults.replace_and_kill(serving, self.delay(LONGEST_AMBUSH_MS)).await?
                }
            };
        }
        Ok(())
    }

    fn draw(&mut self) -> Fault {
        if self.hand.is_empty() {
            self.hand.extend(DECK);
        }
        self.dealt += 1;
        self.hand.swap_remove(self.random.usize(..self.hand.len()))
    }

    fn delay(&mut self, longest_ms: u64) -> Duration {
        Duration::from_millis(self.random.u64(..=longest_ms))
    }
}
