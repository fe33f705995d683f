//! The sandbox's name server. It gives each name an address of its own, and asks nobody. A connection to that address
//! then tells the supervisor which name was meant.

use std::collections::HashMap;
use std::net::{Ipv4Addr, UdpSocket};
use std::sync::Mutex;

use sysknife_sandbox::confine::OWN_ADDRESS;

const HEADER_BYTES: usize = 12;
/// They fit into the range that the sandbox's own address starts.
const MAX_NAMES: usize = 65_000;
const IPV4_ADDRESS: [u8; 4] = [0, 1, 0, 1];

#[derive(Default)]
pub struct Names(Mutex<Table>);

#[derive(Default)]
struct Table {
    names: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Names {
    pub fn serve(&self, socket: &UdpSocket) {
        let mut question = [0; 1500];
        loop {
            if let Ok((length, asker)) = socket.recv_from(&mut question)
                && let Some(answer) = self.answer(&question[..length])
            {
                let _ = socket.send_to(&answer, asker);
            }
        }
    }

    pub fn name_of(&self, address: Ipv4Addr) -> Option<String> {
        let number = address.to_bits().checked_sub(OWN_ADDRESS.to_bits() + 1)?;
        let table = self.0.lock().expect("a panic ends the process");
        table.names.get(number as usize).cloned()
    }

    /// As in RFC 1035. A question for anything but an IPv4 address gets an empty answer.
    fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        let mut labels = Vec::new();
        let mut rest = question.get(HEADER_BYTES..)?;
        while let length @ 1.. = usize::from(*rest.split_off_first()?) {
            labels.push(String::from_utf8_lossy(rest.split_off(..length)?).to_lowercase());
        }
        let kind = rest.split_off(..4)?;
        let address = if kind == IPV4_ADDRESS {
            self.address_of(labels.join("."))
        } else {
            None
        };

        let mut answer = question[..question.len() - rest.len()].to_vec();
        // A recursive answer without an error, with the one question and at most one record.
        answer[2..HEADER_BYTES].copy_from_slice(&[
            0x81,
            0x80,
            0,
            1,
            0,
            u8::from(address.is_some()),
            0,
            0,
            0,
            0,
        ]);
        if let Some(address) = address {
            const NAME_IN_QUESTION: [u8; 2] = [0xc0, HEADER_BYTES as u8];
            const SECONDS_TO_KEEP: u32 = 60;
            answer.extend(
                [
                    &NAME_IN_QUESTION[..],
                    &IPV4_ADDRESS,
                    &SECONDS_TO_KEEP.to_be_bytes(),
                    &[0, 4],
                    &address.octets(),
                ]
                .concat(),
            );
        }
        Some(answer)
    }

    fn address_of(&self, name: String) -> Option<Ipv4Addr> {
        if name == "localhost" || name.ends_with(".localhost") {
            return Some(Ipv4Addr::LOCALHOST);
        }
        let mut table = self.0.lock().expect("a panic ends the process");
        let next = table.names.len();
        if next < MAX_NAMES && !table.numbers.contains_key(&name) {
            table.names.push(name.clone());
            table.numbers.insert(name.clone(), next as u32);
        }
        Some(Ipv4Addr::from_bits(
            OWN_ADDRESS.to_bits() + 1 + table.numbers.get(&name)?,
        ))
    }
}
