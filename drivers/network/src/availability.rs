//! Whether there is a network.

use std::time::Duration;

use agentsd_runtime::driver::Workers;

use crate::dial::{self, Target};

/// Long enough for one lost packet to be sent again.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);
const UP: u32 = 0x1;
const REJECT: u32 = 0x200;

pub async fn answers(probe: &Target) -> bool {
    let lookups = Workers::new(1);
    let connected = tokio::time::timeout(PROBE_PATIENCE, dial::unchecked(probe, &lookups));
    matches!(connected.await, Ok(Ok(_)))
}

/// On a thread, since a router's tables are long.
pub async fn has_route_out() -> bool {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let look = move || leads_out(&read("/proc/net/route"), &read("/proc/net/ipv6_route"));
    tokio::task::spawn_blocking(look).await.unwrap_or(false)
}

/// Whether there is a default route, or the half of one with which a VPN overrides it.
fn leads_out(ipv4: &str, ipv6: &str) -> bool {
    let hex = |field| u32::from_str_radix(field, 16).ok();
    let route = |line| match str::split_whitespace(line).collect::<Vec<_>>()[..] {
        [device, _, _, flags, _, _, _, mask, _, _, _] => {
            Some((device, hex(mask)?.count_ones(), hex(flags)?))
        }
        [_, bits, _, _, _, _, _, _, flags, device] => Some((device, hex(bits)?, hex(flags)?)),
        _ => None,
    };
    let mut routes = ipv4.lines().chain(ipv6.lines()).filter_map(route);
    routes.any(|(device, bits, flags)| {
        bits <= 1 && flags & (UP | REJECT) == UP && !matches!(device, "lo" | "*")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_default_route_that_is_up_leads_out() {
        let title = "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT";
        for (route, expected) in [
            ("eth0 00000000 0100000A 0003 0 0 100 00000000 0 0 0", true),
            ("tun0 00000080 00000000 0001 0 0 0 00000080 0 0 0", true),
            ("docker0 000011AC 00000000 0001 0 0 0 0000FFFF 0 0 0", false),
            ("* 00000000 00000000 0001 0 0 0 00000000 0 0 0", false),
            ("", false),
        ] {
            assert_eq!(leads_out(&format!("{title}\n{route}\n"), ""), expected, "{route}");
        }
        let any = "0".repeat(32);
        for (bits, flags, device, expected) in [
            ("00", "00450003", "eth0", true),
            ("40", "00000001", "eth0", false),
            ("00", "00200200", "lo", false),
        ] {
            let route = format!("{any} {bits} {any} 00 {any} 00000400 1 0 {flags} {device}");
            assert_eq!(leads_out(title, &route), expected, "{route}");
        }
    }
}
