//! Protocol 1, as bytes.

use agentsd_tests::Daemon;

#[tokio::test]
async fn a_greeted_connection_serves() {
    Daemon::with_defaults().await.raw().await.is_quiet().await;
}
