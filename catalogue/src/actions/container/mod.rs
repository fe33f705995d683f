//! Podman containers, each run by a systemd service.

mod logs;
mod network;
mod values;

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use self::values::{Image, NetworkName, Publish, Volume};
use super::prelude::*;
use super::selinux;
use super::service::systemd::*;
use super::unit::environment::{self, Name, Variable};
use super::unit::files::{self, CONTAINER_MARK, is_container};
use super::unit::syntax::{Stem, command_line};
use crate::execution::unit_file::Use;
use crate::execution::{Input, Inputs, Role};

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::read::<logs::Logs>,
    Action::change::<Pull>,
    Action::change::<RunAsService>,
    Action::change::<Remove>,
    Action::change::<network::Create>,
    Action::change::<network::Remove>,
];

/// List root's Podman containers, images and networks.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "container.list";
    // Commands, labels and environments can hold secrets, and are left out.
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let listed = |words: &[&str]| -> Result<Vec<Value>> {
            let text = host
                .query(&Program::Podman.with(words).arg("--format=json"))?
                .text()?;
            serde_json::from_str(&text).map_err(|error| {
                Refusal::unavailable(
                    format!("podman's answer cannot be read: {error}"),
                    "upgrade the package `podman`",
                )
            })
        };
        let containers = listed(&["ps", "--all"])?.into_iter().map(|container| {
            json!({
                "name": container["Names"][0],
                "image": container["Image"],
                "state": container["State"],
                "ports": container["Ports"], "networks": container["Networks"],
                "unit": container["Labels"]["PODMAN_SYSTEMD_UNIT"],
            })
        });
        let images = listed(&["images"])?.into_iter();
        let images = images
            .map(|image| json!({"names": image["Names"], "digest": image["Digest"], "bytes": image["Size"]}));
        let networks = listed(&["network", "ls"])?.into_iter().map(|network| {
            json!({"name": network["name"], "subnets": network["subnets"], "internal": network["internal"]})
        });
        Ok(json!({
            "containers": containers.collect::<Vec<_>>(),
            "images": images.collect::<Vec<_>>(),
            "networks": networks.collect::<Vec<_>>(),
        }))
    }
}

/// Fetch a container image, unless one of that name is here.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pull {
    /// With its registry. A tag can be moved; `@sha256:…` names one image for good.
    image: Image,
    /// Fetch it even so, in case the tag has moved. Containers use the new image once they are restarted.
    #[serde(default)]
    update: bool,
}

impl Change for Pull {
    const NAME: &str = "container.pull";
    const EXAMPLE: &str = r#"{"image": "docker.io/library/nginx:1.27"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        pull(plan, &self.image, self.update)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let is_here = host
            .query(&Program::Podman.with(["image", "exists", &self.image]))?
            .succeeded();
        Ok(Goal::met_if(
            is_here,
            format!("Podman has no image {}", self.image),
            "see container.list",
        ))
    }
}

fn pull(plan: &mut Draft, image: &str, update: bool) -> Result<()> {
    let fact = Fact::succeeds(
        image,
        Program::Podman.with(["image", "exists", image]),
        "present",
        "absent",
    );
    let step = Run::new(Program::Podman.with(["pull", "--quiet", image]));
    plan.rate(Risk::Medium);
    if update && plan.fact(&fact)?.is_some_and(|state| state == "present") {
        plan.warn_of(
            Tag::RunsCode,
            "Containers of this image run whatever the registry now offers, from their next start.",
        );
        return plan.run(step.irreversible("the name passes to the newer image"));
    }
    plan.run(
        step.sets(fact, "present")
            .undone_by(Program::Podman.with(["image", "rm", image])),
    )
}

