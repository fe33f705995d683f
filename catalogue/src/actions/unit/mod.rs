//! Unit files, drop-ins, limits and environment files.

mod drop_in;
pub(super) mod environment;
pub(super) mod files;
pub(super) mod syntax;

use self::files::Execution;
use self::syntax::{Description, PlainPath, Stem, line};
use super::prelude::*;
use super::service::systemd::*;
use crate::lines::setting;

pub const ACTIONS: Registry = &[
    Action::read::<Show>,
    Action::change::<Create>,
    Action::change::<Delete>,
    Action::change::<drop_in::Override>,
    Action::change::<drop_in::RemoveOverride>,
    Action::change::<drop_in::Limit>,
    Action::change::<environment::SetEnvironment>,
];

/// Show a unit's file and drop-ins, and the limits that are in force.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    /// Such as `nginx` or `fstrim.timer`.
    unit: UnitName,
}

impl Read for Show {
    const NAME: &str = "unit.show";
    const EXAMPLE: &str = r#"{"unit": "ssh"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let report = host.query(&systemctl("show", &self.unit))?.text()?;
        let text = |key| setting(&report, key, '=').unwrap_or_default();
        if text("LoadState") == "not-found" {
            return Err(Refusal::invalid(
                format!("there is no unit {}", self.unit),
                "find its name with service.list",
            ));
        }
        let paths = text("FragmentPath")
            .split_whitespace()
            .chain(text("DropInPaths").split_whitespace());
        let files = paths.map(|path| match host.text(path) {
            Ok(content) => json!({"path": path, "content": content}),
            Err(refusal) => json!({"path": path, "problem": refusal.error}),
        });
        let environment_files = report
            .lines()
            .filter_map(|line| line.strip_prefix("EnvironmentFiles=")?.split(" (").next());
        Ok(json!({
            "unit": text("Id"),
            "load": text("LoadState"),
            "files": files.collect::<Vec<_>>(),
            "changed_since_loaded": text("NeedDaemonReload") == "yes",
            "environment_files": environment_files.collect::<Vec<_>>(),
            "limits": {
                "memory_bytes": text("MemoryMax").parse::<u64>().ok(),
                "cpu_time_per_second": Some(text("CPUQuotaPerSecUSec")).filter(|quota| !["", "infinity"].contains(quota)),
                "tasks": text("TasksMax").parse::<u64>().ok(),
            },
        }))
    }
}

/// Define a service that runs a program, or replace such a definition.
///
/// This neither starts nor enables it: follow it with service.enable and service.restart. A program or a
/// script that the requester can change is refused, unless it runs as the requester: copy it with file.copy first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// The unit becomes NAME.service.
    name: Stem,
    /// The program's absolute path, then each argument. Nothing is expanded. It must stay in the foreground.
    command: Several<Line>,
    /// Default: root.
    user: Option<Account>,
    /// Default: /.
    working_folder: Option<PlainPath>,
    /// A file of `NAME=value` lines. unit.set_environment needs none.
    environment_file: Option<PlainPath>,
    /// When systemd starts it again. Default: on_failure.
    restart: Option<Restart>,
    /// Units to start first, such as `postgresql.service`. It always waits for the network.
    #[serde(default)]
    after: Vec<UnitName>,
    /// Shown by service.list.
    description: Option<Description>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Restart {
    Never,
    OnFailure,
    Always,
}

impl Change for Create {
    const NAME: &str = "unit.create";
    const EXAMPLE: &str =
        r#"{"name": "shop", "command": ["/opt/shop/server", "--port", "8080"], "user": "shop"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let Self {
            name,
            command,
            user,
            working_folder,
            environment_file,
            ..
        } = self;
        let execution = Execution {
            command,
            user,
            working_folder,
            environment_file,
        }
        .settings(plan)?;
        let mut first = String::from("network-online.target");
        for unit in &self.after {
            first = format!("{first} {}", resolve(plan, unit)?);
        }
        let restart = match self.restart.unwrap_or(Restart::OnFailure) {
            Restart::Never => "no",
            Restart::OnFailure => "on-failure",
            Restart::Always => "always",
        };
        let description = line("Description", self.description.as_ref());
        // With Type=exec, a program that cannot be run fails the start instead of a moment later.
        let content = format!(
            "[Unit]\n{description}Wants={first}\nAfter={first}\n\n\
            [Service]\nType=exec\n{execution}Restart={restart}\nRestartSec=2\n\n\
            [Install]\nWantedBy=multi-user.target\n"
        );
        let unit = format!("{name}.service");
        files::define(plan, &unit, &content)?;
        reload_if_stale(plan, &unit)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let unit = format!("{}.service", self.name);
        files::is_in_force(host, &unit, &local_path(&unit), &Execution::KEYS)
    }
}

/// Stop and disable a unit that is defined in /etc/systemd/system, and delete its files.
///
/// Its drop-ins and the file that unit.set_environment wrote go with it. Copies are kept for undo.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// Such as `shop` or `shop.socket`.
    unit: UnitName,
}

impl Change for Delete {
    const NAME: &str = "unit.delete";
    const EXAMPLE: &str = r#"{"unit": "shop"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let unit = look_up(plan, &self.unit)?.name;
        files::remove(plan, &[&unit])
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        files::is_removed(host, Unit::show(host, &self.unit)?.get("Id"))
    }
}
