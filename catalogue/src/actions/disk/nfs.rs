//! A folder of another machine's, over NFS.

use std::net::Ipv6Addr;

use super::attachment::Attachment;
use super::mount::mount;
use super::mounted::Mounted;
use super::place::Place;
use crate::actions::prelude::*;
use crate::text::word;

validated!(
    Export,
    "a server and its export, such as \"nas.example.org:/srv/share\" or \"[fd00::2]:/share\"",
    |export| {
        let Some((server, path)) = export.split_once(":/") else {
            return false;
        };
        let is_server = match server
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            Some(address) => address.parse::<Ipv6Addr>().is_ok(),
            None => is_token(server, "._-", 253),
        };
        is_server && is_line(path, 1024)
    }
);

validated!(
    /// Others can let users mount, make systemd start units, or let set-id files work.
    NfsOption,
    "one of ro, rw, hard, soft, noatime, nodiratime, noexec, noac, nolock and sync, or a value for vers, nfsvers, \
     proto, sec, port, timeo, retrans, rsize, wsize, actimeo or nconnect",
    |option| {
        const SWITCHES: [&str; 14] = [
            "ro", "rw", "hard", "soft", "noatime", "nodiratime", "noexec", "noac", "nolock", "sync", "nodev",
            "nosuid", "nofail", "_netdev",
        ];
        const SETTINGS: [&str; 11] = [
            "vers", "nfsvers", "proto", "sec", "port", "timeo", "retrans", "rsize", "wsize", "actimeo", "nconnect",
        ];
        match option.split_once('=') {
            Some((name, value)) => SETTINGS.contains(&name) && is_token(value, ".", 16),
            None => SWITCHES.contains(&option),
        }
    }
);

/// Mount a network share over NFS, now and at every boot.
///
/// It needs the package `nfs-common`, or `nfs-utils`. The mount point must be empty or missing, outside the system's
/// folders, and below folders that only root can write to. A boot goes on without the server. mount.remove takes it back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nfs {
    /// As `server:/path`.
    source: Export,
    /// The mount point, which is created if need be.
    path: Place,
    /// Nothing can be changed through the mount point.
    #[serde(default)]
    read_only: bool,
    /// Such as `vers=4.2` or `soft`. It always gets nodev, nosuid, nofail and _netdev.
    #[serde(default)]
    options: Vec<NfsOption>,
}

impl Change for Nfs {
    const NAME: &str = "mount.nfs";
    const EXAMPLE: &str = r#"{"source": "nas.example.org:/srv/share", "path": "/mnt/share"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.require(Program::MountNfs)?;
        // Without this, mount keeps trying for two minutes. At boot that is wanted.
        let mount = mount(&self.path).arg("--options=retry=0");
        let is_in_place = self.is_in_place(plan.host())?;
        self.attachment()
            .plan(plan, is_in_place, &["_netdev"], mount)?;
        if plan.changes_anything() {
            plan.note(format!(
                "The server decides what is in {}, and can read all that is written there.",
                word(&self.path)
            ));
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        self.attachment().goal(host, self.is_in_place(host)?)
    }
}

impl Nfs {
    fn attachment(&self) -> Attachment<'_> {
        let mut required: Vec<_> = self.options.iter().map(NfsOption::to_string).collect();
        required.retain(|option| option != "rw");
        required.extend(self.read_only.then(|| "ro".into()));
        Attachment {
            source: &self.source,
            path: &self.path,
            kind: "nfs",
            required,
        }
    }

    fn is_in_place(&self, host: &dyn Host) -> Result<bool> {
        let mounted = Mounted::at(host, &self.path)?;
        Ok(mounted.is_some_and(|mounted| mounted.is_of_export(&self.source)))
    }
}
