//! Makes HTTP requests to a server of the drill's own, which counts each POST that reaches it.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use agentsd_runtime::syscalls::network;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{Caller, Worker};
use crate::cli::commands::drill::tally::Effects;

/// After so many, the server's counts are checked and forgotten.
const POSTS: usize = 64;
const LONGEST_HEAD: u64 = 4096;

/// Answers each request with its path.
#[derive(Clone)]
pub struct Website {
    pub address: SocketAddr,
    /// By path, of those that are yet to be checked. An interrupted POST may come later still.
    posts: Arc<Mutex<BTreeMap<String, u64>>>,
}

pub struct Requests {
    site: Website,
    number: usize,
    last_page: u64,
    posted: BTreeMap<String, Effects>,
}

impl Website {
    pub async fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let site = Self { address: listener.local_addr()?, posts: Arc::default() };
        let served = site.clone();
        tokio::spawn(async move {
            loop {
                if let Ok((socket, _)) = listener.accept().await {
                    tokio::spawn(served.clone().serve(socket));
                }
            }
        });
        Ok(site)
    }

    /// No request has a body.
    async fn serve(self, socket: TcpStream) -> Option<()> {
        let mut socket = BufReader::new(socket);
        loop {
            let (mut head, mut request) = (String::new(), (&mut socket).take(LONGEST_HEAD));
            while !head.ends_with("\r\n\r\n") {
                request.read_line(&mut head).await.ok().filter(|&count| count > 0)?;
            }
            let path = head.split(' ').nth(1)?;
            if head.starts_with("POST ") {
                self.posts.lock().entry(path.to_owned()).and_modify(|count| *count += 1);
            }
            let answer = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{path}", path.len());
            socket.write_all(answer.as_bytes()).await.ok()?;
        }
    }
}

impl Requests {
    pub fn new(number: usize, site: &Website) -> Self {
        Self { site: site.clone(), number, last_page: 0, posted: BTreeMap::new() }
    }

    async fn post_and_get(&mut self, caller: &Caller) {
        self.last_page += 1;
        let path = format!("/{}/{}", self.number, self.last_page);
        let url = format!("http://{}{path}", self.site.address);
        let get = network::Request { url, ..Default::default() };
        self.site.posts.lock().insert(path.clone(), 0);
        let post = network::Request { method: Some("POST".into()), ..get.clone() };
        self.posted.entry(path.clone()).or_default().add(caller.call_once(post).await.is_some());
        if caller.call(get).await.is_some_and(|answer| *answer.body != *path.as_bytes()) {
            caller.tally.lost(1, format_args!("the GET of {path} had another's answer"));
        }
    }
}

impl Worker for Requests {
    async fn step(&mut self, caller: &Caller) {
        if self.posted.len() >= POSTS {
            self.check(caller).await
        } else {
            self.post_and_get(caller).await
        }
    }

    async fn check(&mut self, caller: &Caller) {
        for (path, effects) in std::mem::take(&mut self.posted) {
            let count = self.site.posts.lock().remove(&path).unwrap_or(0);
            caller.tally.compare(format_args!("the POST to {path}"), effects, count);
        }
    }
}
