//! The calls.

use agentsd_runtime::Result;
use agentsd_runtime::driver::Call;
use agentsd_runtime::hosts::Hosts;
use agentsd_runtime::syscalls::Empty;
use agentsd_runtime::syscalls::network::{
    Availability, Available, Close, Handlers, Listen, OpenConn, Protocol, Request, Response,
    SendTo, Tunnel,
};

use crate::connection::{Connection, Socket};
use crate::dial::{Offer, Target};
use crate::{Network, availability, http, tunnel};

/// What a waiting `send` costs beside its bytes.
const SEND_OVERHEAD: usize = 256;

impl Handlers for Network {
    async fn request(&self, args: Request, call: &mut Call<Request>) -> Result<Response> {
        http::request(&self.accounts.of(call), args, call).await
    }

    async fn open_conn(&self, args: OpenConn, call: &mut Call<OpenConn>) -> Result<Empty> {
        let (target, account) = (Target::parse("addr", &args.addr)?, self.accounts.of(call));
        let _charge = account.charge_outgoing()?;
        let dialer = account.dialer(Hosts::new(&call.grant().hosts));
        let socket = match args.protocol.unwrap_or_default() {
            Protocol::Tcp => Socket::Dialled(dialer.tcp(&target).await?),
            Protocol::Tls => Socket::Dialled(dialer.tls(&target, Offer::Nothing).await?.0),
            Protocol::Udp => Socket::Udp(dialer.udp(&target).await?),
        };
        let id = call.key().to_owned();
        Connection::open(&self.handles, call.agent(), id, socket).report(call.split()?.0).await?;
        Ok(Empty {})
    }

    async fn listen(&self, args: Listen, call: &mut Call<Listen>) -> Result<Empty> {
        self.listeners.serve(args, call).await.map(|never| match never {})
    }

    async fn send(&self, args: SendTo, call: &mut Call<SendTo>) -> Result<Empty> {
        let charge = self.accounts.of(call).charge_bytes(args.data.len() + SEND_OVERHEAD)?;
        self.handles.send(call.agent(), &args.conn_id, args.data.0.into(), charge).await?;
        Ok(Empty {})
    }

    async fn close(&self, args: Close, call: &mut Call<Close>) -> Result<Empty> {
        self.handles.close(call.agent(), &args.conn_id)?;
        Ok(Empty {})
    }

    async fn available(&self, _: Available, _: &mut Call<Available>) -> Result<Availability> {
        let available = match &self.probe {
            Some(probe) => availability::answers(probe).await,
            None => availability::has_route_out().await,
        };
        Ok(Availability { available })
    }

    async fn tunnel(&self, args: Tunnel, call: &mut Call<Tunnel>) -> Result<Empty> {
        let (target, account) = (Target::parse("addr", &args.addr)?, self.accounts.of(call));
        let _charge = account.charge_outgoing()?;
        let dialer = account.dialer(Hosts::new(&call.grant().hosts).for_commands());
        tunnel::carry(dialer.tcp(&target).await?, &target, call).await?;
        Ok(Empty {})
    }
}