/// Run a Podman container as a service, now and at every boot.
///
/// The service is container-NAME. A missing image is fetched. Sent again with other arguments, it replaces the whole
/// definition and restarts the container. Only what is in a volume outlives a restart. A program in a volume that the
/// requester can change is refused. With SELinux, a volume's path is labelled for containers unless it is a service's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunAsService {
    /// Such as `web`.
    name: Stem,
    /// With its registry. A tag can be moved; `@sha256:…` names one image for good.
    image: Image,
    /// In the place of the image's own command.
    #[serde(default)]
    command: Vec<Line>,
    /// Each as `[address:]host port:container port[/udp]`.
    #[serde(default)]
    ports: Vec<Publish>,
    /// One from container.create_network, on which containers reach each other by name. Default: Podman's own.
    network: Option<NetworkName>,
    /// Each as `source:path in the container[:ro]`. The source is a volume's name, or a path below folders of root's.
    #[serde(default)]
    volumes: Vec<Volume>,
    /// Each as `NAME=value`. The requester knows these; for a value that it must not know, use `secrets`.
    #[serde(default)]
    variables: Vec<Variable>,
    /// Names of variables whose values the approver types.
    #[serde(default)]
    secrets: Vec<Name>,
}

impl Change for RunAsService {
    const NAME: &str = "container.run";
    const EXAMPLE: &str =
        r#"{"name": "web", "image": "docker.io/library/nginx:1.27", "ports": ["8080:80"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        let unit = unit_of(&self.name);
        plan.require(Program::Podman)?;
        if !is_container(plan, &unit)? && exists(plan, name)? {
            return Err(Refusal::invalid(
                format!("there is already a container {name}, which {unit} does not run"),
                "choose another name; container.list shows those in use",
            ));
        }
        if could_start_an_id(name)
            && !plan
                .host()
                .query(&Program::Podman.with(["rm", "--help"]))?
                .stdout
                .contains("--filter")
        {
            return Err(Refusal::invalid(
                format!(
                    "this Podman cannot tell the name {name} from the start of another container's id"
                ),
                format!("choose a name such as {name}-main"),
            ));
        }
        for source in self
            .volumes
            .iter()
            .filter_map(|volume| volume.split(':').next())
            .filter(|source| source.starts_with('/'))
        {
            check_source(plan, source)?;
            selinux::path::open_to_containers(plan, source)?;
            plan.warn_of(
                Tag::GrantsAccess,
                format!("The container gets {source}, with root's rights."),
            );
        }
        if let Some(name) = &self.network {
            network::require(plan, name)?;
        }
        self.vet_mounted_code(plan)?;
        plan.warn_of(
            Tag::RunsCode,
            format!(
                "This runs the code of {} as root, confined only by the container.",
                self.image
            ),
        );
        if self
            .ports
            .iter()
            .any(|mapping| !mapping.starts_with("127.") && !mapping.starts_with("[::1]"))
        {
            plan.warn_of(Tag::GrantsAccess, "A published port can be open to the network whatever the firewall's rules for this host say.");
        }
        let lines = environment::lines(plan, &self.variables, &self.secrets, Quoting::Plain)?;

        pull(plan, &self.image, false)?;
        files::define(plan, &unit, &self.unit_file(&unit))?;
        reload_if_stale(plan, &unit)?;
        if lines.is_empty() {
            plan.delete_if_present(&files::environment_file(&unit))?;
        } else {
            let text: String = lines.into_iter().map(|(_, line)| line + "\n").collect();
            environment::write(plan, &unit, &text)?;
        }
        let changed = plan.changes_anything();
        keep_running(plan, &unit, changed)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let unit = unit_of(&self.name);
        let in_force = files::is_in_force(host, &unit, &local_path(&unit), &["ExecStart"])?;
        if in_force.is_unmet() {
            return Ok(in_force);
        }
        // Podman tells systemd that all is well as soon as it has started the container's program.
        host.pause(Duration::from_secs(1));
        let running = host
            .query(&Program::Podman.with(["ps", "--filter=status=running", "--format={{.Names}}"]))?
            .text()?;
        if !running.lines().any(|name| name == &*self.name) {
            let hint = format!("its program may have ended; journal.search for {unit} says why");
            return Ok(Goal::unmet(
                format!("the container {} is not running", self.name),
                hint,
            ));
        }
        is_running(host, &unit)
    }
}

