//! Drives the real [`Machine`](super::Machine) through seeded random orderings of everything that can
//! happen to it, and checks the promises and the bounds after each step.
//!
//! - [`world`] is the clock and the dice. It stands where the actor does.
//! - [`process`] is a driver, with a store that outlives it. [`workload`] is what agents ask of it.
//! - [`ledger`] sees every event and effect, and says when a promise is broken.
//!
//! `SIMULATION_FAULTS=N` runs until N faults have been dealt, from the seed `SIMULATION_SEED` on.

mod faults;
mod ledger;
mod process;
mod workload;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use world::World;

const FAULTS_BY_DEFAULT: u64 = 10_000;

/// How often each fault was dealt, and each outcome seen.
type Tally = BTreeMap<&'static str, u64>;

#[test]
fn no_ordering_breaks_a_promise() {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let wanted = setting("SIMULATION_FAULTS").unwrap_or(FAULTS_BY_DEFAULT);
    let first_seed = setting("SIMULATION_SEED").unwrap_or(0);
    let (mut faults, mut outcomes, mut seed) = (Tally::new(), Tally::new(), first_seed);
    while faults.values().sum::<u64>() < wanted {
        let mut world = World::new(seed, wanted == 1);
        let ran = catch_unwind(AssertUnwindSafe(|| world.run(&mut faults, &mut outcomes)));
        assert!(
            ran.is_ok(),
            "seed {seed} failed; SIMULATION_SEED={seed} SIMULATION_FAULTS=1 traces it"
        );
        seed += 1;
    }
    let (seeds, dealt) = (seed - first_seed, faults.values().sum::<u64>());
    println!("{seeds} seeds, {dealt} faults: {faults:#?}\noutcomes: {outcomes:#?}");

    // A simulation that never got to the hard cases would pass too.
    if wanted >= FAULTS_BY_DEFAULT {
        for outcome in ledger::OUTCOMES {
            assert!(outcomes.contains_key(outcome), "no run came to: {outcome}");
        }
    }
}
