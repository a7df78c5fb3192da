//! `network.request`: one hop after another until a response is final, and then its body.

mod body;
mod credentials;
mod decoder;
mod hop;
mod link;
mod pool;

use std::collections::BTreeMap;
use std::time::Duration;

use agentsd_runtime::driver::Call;
use agentsd_runtime::hosts::Hosts;
use agentsd_runtime::syscalls::network::{Part, Request, Response};
use agentsd_runtime::wire::limits::{DEFAULT_DEADLINE, MIB, RESULT_DATA};
use agentsd_runtime::{Code, Data, Error, Result};
use body::Body;
use hop::Hop;
use hyper::HeaderMap;
use hyper::body::Incoming;
use hyper::header::SET_COOKIE;
pub use pool::Pool;

use crate::accounts::Account;

/// As in browsers.
const MOST_REDIRECTS: usize = 20;

pub async fn request(
    account: &Account,
    args: Request,
    call: &mut Call<Request>,
) -> Result<Response> {
    let (is_stream, follows) = (args.stream == Some(true), args.follow_redirects != Some(false));
    let default = (!is_stream && !call.has_deadline()).then_some(DEFAULT_DEADLINE);
    let patience = args.timeout.map(seconds).transpose()?.or(default);
    let hop = Hop::first(args)?;
    if !hop.is_repeatable() {
        call.fate()?.stay();
        if call.is_repeat() {
            return Err(Error::interrupted(format!(
                "network.request did not finish: the network driver died during a {} to {}; it \
                 may have taken effect",
                hop.method(),
                hop.target
            )));
        }
    }

    let (_charge, target) = (account.charge_outgoing()?, hop.target.clone());
    let exchange = async {
        let pool = account.pool(Hosts::new(&call.grant().hosts));
        let (hop, response) = fetch(&pool, hop, follows, call).await?;
        let (mut head, incoming) = response.into_parts();
        let body = Body::new(&hop, &mut head, incoming);
        let (status, headers) = (head.status.as_u16(), as_text(&head.headers));
        let response = Response { status, headers, body: Data::default(), url: hop.url.into() };
        if is_stream {
            stream(response, body, call).await
        } else {
            gather(response, body, account, call).await
        }
    };
    let Some(patience) = patience else { return exchange.await };
    tokio::time::timeout(patience, exchange).await.map_err(|_| {
        Error::timeout(format!(
            "the request to {target} did not end within {patience:?}, and may have taken effect; \
             `timeout` allows it longer"
        ))
    })?
}

fn seconds(timeout: f64) -> Result<Duration> {
    let timeout = Duration::try_from_secs_f64(timeout).ok().filter(|timeout| !timeout.is_zero());
    timeout.ok_or_else(|| Error::invalid("`timeout` must be a number of seconds, above 0"))
}

/// The final response, and the hop that it answers.
async fn fetch(
    pool: &Pool,
    mut hop: Hop,
    follows: bool,
    call: &Call<Request>,
) -> Result<(Hop, hyper::Response<Incoming>)> {
    let first = hop.target.clone();
    let mut previous = None;
    for _ in 0..=MOST_REDIRECTS {
        let send = async {
            pool.dialer().check_host(&hop.target)?;
            let secrets = credentials::headers(&call.grant().credentials, &hop, &first)?;
            pool.send(&hop, secrets).await
        };
        let response = send.await.map_err(|error| match &previous {
            None => error,
            Some(previous) => Error {
                // `unavailable` would promise that nothing had been sent.
                code: if error.code == Code::Unavailable { Code::Io } else { error.code },
                message: format!("after a redirect from {previous}: {}", error.message),
                errno: error.errno,
            },
        })?;
        previous = Some(hop.target.clone());
        if !follows || !hop.redirect(response.status(), response.headers())? {
            return Ok((hop, response));
        }
    }
    Err(Error::too_large(format!(
        "{first} led through more than {MOST_REDIRECTS} redirects; to see the first, set \
         `follow_redirects` to false"
    )))
}

async fn stream(response: Response, mut body: Body, call: &mut Call<Request>) -> Result<Response> {
    let Response { status, headers, url, .. } = response.clone();
    let head = Part { status: Some(status), headers: Some(headers), url: Some(url), data: None };
    call.send(head, ()).await?;
    while let Some(piece) = body.next().await? {
        call.send(Part { data: Some(piece.into()), ..Part::default() }, ()).await?;
    }
    Ok(response)
}

async fn gather(
    mut response: Response,
    mut body: Body,
    account: &Account,
    call: &mut Call<Request>,
) -> Result<Response> {
    let too_large = || {
        let limit = RESULT_DATA.div_ceil(MIB);
        Error::too_large(format!("the body has more than the {limit} MiB that fit; use `stream`"))
    };
    if body.least_size() > RESULT_DATA as u64 {
        return Err(too_large());
    }
    let mut charge = account.charge_bytes(0)?;
    while let Some(piece) = body.next().await? {
        if response.body.len() + piece.len() > RESULT_DATA {
            return Err(too_large());
        }
        charge.merge(account.charge_bytes(piece.len())?);
        response.body.0.extend_from_slice(&piece);
    }
    call.keep_until_answered(charge);
    Ok(response)
}

/// A repeated header is joined with commas. Cookies hold commas, so they get a line each.
fn as_text(headers: &HeaderMap) -> BTreeMap<String, String> {
    let text = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => bytes.iter().copied().map(char::from).collect(),
    };
    let join = |name| {
        let values = headers.get_all(name).iter().map(|value| text(value.as_bytes()));
        values.collect::<Vec<_>>().join(if name == SET_COOKIE { "\n" } else { ", " })
    };
    headers.keys().map(|name| (name.to_string(), join(name))).collect()
}

/// A failure of the exchange with `target`, in the words of its deepest cause.
fn explain(target: &crate::dial::Target, failure: &(dyn std::error::Error + 'static)) -> Error {
    let causes = || std::iter::successors(Some(failure), |cause| cause.source());
    if let Some(ours) = causes().find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let errno = causes().find_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error());
    let cause = causes().last().unwrap_or(failure).to_string();
    // An HTTP/2 peer may add words of its own.
    let cause = agentsd_runtime::text::clip(&cause, 200);
    Error { errno, ..Error::io(format!("the exchange with {target} broke off: {cause}")) }
}
