//! The names of kernel parameters.

use std::fmt;

use crate::actions::prelude::*;
use crate::lines::single_spaced;

validated!(Key, "a kernel parameter such as \"vm.swappiness\"", |key| {
    let is_name = |name: &String| is_token(name, "._-+@:,~", 64) && ![".", ".."].contains(&&**name);
    key.len() <= 200 && key.contains(['.', '/']) && Parameter::of(key).0.iter().all(is_name)
});

impl Key {
    /// Also understands `net.ipv4.conf.eth0.103.rp_filter`, which sysctl does not.
    pub fn parameter(&self) -> Parameter {
        let Parameter(names) = Parameter::of(self);
        match &names[..] {
            [net, protocol, table, interface @ .., last]
                if net == "net"
                    && ["conf", "neigh"].contains(&&**table)
                    && interface.len() > 1
                    && !self.contains('/') =>
            {
                Parameter(vec![
                    net.clone(),
                    protocol.clone(),
                    table.clone(),
                    interface.join("."),
                    last.clone(),
                ])
            }
            _ => Parameter(names),
        }
    }
}

/// The names on its path below /proc/sys.
#[derive(PartialEq)]
pub struct Parameter(Vec<String>);

impl Parameter {
    /// As sysctl reads a key: the first separator is the one throughout, and the other then stands for a dot.
    pub fn of(key: &str) -> Self {
        let has_slashes = key
            .split('.')
            .next()
            .is_some_and(|start| start.contains('/'));
        if has_slashes {
            Self(
                key.trim_start_matches('/')
                    .split('/')
                    .map(str::to_owned)
                    .collect(),
            )
        } else {
            Self(key.split('.').map(|name| name.replace('/', ".")).collect())
        }
    }

    pub fn path(&self) -> String {
        format!("/proc/sys/{}", self.0.join("/"))
    }

    /// The name sorts after 99-sysctl.conf, which would otherwise win at boot.
    pub fn file(&self) -> String {
        format!(
            "/etc/sysctl.d/99-sysknife-{}.conf",
            self.to_string().replace('/', "%")
        )
    }

    pub fn read(&self, host: &dyn Host) -> Result<String> {
        let Ok(value) = host.text(&self.path()) else {
            return Err(Refusal::invalid(
                format!("this kernel has no parameter {self} with a value to put back"),
                "check the name with sysctl.get; some appear only once their module is loaded",
            ));
        };
        Ok(single_spaced(&value))
    }

    /// Whether the kernel shows it to root alone.
    pub fn is_private(&self, host: &dyn Host) -> bool {
        let public = Program::Find.with([&self.path(), "-maxdepth", "0", "-perm", "-004"]);
        !host
            .query(&public)
            .is_ok_and(|found| !found.stdout.is_empty())
    }

    pub fn last_name(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    pub fn is_port_list(&self) -> bool {
        self.last_name() == "ip_local_reserved_ports"
    }

    pub fn is_below(&self, starts: &[&str]) -> bool {
        let key = self.to_string();
        starts.iter().any(|start| key.starts_with(start))
    }

    /// The rest holds core dump handlers, helper programs, and the defences against local attacks, such as typing into
    /// another's terminal.
    pub fn only_tunes(&self) -> bool {
        self.is_below(&["vm.", "net.", "fs.inotify."])
            && !self.is_below(&[
                "vm.mmap_",
                "vm.unprivileged_",
                "vm.memfd_",
                "vm.legacy_",
                "net.core.bpf_",
            ])
    }
}

/// With dots, as sysctl prints it.
impl fmt::Display for Parameter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(|name| name.replace('.', "/")).collect();
        formatter.write_str(&names.join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parameter(key: &str) -> Parameter {
        Key::try_from(key.to_owned()).unwrap().parameter()
    }

    #[test]
    fn a_defence_of_the_kernel_is_not_taken_for_tuning() {
        assert!(
            parameter("vm.swappiness").only_tunes()
                && parameter("fs.inotify.max_user_watches").only_tunes()
        );
        for key in [
            "kernel.core_pattern",
            "dev.tty.legacy_tiocsti",
            "vm/mmap_min_addr",
            "user.max_user_namespaces",
        ] {
            assert!(!parameter(key).only_tunes(), "{key}");
        }
    }

    #[test]
    fn no_spelling_leads_out_of_a_folder() {
        for key in [
            "vm/../kernel/core_pattern",
            "vm.//.kernel.core_pattern",
            "net.ipv4.conf....x",
            "vm.",
            "vm//a",
            "/",
        ] {
            assert!(Key::try_from(key.to_owned()).is_err(), "{key}");
        }
    }
}
