//! How far a reader has come, so that it can go on with another daemon and repeat nothing.

use super::Range;

pub struct Bookmark {
    /// Where to go on if nothing has been shown.
    start: f64,
    /// The latest time that has been shown, and how many records had it.
    latest: Option<(f64, u64)>,
    /// How many of those have yet to come again.
    repeats: u64,
}

impl Bookmark {
    pub fn at(start: f64) -> Self {
        Self { start, latest: None, repeats: 0 }
    }

    /// Notes a record, and says whether it is new.
    pub fn pass(&mut self, time: f64) -> bool {
        match &mut self.latest {
            Some((latest, _)) if time == *latest && self.repeats > 0 => {
                self.repeats -= 1;
                return false;
            }
            Some((latest, count)) if time == *latest => *count += 1,
            Some((latest, _)) if time < *latest => {}
            _ => self.latest = Some((time, 1)),
        }
        true
    }

    /// What to ask for next.
    pub fn resume(&mut self, now: f64) -> Range {
        let (since, repeats) = self.latest.unwrap_or((self.start, 0));
        self.repeats = repeats;
        // The clock was set back, so a time would hide all that is new until it has caught up.
        if repeats > 0 && since > now {
            return Range { last: Some(0), since: None, follow: true };
        }
        Range { last: None, since: Some(since), follow: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_one_instant_are_neither_doubled_nor_lost() {
        let mut bookmark = Bookmark::at(5.0);
        assert_eq!(bookmark.resume(9.0).since, Some(5.0));
        assert_eq!([6.0, 7.0, 7.0].map(|time| bookmark.pass(time)), [true; 3]);
        assert_eq!(bookmark.resume(9.0).since, Some(7.0));
        assert!(!bookmark.pass(7.0));
        bookmark.resume(9.0);
        let news = [7.0, 7.0, 7.0, 8.0].map(|time| bookmark.pass(time));
        assert_eq!(news, [false, false, true, true]);
        assert_eq!(bookmark.resume(2.0).last, Some(0));
    }
}
