//! How much a change to one file can do.

mod places;

use std::collections::HashSet;
use std::path::Path;

use self::places::Place;
pub(crate) use self::places::{is_disposable, is_log};
use crate::own::is_within;
use crate::tree::Permissions;
use crate::{Node, Risk, Tag};

const RUNS_AS_ROOT: &str = "A file like this one can make new code run as root.";
pub(crate) const OPEN_TO_ALL: &str = "Every user can then write there.";
const DECIDES_ACCESS: &str = "This decides who can log in or become root.";

const SCRIPT_ENDINGS: [&str; 11] = [
    ".sh", ".bash", ".py", ".pl", ".rb", ".js", ".php", ".lua", ".jar", ".so", ".tcl",
];
/// A setting with a word that starts or ends in one of these names something to run or load.
const CODE_WORDS: [&str; 17] = [
    "exec", "command", "cmd", "hook", "handler", "program", "plugin", "module", "preload",
    "librar", "shell", "perl", "lua", "preup", "postup", "predown", "postdown",
];

/// What a step does to a path.
#[derive(Clone, Copy)]
pub(crate) enum Effect<'t> {
    Removal,
    /// A new owner or mode, which [`of_handover`] judges further, or a new folder that only root can fill.
    Permissions,
    /// Content that gains these lines.
    Lines(&'t [&'t str]),
    /// Content that is not known, or that someone else can change later.
    UnknownContent,
}

/// A rating, and what the approver is told of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Weight {
    pub risk: Risk,
    pub tag: Option<Tag>,
    pub warning: Option<&'static str>,
}

impl Weight {
    fn plain(risk: Risk) -> Self {
        Self {
            risk,
            tag: None,
            warning: None,
        }
    }

    fn high(tag: Tag, warning: &'static str) -> Self {
        Self {
            risk: Risk::High,
            tag: Some(tag),
            warning: Some(warning),
        }
    }
}

pub(crate) fn of(path: &str, effect: Effect) -> Weight {
    match (Place::of(path), effect) {
        (Place::Access, Effect::Removal) => Weight::high(Tag::LocksOut, DECIDES_ACCESS),
        (Place::Access, _) => Weight::high(Tag::GrantsAccess, DECIDES_ACCESS),
        (Place::Data, _) => Weight::plain(Risk::Low),
        (Place::System, Effect::Removal) => Weight {
            warning: Some("The host may not work, or may not boot, without this."),
            ..Weight::plain(Risk::High)
        },
        (Place::Plain, _) | (_, Effect::Removal | Effect::Permissions) => {
            Weight::plain(Risk::Medium)
        }
        (Place::Trust, _) => Weight::high(
            Tag::GrantsAccess,
            "This decides whom the host or one of its services trusts.",
        ),
        (Place::UsersCode, _) => Weight::high(
            Tag::RunsCode,
            "This can make new code run as that user, who may be an administrator.",
        ),
        (Place::Code | Place::System, _) | (Place::Settings, Effect::UnknownContent) => {
            Weight::high(Tag::RunsCode, RUNS_AS_ROOT)
        }
        (Place::Settings, Effect::Lines(_)) if is_script(path) => {
            Weight::high(Tag::RunsCode, RUNS_AS_ROOT)
        }
        (Place::Settings, Effect::Lines(lines)) if lines.iter().any(|line| names_code(line)) => {
            Weight::high(
                Tag::RunsCode,
                "A new line names a program or a file of the system's, which can make new code run as root.",
            )
        }
        (Place::Settings, Effect::Lines(_)) => Weight::plain(Risk::Medium),
    }
}

/// The weights of making `path`, which is `before`, into `after`.
pub(crate) fn of_change(path: &str, before: &Node, after: &Node) -> Vec<Weight> {
    let old = String::from_utf8_lossy(before.content());
    let new = String::from_utf8_lossy(after.content());
    let known: HashSet<_> = old.lines().collect();
    let added: Vec<_> = new.lines().filter(|line| !known.contains(line)).collect();
    let is_open = after
        .meta()
        .is_some_and(|meta| meta.owner.user != "root" || meta.mode & 0o022 != 0);
    let is_new = std::mem::discriminant(before) != std::mem::discriminant(after);
    // A service's own account owns its state and its folder in /opt, and that gives it nothing more.
    let is_opened =
        is_open && is_new && (is_within(path, "/etc") || Place::of(path) != Place::Settings);
    let effect = match after {
        Node::Absent => Effect::Removal,
        Node::Link { .. } => Effect::UnknownContent,
        _ if is_opened => Effect::UnknownContent,
        _ if old == new && !(is_new && matches!(after, Node::File { .. })) => Effect::Permissions,
        _ => Effect::Lines(&added),
    };
    let weight = of(path, effect);
    let by_itself = of_node(path, after, matches!(effect, Effect::Permissions));
    let is_covered =
        weight.risk == Risk::High && after.meta().is_none_or(|meta| meta.mode & 0o6000 == 0);
    [weight]
        .into_iter()
        .chain(by_itself.filter(|_| !is_covered))
        .collect()
}

