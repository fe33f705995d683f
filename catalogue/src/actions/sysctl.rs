use super::prelude::*;

pub const ACTIONS: Registry = &[Action::read::<Get>, Action::change::<Set>];

validated!(Key, "a kernel parameter such as \"vm.swappiness\"", |key| {
    key.contains('.') && key.len() <= 200 && key.split('.').all(|name| is_token(name, "_-", 64))
});

validated!(Setting, logged: Never, "one line of at most 256 bytes", |value| is_line(value, 256) && !value.trim().is_empty());

impl Key {
    fn path(&self) -> String {
        format!("/proc/sys/{}", self.replace('.', "/"))
    }

    /// The rest holds core dump handlers, helper programs, and the defences against local attacks, such as typing into
    /// another's terminal.
    fn only_tunes(&self) -> bool {
        let is_among = |starts: &[&str]| starts.iter().any(|start| self.starts_with(start));
        is_among(&["vm.", "net.", "fs.inotify."])
            && !is_among(&["vm.mmap_", "vm.unprivileged_", "vm.memfd_", "vm.legacy_", "net.core.bpf_"])
    }
}

/// Show a kernel parameter.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    /// Dotted name, such as `vm.swappiness`.
    key: Key,
}

impl Read for Get {
    const NAME: &str = "sysctl.get";
    const EXAMPLE: &str = r#"{"key": "vm.swappiness"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        Ok(json!({"key": self.key, "value": single_spaced(&host.text(&self.key.path())?)}))
    }
}

/// Set a kernel parameter now and at every boot.
///
/// A change below `net.` can cut access, so it is reverted unless a person confirms it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// Dotted name, such as `vm.swappiness`.
    key: Key,
    /// As a string, such as "10".
    value: Setting,
}

impl Change for Set {
    const NAME: &str = "sysctl.set";
    const EXAMPLE: &str = r#"{"key": "vm.swappiness", "value": "10"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        const NONE: &str = "not set";
        let (key, value) = (&self.key, single_spaced(&self.value));
        plan.require(Program::Sysctl)?;
        plan.depends_on(&key.path());
        let fact = Fact::output(&**key, Program::Sysctl.with(["--values", key]), NONE);
        let Some(old) = plan.fact(&fact)?.filter(|old| old != NONE && plan.host().read(&key.path(), 0, 0).is_ok())
        else {
            return Err(Refusal::invalid(
                format!("this kernel has no parameter {key} with a value to put back"),
                "check the name with sysctl.get; some appear only once their module is loaded",
            ));
        };
        if !key.only_tunes() {
            plan.warn("Parameters like this one can make new code run as root, or weaken the kernel's defences.");
        }
        // Even harmless-looking ones can: forwarding stops router advertisements, and a small buffer stalls every login.
        if key.starts_with("net.") {
            plan.cuts_access();
        }
        let set = |to: &str| Program::Sysctl.with(["--write".into(), format!("{key}={to}")]);
        // The name sorts after 99-sysctl.conf, which would otherwise win at boot.
        plan.write_setting(&format!("/etc/sysctl.d/99-sysknife-{key}.conf"), &format!("{key} = {value}\n"))?;
        plan.run(Run::new(set(&value)).sets(fact, &value).undone_by(set(&old)))
    }
}

fn single_spaced(value: &str) -> String {
    value.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::Key;

    #[test]
    fn a_defence_of_the_kernel_is_not_taken_for_tuning() {
        let only_tunes = |key: &str| Key::try_from(key.to_owned()).unwrap().only_tunes();
        assert!(only_tunes("vm.swappiness") && only_tunes("fs.inotify.max_user_watches"));
        for key in ["kernel.core_pattern", "dev.tty.legacy_tiocsti", "vm.mmap_min_addr", "user.max_user_namespaces"] {
            assert!(!only_tunes(key), "{key}");
        }
    }
}
