//! A database for each test, on one server for them all.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::server::Server;

static SERVER: LazyLock<Option<Server>> =
    LazyLock::new(|| Server::create().inspect(|server| server.control("start")));

#[derive(Clone)]
pub struct Database {
    pub server: &'static Server,
    pub name: String,
    /// What a driver is given.
    pub url: String,
}

impl Database {
    /// With none, the test should return: it has been reported as skipped.
    pub fn new() -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let Some(server) = &*SERVER else {
            let gap = "memory on PostgreSQL; install the package postgresql";
            assert!(std::env::var_os("AGENTSD_TESTS_NO_SKIPS").is_none(), "cannot test {gap}");
            // Not `eprintln!`, which the harness hides for a test that passes.
            let _ = std::io::stderr().write_all(format!("SKIPPED: {gap}\n").as_bytes());
            return None;
        };
        let name = format!("test{}", MADE.fetch_add(1, Relaxed));
        server.sql("postgres", &format!("CREATE DATABASE {name}"));
        Some(Self { server, url: server.url(&name), name })
    }

    pub fn sql(&self, statements: &str) -> String {
        self.server.sql(&self.name, statements)
    }
}

/// Makes a test on each back end of each of these functions, which take a started `Rig`.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        mod local {
            $(#[tokio::test]
            async fn $test() {
                super::$test(crate::rig::Rig::new().await).await;
            })+
        }

        mod postgres {
            $(#[tokio::test]
            async fn $test() {
                let Some(database) = crate::database::Database::new() else { return };
                super::$test(crate::rig::Rig::on(&database).await).await;
            })+
        }
    };
}
pub(crate) use on_both;
