//! Whether an account can log in, and with what.

use super::{refuse_own, require, shell_of, shuts_out, uid_of};
use crate::actions::prelude::*;

const SHADOW: &str = "/etc/shadow";
const NEVER: &str = "never";
/// As shadow(5) advises, since some programs read day 0 as "never".
const LONG_AGO: &str = "1";
const NO_LOGIN: [&str; 5] = [
    "/usr/sbin/nologin",
    "/sbin/nologin",
    "/usr/bin/nologin",
    "/bin/false",
    "/usr/bin/false",
];

/// Stop an account from logging in, with a password or with an SSH key.
///
/// It expires the account and locks its password. Logins that are open go on: end them with user.end_logins.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    /// The login name.
    name: Account,
}

impl Change for Lock {
    const NAME: &str = "user.lock";
    const EXAMPLE: &str = r#"{"name": "deploy"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        require_changeable(plan, name)?;
        if uid_of(plan, name)? == Some(0) {
            return Err(Refusal::invalid(
                format!(
                    "{name} is root, and an expired root account stops cron, su and sudo -i from working"
                ),
                "keep root from logging in over SSH with sshd.configure",
            ));
        }
        plan.depends_on(SHADOW);
        plan.rate(Risk::Medium);
        // A locked password alone lets SSH keys through.
        set_expiry(plan, name, LONG_AGO)?;
        if plan
            .fact(&usable_password(name))?
            .is_some_and(|state| state == "usable")
        {
            set_password_lock(plan, name, true)?;
        }
        shuts_out(plan, name)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = &self.name;
        if expiry(name).observe(host)? != LONG_AGO
            || usable_password(name).observe(host)? == "usable"
        {
            return Ok(Goal::unmet(
                format!("the host does not show {name} as locked"),
                "it may come from a directory such as LDAP",
            ));
        }
        let is_busy = host.has(Program::Pgrep)
            && host
                .query(&Program::Pgrep.with([format!("--uid={name}")]))?
                .succeeded();
        Ok(if is_busy {
            Goal::MetBut(format!(
                "{name} still has processes, which user.end_logins ends"
            ))
        } else {
            Goal::Met
        })
    }
}

/// Let a locked account log in again, with the password and the keys that it had.
///
/// It also clears any date on which the account was to expire.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unlock {
    /// The login name.
    name: Account,
}

impl Change for Unlock {
    const NAME: &str = "user.unlock";
    const EXAMPLE: &str = Lock::EXAMPLE;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        require_changeable(plan, name)?;
        plan.depends_on(SHADOW);
        set_expiry(plan, name, NEVER)?;
        if plan
            .fact(&locked_password(name))?
            .is_some_and(|state| state == "locked")
        {
            set_password_lock(plan, name, false)?;
        }
        if plan.changes_anything() {
            plan.warn_of(
                Tag::GrantsAccess,
                format!(
                    "This grants access: whoever has a password or key of {name} can log in again."
                ),
            );
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = &self.name;
        if expiry(name).observe(host)? != NEVER || locked_password(name).observe(host)? == "locked"
        {
            return Ok(Goal::unmet(
                format!("the host still shows {name} as locked"),
                "it may come from a directory such as LDAP",
            ));
        }
        let shell = shell_of(name).observe(host)?;
        let has_no_shell = NO_LOGIN.contains(&&*shell);
        Ok(if has_no_shell {
            Goal::MetBut(format!(
                "{name} cannot log in, since their shell is {shell}"
            ))
        } else {
            Goal::Met
        })
    }
}

/// Set an account's password to one that the approver types.
///
/// The requester never sees it. An account that user.lock has locked stays locked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetPassword {
    /// The login name.
    name: Account,
}

impl Change for SetPassword {
    const NAME: &str = "user.set_password";
    const EXAMPLE: &str = Lock::EXAMPLE;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        require_changeable(plan, name)?;
        plan.warn_of(
            Tag::GrantsAccess,
            format!("This grants access: whoever knows the new password can act as {name}."),
        );
        let password = plan.secret(&format!("the new password of {name}"), Quoting::Plain);
        let chpasswd =
            Run::new(Program::Chpasswd.with::<&str>([])).with_input(format!("{name}:{password}\n"));
        plan.run(chpasswd.irreversible(format!(
            "no copy is kept of any password that {name} has now"
        )))?;
        plan.assume(usable_password(name), "usable");
        plan.assume(locked_password(name), "not locked");
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let cause = format!("{SHADOW} has no usable password for {}", self.name);
        Ok(Goal::met_if(
            usable_password(&self.name).observe(host)? == "usable",
            cause,
            "see /etc/pam.d/chpasswd",
        ))
    }
}

validated!(
    Shell,
    "the absolute path of a shell, such as \"/bin/bash\"",
    |path| { path.starts_with('/') && is_token(path, "/._+-", 256) }
);

/// Change the shell that an account gets when it logs in.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetShell {
    /// The login name.
    name: Account,
    /// One that /etc/shells lists, or /usr/sbin/nologin for none.
    shell: Shell,
}

