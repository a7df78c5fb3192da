//! Which calls wait for which driver, and for how long they have.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

const GLANCE: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Traffic {
    last_number: Cell<u64>,
    open: RefCell<BTreeMap<u64, (&'static str, Instant)>>,
    longest: RefCell<BTreeMap<&'static str, Duration>>,
}

impl Traffic {
    /// Times `call`, which must be awaited to its end.
    pub async fn watch<T>(&self, driver: &'static str, call: impl Future<Output = T>) -> T {
        let (number, began) = (self.last_number.get() + 1, Instant::now());
        self.last_number.set(number);
        self.open.borrow_mut().insert(number, (driver, began));
        let answer = call.await;
        self.open.borrow_mut().remove(&number);
        let mut longest = self.longest.borrow_mut();
        let longest = longest.entry(driver).or_default();
        *longest = began.elapsed().max(*longest);
        answer
    }

    pub fn open_calls(&self, driver: &str) -> usize {
        self.open.borrow().values().filter(|(theirs, _)| *theirs == driver).count()
    }

    /// The longest wait that has ended since this was last asked.
    pub fn take_longest(&self, driver: &str) -> Duration {
        self.longest.borrow_mut().remove(driver).unwrap_or_default()
    }

    /// Waits for the calls to `driver` that are at least `age` old now.
    pub async fn outwait(&self, driver: &str, age: Duration) {
        let now = Instant::now();
        let is_old = |&(theirs, began): &(&str, Instant)| theirs == driver && began + age <= now;
        while self.open.borrow().values().any(is_old) {
            sleep(GLANCE).await;
        }
    }
}