impl RunAsService {
    /// Refuses a volume through which the requester could change the container's program.
    fn vet_mounted_code(&self, plan: &mut Draft) -> Result<()> {
        /// Where images keep or look for programs, for one that cannot be asked before it is fetched.
        const USUAL_PLACES: [&str; 9] = [
            "/bin",
            "/sbin",
            "/lib",
            "/usr/bin",
            "/usr/sbin",
            "/usr/lib",
            "/usr/local/bin",
            "/usr/local/sbin",
            "/docker-entrypoint.d",
        ];
        let inspection =
            Program::Podman.with(["image", "inspect", "--format={{json .Config}}", &self.image]);
        let report = if plan.host().has(Program::Podman) {
            plan.host().query(&inspection)?.stdout
        } else {
            String::new()
        };
        let image: Value = serde_json::from_str(&report).unwrap_or_default();
        let words = |key: &str| {
            serde_json::from_value::<Vec<String>>(image[key].clone()).unwrap_or_default()
        };
        let command = match &self.command[..] {
            [] => words("Cmd"),
            given => given.iter().map(Line::to_string).collect(),
        };
        let mut inputs = Inputs::starting_in(
            image["WorkingDir"]
                .as_str()
                .filter(|folder| !folder.is_empty())
                .unwrap_or("/"),
        );
        inputs.add_command(&words("Entrypoint"));
        inputs.add_command(&command);
        for variable in &self.variables {
            inputs.add_variable(variable);
        }
        let inputs = inputs.into_vec();

        for volume in self.volumes.iter().filter(|volume| volume.starts_with('/')) {
            let mut fields = volume.split(':');
            let source = fields.next().unwrap_or_default();
            let target = fields.next().unwrap_or_default();
            let is_usual = USUAL_PLACES.iter().any(|place| {
                own::is_within(place, target) || Path::new(target).parent() == Some(place.as_ref())
            });
            let mut mounted = vec![Input::new(
                source,
                if is_usual { Role::Code } else { Role::Argument },
            )];
            for input in &inputs {
                if let Ok(inside) = Path::new(&input.path).strip_prefix(target) {
                    let path = format!("{source}/{}", inside.display())
                        .trim_end_matches('/')
                        .to_owned();
                    mounted.push(Input::new(path, input.role));
                }
            }
            plan.require_fixed(mounted.into_iter().map(|input| Use {
                input,
                user: "root".into(),
            }))?;
            if plan.requester_can_change(source) {
                plan.note(format!(
                    "The requester can change what is in {source} at any time."
                ));
            }
        }
        Ok(())
    }

    fn unit_file(&self, unit: &str) -> String {
        const PODMAN: &str = "/usr/bin/podman";
        let name = &self.name;
        let has_environment = !self.variables.is_empty() || !self.secrets.is_empty();
        let (replace, clear, itself) = if could_start_an_id(name) {
            let filter = command_line([format!("--filter=name=^{name}$")]);
            (
                None,
                format!("ExecStartPre={PODMAN} rm --force --ignore {filter}\n"),
                filter,
            )
        } else {
            (Some("--replace"), String::new(), name.to_string())
        };
        let run = Program::Podman
            .with(["run"])
            .args(replace)
            .args(["--rm", "--detach", "--sdnotify=conmon", "--pull=never"])
            .option("--name", Some(name))
            .option("--network", self.network.as_ref())
            .args(
                self.ports
                    .iter()
                    .map(|mapping| format!("--publish={mapping}")),
            )
            .args(
                self.volumes
                    .iter()
                    .map(|volume| format!("--volume={volume}")),
            )
            .option(
                "--env-file",
                has_environment.then(|| files::environment_file(unit)),
            )
            .args(["--", &self.image])
            .args(&self.command);
        format!(
            "[Unit]\nDescription=Container {name}\nWants=network-online.target\nAfter=network-online.target\n\n\
            [Service]\nType=notify\nNotifyAccess=all\n{CONTAINER_MARK}\n\
            {clear}ExecStart={PODMAN} {}\n\
            ExecStop={PODMAN} stop --ignore {itself}\n\
            ExecStopPost=-{PODMAN} rm --force --ignore {itself}\n\
            SuccessExitStatus=143\nRestart=always\nRestartSec=2\n\n\
            [Install]\nWantedBy=multi-user.target\n",
            command_line(run.args)
        )
    }
}