/// The rating of handing the requester what only root can read at `path`.
pub(crate) fn of_reading(path: &str) -> Risk {
    if is_log(path) {
        Risk::Medium
    } else {
        Risk::High
    }
}

fn is_script(path: &str) -> bool {
    SCRIPT_ENDINGS.iter().any(|ending| path.ends_with(ending))
}

fn names_code(line: &str) -> bool {
    let line = line.trim();
    if line.starts_with(['#', ';']) {
        return line.starts_with("#!");
    }
    let lower = line.to_ascii_lowercase();
    let is_code_word = |word: &str| {
        [
            "run",
            "load",
            "source",
            "script",
            "scripts",
            "include_dir",
            "loadfile",
            "pipe",
        ]
        .contains(&word)
            || CODE_WORDS
                .iter()
                .any(|part| word.starts_with(part) || word.ends_with(part))
    };
    // A service's socket and its pid file are under /run, which is no verb.
    let mut words = lower
        .split([' ', '\t', '=', ':', '"', '\'', ',', ';'])
        .filter(|word| !word.starts_with('/'));
    let has_code_word = words.any(|word| {
        word.split(|character: char| !character.is_ascii_alphanumeric())
            .any(is_code_word)
    });
    let is_code_path = |path: &str| {
        let is_included = lower.contains("include") && !is_within(path, "/etc");
        let is_run = matches!(
            Place::of(path),
            Place::Access | Place::Code | Place::System | Place::UsersCode
        ) && !path.starts_with("/dev/");
        path.starts_with('/')
            && !path.starts_with("//")
            && (is_included || is_run || path.contains("/.."))
            || path.ends_with(".sh")
            || path.ends_with(".so")
    };
    has_code_word
        || line.contains("$(")
        || line.contains('`')
        || line
            .split([' ', '\t', '=', ':', '"', '\'', ',', ';', '|'])
            .any(is_code_path)
}

/// What makes a file or a link dangerous, even where its path is not.
pub(crate) fn of_node(path: &str, node: &Node, keeps_content: bool) -> Option<Weight> {
    if let Node::Link { target, .. } = node {
        let warning =
            "Whatever reads or writes this link as root reaches what it points to, now and later.";
        return (!is_harmless_link(path, target))
            .then_some(Weight::high(Tag::GrantsAccess, warning));
    }
    let Node::File { meta, .. } = node else {
        return None;
    };
    if meta.mode & 0o6000 != 0 || meta.attributes.contains_key("security.capability") {
        let warning = "This file gives its own rights to whoever runs it, which can make new code run as root.";
        return Some(Weight::high(Tag::GrantsAccess, warning));
    }
    let is_roots_program = meta.mode & 0o111 != 0 && meta.owner.user == "root";
    (is_roots_program && !keeps_content).then_some(Weight::high(
        Tag::RunsCode,
        "This is a program. If a job of root's starts it, new code runs as root.",
    ))
}

/// Root prints `/etc/motd` to whoever logs in, and appends to logs, wherever they lead.
fn is_harmless_link(path: &str, target: &str) -> bool {
    let data = ["/srv", "/var/www", "/var/log", "/mnt"];
    let places: &[&str] = match path {
        "/etc/localtime" => &["/usr/share/zoneinfo"],
        _ if is_within(path, "/etc") => &[],
        _ => &data,
    };
    let leads_to = Path::new(path).with_file_name(target);
    !leads_to.iter().any(|name| name == ".." || name == ".ssh")
        && places.iter().any(|place| leads_to.starts_with(place))
}

/// What others gain when the owner or the mode of `path` changes.
pub(crate) fn of_handover(
    path: &str,
    is_folder: bool,
    from: Permissions,
    to: Permissions,
) -> Vec<Weight> {
    let gained = to.mode & !from.mode;
    let readable = Permissions::readable_by_all(is_folder);
    let had = if from.gid == to.gid {
        from.mode >> 3
    } else {
        from.mode
    };
    let to_user = to.uid != from.uid && to.uid != 0;
    let to_group = to.gid != 0 && (to.mode >> 3) & !had & 0o7 != 0;
    // Whoever can write to a home decides what its owner runs.
    let is_personal =
        from.mode & readable != readable || Path::new(path).parent() == Some("/home".as_ref());
    let loses_sticky_bit = from.mode & !to.mode & 0o1000 != 0;
    let findings = [
        (
            from.uid == 0 && to_user,
            "This hands files of root's to another user, who can then read and rewrite them.",
        ),
        (
            from.uid == 0 && to_group,
            "This opens files of root's to a group, whose members can then read or rewrite them.",
        ),
        (
            from.uid != 0 && is_personal && (to_user || to_group),
            "This opens a user's home or private files to others.",
        ),
        (
            gained & readable != 0,
            "This lets every user read what some could not read before.",
        ),
        (
            gained & 0o002 != 0 || loses_sticky_bit && to.mode & 0o002 != 0,
            OPEN_TO_ALL,
        ),
    ];
    let mut weights = Vec::new();
    for (_, warning) in findings.into_iter().filter(|(holds, _)| *holds) {
        weights.push(of_opening(path, warning));
    }
    weights
}

