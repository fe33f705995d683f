//! A boot parameter, what it can do, and what a request makes of a command line.

use crate::actions::prelude::*;
use crate::actions::unit::files::refuse_mention_of_own;

validated!(
    /// It goes into files that a shell and GRUB read, so it has no character that either would act on.
    Parameter,
    "a parameter such as \"quiet\" or \"console=ttyS0,115200\", of letters, digits and `._-=,:/+@`",
    |parameter| {
        is_token(parameter, "._-=,:/+@", 256)
            && parameter.starts_with(|first: char| first.is_ascii_alphanumeric())
    }
);

// These lists hold names as `name_of` gives them.

/// The kernel, or the initial RAM disk, takes each of several values.
const REPEATABLE: [&str; 11] = [
    "console",
    "hugepages",
    "hugepagesz",
    "ip",
    "memmap",
    "modprobe.blacklist",
    "rd.luks.uuid",
    "rd.lvm.lv",
    "rd.md.uuid",
    "systemd.mask",
    "video",
];

/// They run a program that no preview shows, or open a root shell. Each may also follow `rd.`.
const RUNNING_CODE: [&str; 20] = [
    "1",
    "s",
    "single",
    "emergency",
    "rescue",
    "break",
    "shell",
    "init",
    "rdinit",
    "systemd.run",
    "systemd.unit",
    "systemd.wants",
    "systemd.setenv",
    "systemd.debug_shell",
    "systemd.break",
    "systemd.extra_unit",
    "systemd.unit_dropin",
    "systemd.set_credential",
    "systemd.set_credential_binary",
    "systemd.mount_extra",
];

/// Whatever their value, the host boots and is as well defended.
const TUNING: [&str; 24] = [
    "cgroup_enable",
    "consoleblank",
    "cpufreq.default_governor",
    "crashkernel",
    "delayacct",
    "elevator",
    "fsck.mode",
    "fsck.repair",
    "intel_idle.max_cstate",
    "intel_pstate",
    "loglevel",
    "nmi_watchdog",
    "nosplash",
    "numa_balancing",
    "panic",
    "processor.max_cstate",
    "psi",
    "quiet",
    "rhgb",
    "splash",
    "swapaccount",
    "transparent_hugepage",
    "usbcore.autosuspend",
    "zswap.enabled",
];

/// The kernel does not tell a dash from an underscore in a name.
pub fn name_of(parameter: &str) -> String {
    parameter
        .split('=')
        .next()
        .unwrap_or_default()
        .replace('-', "_")
}

impl Parameter {
    pub fn name(&self) -> String {
        name_of(self)
    }

    fn is(&self, other: &str) -> bool {
        let value = |parameter: &str| parameter.split_once('=').map(|(_, value)| value.to_owned());
        self.name() == name_of(other) && value(self) == value(other)
    }

    fn runs_code(&self) -> bool {
        let name = self.name();
        let name = name.strip_prefix("rd.").unwrap_or(&name);
        let is_listed = |listed: &&str| name == *listed || name.starts_with(&format!("{listed}."));
        // What the kernel does not know becomes a variable of init's, such as LD_PRELOAD.
        name.starts_with(|first: char| first.is_ascii_uppercase())
            || RUNNING_CODE.iter().any(is_listed)
    }
}

#[derive(Clone, Copy)]
pub enum Request<'p> {
    Add(&'p [Parameter]),
    Remove(&'p [Parameter]),
}

impl<'p> Request<'p> {
    pub fn parameters(self) -> &'p [Parameter] {
        let (Self::Add(parameters) | Self::Remove(parameters)) = self;
        parameters
    }

    /// Whether `word` must go from a command line.
    pub fn drops(self, word: &str) -> bool {
        self.parameters()
            .iter()
            .any(|parameter| self.drops_for(parameter, word))
    }

    fn drops_for(self, parameter: &Parameter, word: &str) -> bool {
        let name = parameter.name();
        match self {
            Self::Add(_) => {
                name == name_of(word) && !parameter.is(word) && !REPEATABLE.contains(&&*name)
            }
            Self::Remove(_) if parameter.contains('=') => parameter.is(word),
            Self::Remove(_) => name == name_of(word),
        }
    }

    /// Those to be added that `line` lacks.
    pub fn lacking_in(self, line: &[String]) -> Vec<&'p Parameter> {
        let Self::Add(parameters) = self else {
            return Vec::new();
        };
        let is_lacking = |parameter: &&Parameter| !line.iter().any(|word| parameter.is(word));
        parameters.iter().filter(is_lacking).collect()
    }

    /// A parameter for which `line` is not as requested.
    pub fn unmet_in(self, line: &[String]) -> Option<&'p Parameter> {
        let is_opposed =
            |parameter: &&Parameter| line.iter().any(|word| self.drops_for(parameter, word));
        let opposed = self.parameters().iter().find(is_opposed);
        opposed.or(self.lacking_in(line).first().copied())
    }

    pub fn vet(self, plan: &Draft) -> Result<()> {
        for parameter in self.parameters() {
            let name = parameter.name();
            let problem = match self {
                _ if name == "root" => {
                    "says where the system is, and the boot loader works that out"
                }
                Self::Remove(_) => continue,
                Self::Add(_) if parameter.runs_code() => {
                    "can run a program as root at boot, or open a root shell"
                }
                Self::Add(_) if self.drops(parameter) => "is given with two values",
                Self::Add(_) => {
                    refuse_mention_of_own(plan, parameter)?;
                    continue;
                }
            };
            return Err(Refusal::invalid(
                format!("the parameter {name} {problem}"),
                "leave it out; an administrator must make such a change by hand",
            ));
        }
        Ok(())
    }

    pub fn weigh(self, plan: &mut Draft) {
        plan.rate(Risk::Medium);
        if self
            .parameters()
            .iter()
            .any(|parameter| !TUNING.contains(&&*parameter.name()))
        {
            plan.warn_of(
                Tag::LocksOut,
                "A wrong parameter can keep the host from booting, or weaken its defences. Nothing reverts that.",
            );
        }
    }
}
