//! Waiting, always with a deadline.

use std::time::Duration;

/// Far more than anything takes on a busy machine, since only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// `what` completes the sentence "gave up waiting for".
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    until_some(what, async || holds().await.then_some(())).await;
}

pub async fn until_some<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    within(what, async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(BETWEEN_LOOKS).await,
            }
        }
    })
    .await
}