/// Refuses a path that holds sysknife's files, or could be made to: Podman follows links anew at every start.
fn check_source(plan: &mut Draft, source: &str) -> Result<()> {
    if own::is_within(source, "/dev")
        || own::holds_installed_paths(source)
        || own::is_installed_path(&format!("{source}/{}", own::PACKAGE))
    {
        return Err(Refusal::protected(source));
    }
    let link = |path: &str| {
        Refusal::invalid(
            format!("{path} is a link"),
            "name the path that it leads to",
        )
    };
    match plan.file(source)? {
        Some(Node::Link { .. }) => return Err(link(source)),
        Some(Node::Absent) => {
            return Err(Refusal::invalid(
                format!("{source} does not exist"),
                "create it with file.directory in an earlier step",
            ));
        }
        _ => {}
    }
    let mut missing = Vec::new();
    for folder in Path::new(source)
        .ancestors()
        .skip(1)
        .filter_map(Path::to_str)
    {
        match plan.trusted_folder(folder) {
            Ok(Node::Link { .. }) => return Err(link(folder)),
            Ok(Node::Absent) => missing.push(folder),
            Ok(Node::Directory { meta }) if meta.owner.user != "root" || meta.mode & 0o022 != 0 => {
                return Err(Refusal::invalid(
                    format!(
                        "a user other than root can change {folder}, and so swap {source} for a link"
                    ),
                    "keep the data below a folder of root's such as /srv, or use a named volume",
                ));
            }
            // A folder above sysknife's own files is root's already.
            Err(refusal) if refusal.code != crate::Code::Protected => return Err(refusal),
            _ => {}
        }
    }
    // An earlier step is to make them; this fails if they are then somebody else's.
    if let Some(folder) = missing.first() {
        plan.edit(folder, Edit::Directory(Access::default()))?;
    }
    Ok(())
}

/// Stop a container that container.run set up, and delete its service.
///
/// Its image and volumes stay.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// As given to container.run.
    name: Stem,
}

impl Change for Remove {
    const NAME: &str = "container.remove";
    const EXAMPLE: &str = r#"{"name": "web"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        let unit = unit_of(&self.name);
        if is_container(plan, &unit)? {
            plan.note("What the container wrote outside its volumes is lost, and undo does not bring it back.");
            let stop =
                stopping(&unit).leaving("what the container wrote outside its volumes is lost");
            plan.run(stop)?;
            return files::remove(plan, &[&unit]);
        }
        if exists(plan, name)? {
            Err(Refusal::invalid(
                format!("the container {name} was not set up by container.run"),
                "if container.list shows a unit for it, use service.stop and service.disable on that",
            ))
        } else {
            Ok(())
        }
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        if existence(&self.name).observe(host)? == "present" {
            return Ok(Goal::unmet(
                format!("Podman still has a container {}", self.name),
                "see container.list",
            ));
        }
        files::is_removed(host, &unit_of(&self.name))
    }
}

/// Podman takes a name such as `db` for the start of an id too, and would delete a stranger. Only a filter is exact.
fn could_start_an_id(name: &str) -> bool {
    // With its SQLite store, `_` stands for any digit.
    name.bytes()
        .all(|byte| byte.is_ascii_hexdigit() || byte == b'_')
}

fn existence(name: &str) -> Fact {
    Fact::has_line(
        name,
        Program::Podman.with(["ps", "--all", "--format={{.Names}}"]),
        name,
        "present",
        "absent",
    )
}

fn exists(plan: &mut Draft, name: &str) -> Result<bool> {
    Ok(plan
        .fact(&existence(name))?
        .is_some_and(|state| state == "present"))
}

fn unit_of(name: &str) -> String {
    format!("container-{name}.service")
}