/// Owners and modes of a site or of other data are changed every day, and give nobody a way to root.
pub(crate) fn of_opening(path: &str, warning: &'static str) -> Weight {
    let is_data = ["/srv", "/var/www", "/mnt", "/var/log"]
        .iter()
        .any(|folder| is_within(path, folder))
        && Place::of(path) != Place::Access;
    let weight = Weight::high(Tag::GrantsAccess, warning);
    if is_data && warning != OPEN_TO_ALL {
        return Weight {
            risk: Risk::Medium,
            ..weight
        };
    }
    weight
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_can_reach_root_is_rated_highest_and_says_why() {
        for path in [
            "/etc/sudoers.d/bob",
            "/etc/cron.d/job",
            "/etc/ld.so.preload",
            "/etc/apt/apt.conf.d/hook",
            "/etc/default/nginx",
            "/var/spool/cron/crontabs/root",
            "/usr/local/bin/ls",
            "/srv/git/.ssh/authorized_keys",
            "/home/bob/.bashrc",
            "/home/bob/bin/sudo",
            "/var/cache/apt/archives/a.deb",
            "/efi/loader/entries/a.conf",
            "/opt/shop/app.py",
            "/etc/postgresql/15/main/pg_hba.conf",
        ] {
            let weight = of(path, Effect::Lines(&["text"]));
            assert!(
                weight.risk == Risk::High && weight.warning.is_some() && weight.tag.is_some(),
                "{path}"
            );
        }
        assert_eq!(of("/etc/motd", Effect::UnknownContent).risk, Risk::Low);
        assert_eq!(of("/etc/hosts", Effect::UnknownContent).risk, Risk::Medium);
    }

    #[test]
    fn another_programs_settings_are_high_only_if_a_new_line_names_code() {
        let weight = |line| {
            of(
                "/etc/a-program-nobody-listed/main.conf",
                Effect::Lines(&[line]),
            )
        };
        for line in [
            "on_start = /usr/local/bin/a",
            "PostUp = reboot",
            "load_module modules/a;",
            "archive_command = 'cp a b'",
            "include /home/bob/more.conf;",
            "access_log /etc/cron.d/job;",
            "name=$(id)",
        ] {
            assert_eq!(weight(line).tag, Some(Tag::RunsCode), "{line}");
        }
        for line in [
            "server { listen 8080; root /var/www/shop; }",
            "proxy_pass http://unix:/run/shop.sock;",
            "include proxy_params;",
            "access_log /dev/null;",
            "description = a subscription",
            "max_connections = 200",
            "# exec nothing",
        ] {
            assert_eq!(weight(line), Weight::plain(Risk::Medium), "{line}");
        }
    }

    #[test]
    fn a_deletion_runs_no_code_and_a_log_is_no_secret_store() {
        assert_eq!(
            of("/etc/cron.d/job", Effect::Removal),
            Weight::plain(Risk::Medium)
        );
        assert_eq!(of("/boot/vmlinuz", Effect::Removal).risk, Risk::High);
        for path in [
            "/var/log/auth.log.2.gz",
            "/opt/shop/logs/out",
            "/srv/a/error.log",
        ] {
            assert_eq!(of_reading(path), Risk::Medium, "{path}");
        }
        for path in [
            "/etc/shadow",
            "/var/log/../../etc/shadow",
            "/root/.ssh/a.log",
            "/home/bob/a.log",
            "/srv/catalog",
        ] {
            assert_eq!(of_reading(path), Risk::High, "{path}");
        }
    }

    #[test]
    fn a_link_is_harmless_only_if_it_leads_to_data() {
        for (path, target) in [
            ("/srv/app/current", "v2"),
            ("/var/www/a", "/srv/a"),
            ("/etc/localtime", "/usr/share/zoneinfo/UTC"),
        ] {
            assert!(is_harmless_link(path, target), "{path}");
        }
        for (path, target) in [
            ("/etc/motd", "shadow"),
            ("/etc/motd", "/srv/a"),
            ("/var/log/a", "/tmp/a"),
            ("/srv/a", "/srv/../etc"),
        ] {
            assert!(!is_harmless_link(path, target), "{path} {target}");
        }
    }
}
