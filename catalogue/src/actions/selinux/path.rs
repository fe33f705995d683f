//! The types of files, which decide who may use them.

use super::{Mode, Type, mode, policy, recording, require_enabled};
use crate::actions::prelude::*;
use crate::text::word;

/// The types of the files that are no service's.
const UNASSIGNED: [&str; 6] = [
    "default_t",
    "var_t",
    "var_lib_t",
    "usr_t",
    "mnt_t",
    UNLABELLED,
];
const UNLABELLED: &str = "none";
const CONTAINER: &str = "container_file_t";
/// The policy has rules of its own for much that is below these, and a local rule would override them all.
const SHARED_FOLDERS: &str = "/ /boot /dev /etc /home /media /mnt /opt /proc /root /run /srv /sys /tmp /usr /var /var/cache \
    /var/lib /var/log /var/spool /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/local /usr/sbin /usr/share";

/// Give a file, or a folder with all that is in it, an SELinux type for good.
///
/// It adds a rule to the policy, so new files get that type too, and applies it. Undo removes the rule, and applies the
/// policy again. sysknife's other actions give the files that they make the policy's label by themselves.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelPath {
    /// Such as `/srv/shop`.
    path: AbsPath,
    /// Such as `httpd_sys_content_t`. If left out, the labels that the policy already has are applied.
    #[serde(rename = "type")]
    label: Option<Type>,
}

impl Change for LabelPath {
    const NAME: &str = "selinux.label_path";
    const EXAMPLE: &str = r#"{"path": "/srv/shop", "type": "httpd_sys_content_t"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        require_enabled(plan)?;
        let path = &*self.path;
        if own::holds_installed_paths(path) || own::is_installed_path(path) {
            return Err(Refusal::protected(path));
        }
        plan.depends_on(path);
        let (real, _) = plan.inspector().inspect(path)?.found?;
        if real != path || matches!(plan.file(path)?, Some(Node::Absent | Node::Link { .. })) {
            return Err(Refusal::invalid(
                format!("{} is missing, or is reached through a link", word(path)),
                "name its real path, or create it in an earlier step",
            ));
        }
        match &self.label {
            Some(_) if is_shared(path) => {
                return Err(Refusal::invalid(
                    format!("{} holds the files of many services", word(path)),
                    "name a folder below it",
                ));
            }
            Some(label) => record(plan, path, label)?,
            None => {}
        }
        if !plan.is_idle() || self.goal(plan.host())?.is_unmet() {
            plan.warn_of(
                Tag::GrantsAccess,
                "This changes which confined programs may use these files.",
            );
            apply(plan, path)?;
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let path = &*self.path;
        let present = present_type(path).observe(host)?;
        if self.label.as_ref().is_some_and(|label| **label != present) {
            let cause = format!("{} has the type {present}", word(path));
            return Ok(Goal::unmet(
                cause,
                "a later rule of `semanage fcontext` may override this one",
            ));
        }
        let differing = host
            .query(&Program::Restorecon.with(["-R", "-n", "-v", "--", path]))?
            .text()?;
        Ok(Goal::met_if(
            !differing.contains("Would relabel"),
            format!(
                "some files in {} have another label than the policy says",
                word(path)
            ),
            "its file system may not store labels",
        ))
    }
}

/// Lets containers use `path`, if SELinux is enabled. A service of the host keeps what is labelled as its own.
pub fn open_to_containers(plan: &mut Draft, path: &str) -> Result<()> {
    if mode(plan.host()) == Mode::Disabled {
        return Ok(());
    }
    let in_policy = plan
        .fact(&type_in_policy(path))?
        .unwrap_or(UNLABELLED.into());
    let present = present_type(path).observe(plan.host())?;
    if present.starts_with("container_") {
        return Ok(());
    }
    if is_shared(path) || in_policy != CONTAINER && !UNASSIGNED.contains(&&*in_policy) {
        plan.caveat(format!(
            "SELinux may keep the container from {}, which is {in_policy}; selinux.label_path can make it {CONTAINER}",
            word(path)
        ));
        return Ok(());
    }
    record(plan, path, CONTAINER)?;
    apply(plan, path)
}

fn is_shared(path: &str) -> bool {
    SHARED_FOLDERS
        .split_whitespace()
        .any(|folder| folder == path)
}

pub fn present_type(path: &str) -> Fact {
    let context = Program::Stat.with(["--format=%C", "--", path]);
    Fact::field(
        format!("the type of {}", word(path)),
        context,
        2,
        UNLABELLED,
    )
}

pub fn type_in_policy(path: &str) -> Fact {
    let context = Program::Matchpathcon.with(["-n", path]);
    Fact::field(
        format!("the policy's type for {}", word(path)),
        context,
        2,
        UNLABELLED,
    )
}

fn record(plan: &mut Draft, path: &str, label: &str) -> Result<()> {
    if plan.fact(&type_in_policy(path))?.as_deref() == Some(label) {
        return Ok(());
    }
    let pattern = format!("{}(/.*)?", as_pattern(path));
    let file = format!(
        "/etc/selinux/{}/contexts/files/file_contexts.local",
        policy(plan.host())?
    );
    let records = plan.host().text(&file).unwrap_or_default();
    let own = records
        .lines()
        .find(|line| line.split_whitespace().next() == Some(&pattern));
    let old = own.and_then(|line| line.rsplit(' ').next()?.split(':').nth(2));
    let step = recording(
        "fcontext",
        std::slice::from_ref(&pattern),
        old,
        label,
        false,
    );
    plan.run(step.sets(type_in_policy(path), label))
}

/// With `-F`, since restorecon otherwise spares the types that are usually set by hand. It follows no link.
/// With `-i`, since an undo may have removed the path by then.
fn apply(plan: &mut Draft, path: &str) -> Result<()> {
    let relabel = Run::new(Program::Restorecon.with(["-R", "-F", "-i", "--", path]));
    plan.note("Labels that were set by hand in it are lost, and no undo brings them back.");
    plan.run(relabel.reloading())
}

/// A regular expression for `path` alone. The policy's files allow neither spaces nor anything but ASCII.
fn as_pattern(path: &str) -> String {
    let spelled = |byte: u8| match byte {
        b'/' | b'_' | b'-' => char::from(byte).to_string(),
        b'.' => r"\.".into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!(r"\x{byte:02x}"),
    };
    path.bytes().map(spelled).collect()
}