impl Change for SetShell {
    const NAME: &str = "user.set_shell";
    const EXAMPLE: &str = r#"{"name": "deploy", "shell": "/bin/bash"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        let shell = &*self.shell;
        require_changeable(plan, name)?;
        let fact = shell_of(name);
        let old = plan.fact(&fact)?.ok_or_else(|| {
            Refusal::invalid(
                format!("the shell of {name} is not known until an earlier step has run"),
                "use a second plan",
            )
        })?;
        if old == shell {
            return Ok(());
        }
        let refuses_logins = NO_LOGIN.contains(&shell);
        if !refuses_logins {
            require_listed(plan, shell)?;
        }
        let usermod = |shell| Program::Usermod.with([&format!("--shell={shell}"), name]);
        let back = usermod(if old == fact.absent() { "" } else { &old });
        plan.rate(Risk::Medium);
        plan.run(Run::new(usermod(shell)).sets(fact, shell).undone_by(back))?;
        if refuses_logins {
            return shuts_out(plan, name);
        }
        if NO_LOGIN.contains(&&*old) {
            plan.warn_of(
                Tag::GrantsAccess,
                format!("This grants access: {name} has had no shell to log in to."),
            );
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let found = shell_of(&self.name).observe(host)?;
        let cause = format!("the shell of {} is {found}", self.name);
        Ok(Goal::met_if(
            found == *self.shell,
            cause,
            "the account may come from a directory such as LDAP",
        ))
    }
}

fn require_listed(plan: &mut Draft, shell: &str) -> Result<()> {
    const SHELLS: &str = "/etc/shells";
    if plan.text(SHELLS)?.lines().any(|line| line.trim() == shell) {
        return Ok(());
    }
    if plan.is_uncertain() {
        return plan.run(Run::check(Program::Grep.with([
            "--line-regexp",
            "--fixed-strings",
            shell,
            SHELLS,
        ])));
    }
    Err(Refusal::invalid(
        format!("{SHELLS} does not list {shell}"),
        "choose a shell from that file, or install this one in an earlier step",
    ))
}

fn require_changeable(plan: &mut Draft, name: &str) -> Result<()> {
    refuse_own(plan, name)?;
    require(plan, name)
}

/// For a step of an undo that changes the expiry, the password's lock or the shell of `name`.
pub fn weigh_reversal(plan: &mut Draft, name: &str, step: &Run) -> Result<()> {
    let bars_logins =
        |value: &str| [LONG_AGO, "locked"].contains(&value) || NO_LOGIN.contains(&value);
    for change in &step.changes {
        // Password ageing comes back with its account, and bars nobody.
        let Some(before) = change.before.as_deref() else {
            continue;
        };
        if bars_logins(&change.after) || before == NEVER {
            shuts_out(plan, name)?;
        } else if bars_logins(before) || change.after == NEVER {
            plan.warn_of(
                Tag::GrantsAccess,
                format!(
                    "This grants access: whoever has a password or key of {name} can log in again."
                ),
            );
        }
    }
    Ok(())
}

/// None if the account never expires.
pub(super) fn expiry_day(plan: &mut Draft, name: &str) -> Result<Option<String>> {
    plan.depends_on(SHADOW);
    Ok(plan.fact(&expiry(name))?.filter(|day| day != NEVER))
}

fn expiry(name: &str) -> Fact {
    let label = format!("the day on which {name} expires, counted from 1970");
    Fact::field(label, Program::Getent.with(["shadow", name]), 7, NEVER)
}

fn set_expiry(plan: &mut Draft, name: &str, day: &str) -> Result<()> {
    let fact = expiry(name);
    let old = plan.fact(&fact)?.unwrap_or(NEVER.into());
    let chage = |day| {
        Program::Chage.with([
            &format!("--expiredate={}", if day == NEVER { "-1" } else { day }),
            name,
        ])
    };
    plan.run(Run::new(chage(day)).sets(fact, day).undone_by(chage(&old)))
}

fn set_password_lock(plan: &mut Draft, name: &str, locked: bool) -> Result<()> {
    let (flag, opposite, lock, usability) = if locked {
        ("--lock", "--unlock", "locked", "unusable")
    } else {
        ("--unlock", "--lock", "not locked", "usable")
    };
    let usermod = |flag| Program::Usermod.with([flag, name]);
    plan.run(
        Run::new(usermod(flag))
            .sets(locked_password(name), lock)
            .undone_by(usermod(opposite)),
    )?;
    plan.assume(usable_password(name), usability);
    Ok(())
}

fn usable_password(name: &str) -> Fact {
    Fact::succeeds(
        format!("the password of {name}"),
        hash_follows(name, ""),
        "usable",
        "unusable",
    )
}

/// An account that never had a password has a bare `!`, and nothing to unlock.
fn locked_password(name: &str) -> Fact {
    Fact::succeeds(
        format!("the password of {name}"),
        hash_follows(name, "!"),
        "locked",
        "not locked",
    )
}

/// Asks about the hash without fetching it, so that it cannot reach a preview.
fn hash_follows(name: &str, prefix: &str) -> Command {
    let literal = name.replace('\\', r"\\").replace('.', r"\.");
    Program::Grep.with(["--quiet", &format!("^{literal}:{prefix}[^!*:]"), SHADOW])
}
