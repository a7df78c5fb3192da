pub type Address = std::net::SocketAddr;

pub fn start(
    _: &agentsd_runtime::Grant,
    _: std::os::fd::OwnedFd,
) -> agentsd_runtime::Result<Address> {
    Err(agentsd_runtime::Error::unavailable("commands have no network"))
}
