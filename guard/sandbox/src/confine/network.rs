//! The sandbox's network: a loopback, and a rule that hands whatever is addressed elsewhere to the supervisor.
//!
//! The namespace has no other interface, so this only makes things work. Without it nothing gets out either.
//! The numbers are those of `linux/rtnetlink.h` and `linux/netfilter/nf_tables.h`.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;

use nix::libc::{
    AF_INET, IFF_UP, IPPROTO_TCP, IPPROTO_UDP, NLM_F_APPEND, NLM_F_CREATE, RT_SCOPE_LINK,
    RT_TABLE_MAIN, RTA_OIF, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE, RTN_UNICAST, RTPROT_BOOT,
};

use super::netlink::{Batch, attribute, nested, number, text};

/// Without an address besides loopback's, programs take the machine to be offline. RFC 2544 keeps this one unused.
pub const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
/// Where connections to the outside arrive instead.
pub const REDIRECT_PORT: u16 = 29_871;
pub const NAME_SERVER_PORT: u16 = 53;
const LOOPBACK_INDEX: u32 = 1;
const NAME: &str = "sysknife";
const REGISTER: i32 = 1;

/// A field of a packet: the header that it is in, and its offset there.
type Field = (i32, i32);
const PROTOCOL: Field = (1, 9);
const DESTINATION: Field = (1, 16);
const DESTINATION_PORT: Field = (2, 2);

#[derive(Clone, Copy)]
enum Test {
    Is = 0,
    IsNot = 1,
}

pub fn bring_up_loopback() -> io::Result<()> {
    const IFA_LOCAL: u16 = 2;
    let index = LOOPBACK_INDEX.to_ne_bytes().to_vec();
    let up = IFF_UP.to_ne_bytes().to_vec();
    let mut batch = Batch::default();
    batch.request(RTM_NEWLINK, 0, &[vec![0; 4], index.clone(), up.clone(), up]);
    let address = attribute(IFA_LOCAL, &OWN_ADDRESS.octets());
    batch.request(
        RTM_NEWADDR,
        NLM_F_CREATE,
        &[vec![AF_INET as u8, 32, 0, 0], index, address],
    );
    batch.send(None).map(drop)
}

/// Closing the socket that this returns makes the kernel wait for milliseconds, so the caller keeps it.
pub fn redirect_to_supervisor() -> io::Result<OwnedFd> {
    const BATCH_BEGIN: u16 = 16;
    const BATCH_END: u16 = 17;
    const NFTABLES: u8 = 10;
    const OUTPUT_HOOK: i32 = 3;
    const NAT_PRIORITY: i32 = -100;
    let [new_table, new_chain, new_rule] =
        [0, 3, 6].map(|message| u16::from_be_bytes([NFTABLES, message]));
    let for_ipv4 = || vec![AF_INET as u8, 0, 0, 0];

    let connections = [
        matching(PROTOCOL, Test::Is, &[IPPROTO_TCP as u8]),
        matching(DESTINATION, Test::IsNot, &[127]),
        matching(DESTINATION, Test::IsNot, &OWN_ADDRESS.octets()),
        redirect(REDIRECT_PORT),
    ];
    let questions_for_names = [
        matching(PROTOCOL, Test::Is, &[IPPROTO_UDP as u8]),
        matching(DESTINATION_PORT, Test::Is, &NAME_SERVER_PORT.to_be_bytes()),
        redirect(NAME_SERVER_PORT),
    ];

    let mut batch = Batch::default();
    batch.mark(BATCH_BEGIN, 0, &[vec![0, 0, 0, NFTABLES]]);
    batch.request(new_table, NLM_F_CREATE, &[for_ipv4(), text(1, NAME)]);
    let hook = nested(4, &[number(1, OUTPUT_HOOK), number(2, NAT_PRIORITY)]);
    batch.request(
        new_chain,
        NLM_F_CREATE,
        &[
            for_ipv4(),
            text(1, NAME),
            text(3, NAME),
            hook,
            text(7, "nat"),
        ],
    );
    for rule in [&connections[..], &questions_for_names] {
        let parts = [for_ipv4(), text(1, NAME), text(2, NAME), nested(4, rule)];
        batch.request(new_rule, NLM_F_CREATE | NLM_F_APPEND, &parts);
    }
    batch.mark(BATCH_END, 0, &[vec![0, 0, 0, NFTABLES]]);
    let socket = batch.send(Some(rustix::net::netlink::NETFILTER))?;
    route_all_to_loopback()?;
    Ok(socket)
}

/// A packet with no route would be refused before any rule saw it.
fn route_all_to_loopback() -> io::Result<()> {
    let route = vec![
        AF_INET as u8,
        0,
        0,
        0,
        RT_TABLE_MAIN,
        RTPROT_BOOT,
        RT_SCOPE_LINK,
        RTN_UNICAST,
        0,
        0,
        0,
        0,
    ];
    let mut batch = Batch::default();
    batch.request(
        RTM_NEWROUTE,
        NLM_F_CREATE,
        &[route, attribute(RTA_OIF, &LOOPBACK_INDEX.to_ne_bytes())],
    );
    batch.send(None).map(drop)
}

fn expression(name: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[text(1, name), nested(2, attributes)])
}

/// Compares the start of a field with `value`.
fn matching((header, offset): Field, test: Test, value: &[u8]) -> Vec<u8> {
    let load = [
        number(1, REGISTER),
        number(2, header),
        number(3, offset),
        number(4, value.len() as i32),
    ];
    let compare = [
        number(1, REGISTER),
        number(2, test as i32),
        nested(3, &[attribute(1, value)]),
    ];
    [expression("payload", &load), expression("cmp", &compare)].concat()
}

fn redirect(port: u16) -> Vec<u8> {
    let load = [
        number(1, REGISTER),
        nested(2, &[attribute(1, &port.to_be_bytes())]),
    ];
    [
        expression("immediate", &load),
        expression("redir", &[number(1, REGISTER)]),
    ]
    .concat()
}
