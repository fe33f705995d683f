//! Access control lists, which give single users and groups rights to a file besides its mode.

use super::prelude::*;
use crate::text::word;
use crate::tree::acl::{AclChange, AclGrant, EXECUTE, READ, WRITE};

pub const ACTIONS: Registry = &[
    Action::read::<Show>,
    Action::change::<Grant>,
    Action::change::<Revoke>,
];

validated!(
    Letters,
    "permissions of the letters `rwxX`, such as \"rX\" or \"rwX\"",
    |letters| (1..=4).contains(&letters.len()) && letters.chars().all(|it| "rwxX-".contains(it))
);

impl Letters {
    /// `execute` holds the letters that count as `x`.
    fn bits(&self, execute: &[char]) -> u16 {
        let bit = |letters: &[char], bit| if self.contains(letters) { bit } else { 0 };
        bit(&['r'], READ) | bit(&['w'], WRITE) | bit(execute, EXECUTE)
    }
}

/// Show the access control list (ACL) of a file or a folder, as `getfacl` does.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    /// The file or the folder.
    path: AbsPath,
}

impl Read for Show {
    const NAME: &str = "acl.show";
    const EXAMPLE: &str = r#"{"path": "/var/www"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let (owner, entries) = host.acl(&self.path)?;
        Ok(json!({"owner": owner.user, "group": owner.group, "entries": entries}))
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        plan.inspector().permit_reading(&self.path)?;
        plan.rate(Risk::Medium);
        plan.tag(Tag::ReadsPrivateData);
        Ok(Rights::Root)
    }
}

/// Give a user or a group access to a file or a folder with an ACL entry, as `setfacl -m` does.
///
/// It replaces that account's entry. The mask grows as far as needed, and no other entry gains by that. Links are not
/// followed and mounts are not entered. Set-id, special and hard-linked files are left as they are.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The file or the folder.
    path: AbsPath,
    /// Give this or `group`.
    user: Option<AccountOrId>,
    /// Give this or `user`.
    group: Option<AccountOrId>,
    /// Such as `rX` or `rwX`. `X` is `x` for folders, and for files that are executable already.
    permissions: Letters,
    /// Also for all that is in the folder.
    #[serde(default)]
    recursive: bool,
    /// Also set a default entry on folders, which what is created there later inherits.
    #[serde(default)]
    default: bool,
}

impl Change for Grant {
    const NAME: &str = "acl.grant";
    const EXAMPLE: &str = r#"{"path": "/var/www/shop", "group": "editors", "permissions": "rwX", "recursive": true, "default": true}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.change_acls(&self.path, self.change()?, self.recursive)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let change = self.change()?;
        if self.permissions.contains('r') && can_read(host, &change, &self.path)? == Some(false) {
            return Ok(Goal::MetBut(format!(
                "{} still cannot read {}; a folder above it may lack `x` for them",
                word(&change.account),
                word(&self.path)
            )));
        }
        Ok(Goal::ShownBySteps)
    }
}

impl Grant {
    fn change(&self) -> Result<AclChange> {
        let grant = AclGrant {
            on_data: self.permissions.bits(&['x']),
            on_executables: self.permissions.bits(&['x', 'X']),
            is_inherited: self.default,
        };
        change_for(&self.user, &self.group, Some(grant))
    }
}

/// Take a user's or a group's ACL entries away from a file or a folder, as `setfacl -x` does.
///
/// Default entries go too. The outcome says if the account can still read it, as its owner or like everyone else.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    /// The file or the folder.
    path: AbsPath,
    /// Give this or `group`. An account that was deleted is named by its number.
    user: Option<AccountOrId>,
    /// Give this or `user`.
    group: Option<AccountOrId>,
    /// Also for all that is in the folder.
    #[serde(default)]
    recursive: bool,
}

impl Change for Revoke {
    const NAME: &str = "acl.revoke";
    const EXAMPLE: &str = r#"{"path": "/var/www/shop", "group": "editors", "recursive": true}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let change = change_for(&self.user, &self.group, None)?;
        plan.change_acls(&self.path, change, self.recursive)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let change = change_for(&self.user, &self.group, None)?;
        if can_read(host, &change, &self.path)? == Some(true) {
            return Ok(Goal::MetBut(format!(
                "{} can still read {}, by its mode or by another entry",
                word(&change.account),
                word(&self.path)
            )));
        }
        Ok(Goal::ShownBySteps)
    }
}

fn change_for(
    user: &Option<AccountOrId>,
    group: &Option<AccountOrId>,
    grant: Option<AclGrant>,
) -> Result<AclChange> {
    let account = match (user, group) {
        (Some(account), None) | (None, Some(account)) => account,
        _ => {
            return Err(Refusal::invalid(
                "exactly one of `user` and `group` is needed",
                "use a step for each account",
            ));
        }
    };
    Ok(AclChange {
        account: account.to_string(),
        is_group: group.is_some(),
        grant,
    })
}

/// The kernel's answer to the user, or to someone who is only in the group. None if that cannot be tried.
fn can_read(host: &dyn Host, change: &AclChange, path: &str) -> Result<Option<bool>> {
    const NOBODY: &str = "65534";
    let account = &*change.account;
    let identity = if change.is_group {
        ["--reuid", NOBODY, "--regid", account, "--clear-groups"]
    } else {
        ["--reuid", account, "--regid", NOBODY, "--init-groups"]
    };
    let test = Program::Setpriv
        .with(identity)
        .args(["--", "test", "-r", path]);
    let output = host.query(&test)?;
    Ok(output.stderr.is_empty().then(|| output.succeeded()))
}
