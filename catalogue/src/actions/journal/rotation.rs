//! Rules for logrotate.

use std::path::Path;

use sysknife_base::wildcard::matches_simple;

use crate::actions::prelude::*;
use crate::systemd::Unit;
use crate::text::word;

const MAIN_FILE: &str = "/etc/logrotate.conf";
const RULES: &str = "/etc/logrotate.d";
/// logrotate passes over files with these names.
const TABOO: [&str; 12] = [
    "*,v",
    "*~",
    "*.bak",
    "*.cfsaved",
    "*.disabled",
    "*.dpkg-*",
    "*.rhn-cfg-tmp-*",
    "*.rpmnew",
    "*.rpmorig",
    "*.rpmsave",
    "*.swp",
    "*.ucf-*",
];

validated!(
    RuleName,
    "a name of up to 64 letters, digits and `._+-`, without an ending such as `.bak`",
    |name| { is_token(name, "._+-", 64) && !name.starts_with('.') && !is_taboo(name) }
);

validated!(
    LogFiles,
    "an absolute path of letters, digits and `._-@+`, with `*` only in its last name",
    |path| {
        let is_name =
            |name: &str, others| is_token(name, others, 255) && ![".", ".."].contains(&name);
        let parts = path
            .strip_prefix('/')
            .and_then(|path| path.rsplit_once('/'));
        parts.is_some_and(|(folder, file)| {
            folder.split('/').all(|name| is_name(name, "._-@+")) && is_name(file, "._-@+*")
        })
    }
);

/// Have logrotate rotate and compress a program's log files.
///
/// Each file is copied and emptied in place, so the program need not be told. The rule is checked together with all
/// others, so a file that another rule covers is refused. The folder must exist by then: its owner rotates the files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// The rule's file in /etc/logrotate.d.
    name: RuleName,
    /// The log files, such as `/var/log/app/*.log`.
    path: LogFiles,
    /// Default: daily.
    every: Option<Period>,
    /// How many old files to keep. Default: 7.
    keep: Option<Within<1, 10_000>>,
    /// Rotate early, when logrotate next runs, once a file has this many MiB.
    max_megabytes: Option<Within<1, 1_000_000>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Period {
    Daily,
    Weekly,
    Monthly,
}

impl Change for Rotation {
    const NAME: &str = "log.rotation";
    const EXAMPLE: &str = r#"{"name": "app", "path": "/var/log/app/*.log", "keep": 14}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.require(Program::Logrotate)?;
        let (folder, files) = self.path.rsplit_once('/').expect("validated as absolute");
        if files.ends_with('*') {
            return Err(Refusal::invalid(
                format!("{files} would match the rotated files too"),
                "end the pattern with the logs' own ending, as in *.log",
            ));
        }
        // Refuses a folder that is sysknife's or holds its files.
        let folder = plan.survey(&format!("{folder}/."), false)?.path;
        plan.inspector()
            .permit_reading(&format!("{folder}/{files}"))?;
        let is_system = ["/etc", "/usr", "/boot", "/run"]
            .iter()
            .any(|top| own::is_within(&folder, top));
        if is_system || LogFiles::try_from(format!("{folder}/{files}")).is_err() {
            return Err(Refusal::invalid(
                format!("{folder} is no place for logs"),
                "name files below /var/log",
            ));
        }
        refuse_overlap(plan, &self.name, &folder, files)?;
        let every = ["daily", "weekly", "monthly"][self.every.unwrap_or(Period::Daily) as usize];
        let mut rules = vec![
            every.to_owned(),
            format!("rotate {}", self.keep.map_or(7, Within::get)),
        ];
        rules.extend(self.max_megabytes.map(|size| format!("maxsize {size}M")));
        rules.extend(["compress", "missingok", "notifempty", "copytruncate"].map(Into::into));
        rules.extend(identity(plan, &folder)?);
        let rules: String = rules.iter().map(|rule| format!("    {rule}\n")).collect();
        require_being_read(plan, &self.file())?;
        plan.write_setting(&self.file(), &format!("{folder}/{files} {{\n{rules}}}\n"))?;
        if !plan.changes_anything() {
            return Ok(());
        }
        if !own::is_within(&folder, "/var/log") {
            plan.warn("These files are outside /var/log. They will be emptied, and in time their content deleted.");
        }
        plan.run(Run::check_for_new_faults(trial()))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        const HINT: &str =
            "an administrator can see why with `logrotate --debug /etc/logrotate.conf`";
        // The rule has the folder's real path.
        let rule = host.text(&self.file())?;
        let pattern = rule.split(' ').next().unwrap_or_default();
        // It fails for a fault in any rule, and goes on with the others.
        let output = host.query(&trial())?;
        let mut lines = output.stderr.lines().chain(output.stdout.lines());
        let heading = format!("rotating pattern: {pattern} ");
        if !lines.any(|line| line.starts_with(&heading)) {
            return Ok(Goal::unmet(
                format!("logrotate does not take up {}", self.file()),
                HINT,
            ));
        }
        let mut report = lines.take_while(|line| !line.starts_with("rotating pattern: "));
        if report.any(|line| line.starts_with("error: ")) {
            return Ok(Goal::unmet(
                format!("logrotate finds a fault with the files of {}", self.file()),
                HINT,
            ));
        }
        // Where there is no such timer, cron runs it.
        let timer = Unit::show(host, "logrotate.timer")?;
        if timer.exists() && !timer.is_active() {
            return Ok(Goal::MetBut(
                "logrotate.timer is not active, so logrotate may never run".into(),
            ));
        }
        Ok(Goal::Met)
    }
}

impl Rotation {
    fn file(&self) -> String {
        format!("{RULES}/{}", self.name)
    }
}

fn trial() -> Command {
    Program::Logrotate.with(["--debug", MAIN_FILE])
}

fn is_taboo(name: &str) -> bool {
    TABOO.iter().any(|pattern| matches_simple(pattern, name))
}

/// Refuses a rule that logrotate would pass over.
fn require_being_read(plan: &mut Draft, path: &str) -> Result<()> {
    if let Some(Node::File { meta, .. }) = plan.file(path)?
        && (meta.owner.user != "root" || meta.mode & 0o022 != 0)
    {
        return Err(Refusal::invalid(
            format!("logrotate ignores {path}, because not only root can change it"),
            "put file.permissions before this step",
        ));
    }
    if let Some(Node::File { content, .. }) = plan.file(MAIN_FILE)? {
        let text = String::from_utf8_lossy(&content.0);
        if !text
            .lines()
            .any(|line| line.trim_start().starts_with("include"))
        {
            return Err(Refusal::invalid(
                format!("{MAIN_FILE} does not include {RULES}"),
                format!("add the line `include {RULES}` with file.set_line, in an earlier step"),
            ));
        }
    }
    Ok(())
}

/// logrotate's own check finds this too, but only for files that exist, and buries it in its output.
fn refuse_overlap(plan: &mut Draft, name: &str, folder: &str, files: &str) -> Result<()> {
    plan.depends_on(RULES);
    let overlaps = |word: &str| {
        let parts = word.trim_matches(['"', '\'']).rsplit_once('/');
        parts.is_some_and(|(at, theirs)| {
            matches_simple(at, folder)
                && (matches_simple(theirs, files) || matches_simple(files, theirs))
        })
    };
    let mut rules = plan.host().list(RULES).unwrap_or_default();
    rules.retain(|rule| rule.name != name && !is_taboo(&rule.name));
    for path in rules
        .iter()
        .map(|rule| format!("{RULES}/{}", rule.name))
        .chain([MAIN_FILE.into()])
    {
        let Some(Node::File { content, .. }) = plan.file(&path)? else {
            continue;
        };
        let text = String::from_utf8_lossy(&content.0);
        let lines: Vec<_> = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .collect();
        let joined = lines.join(" ");
        let mut headings = joined.split('}').filter_map(|rule| rule.split_once('{'));
        if headings.any(|(patterns, _)| patterns.split_whitespace().any(overlaps)) {
            return Err(Refusal::invalid(
                format!("{} already rotates some of these files", word(&path)),
                "change that rule with file.replace, or name other files",
            ));
        }
    }
    Ok(())
}

/// logrotate works by name, so where a user can swap the folder or its files it must work as that user.
fn identity(plan: &mut Draft, folder: &str) -> Result<Option<String>> {
    let mut shared = None;
    for path in Path::new(folder).ancestors().filter_map(Path::to_str) {
        let meta = match plan.file(path) {
            Err(refusal) if refusal.code == crate::Code::Protected => break,
            Err(refusal) => return Err(refusal),
            Ok(Some(Node::Directory { meta })) => meta,
            Ok(None) => {
                return Err(Refusal::invalid(
                    format!("who owns {path} is not known until an earlier step has run"),
                    "add the rule in a second plan",
                ));
            }
            Ok(Some(_)) => {
                return Err(Refusal::invalid(
                    format!("{path} is not a folder"),
                    "check the path with file.list, or put file.directory before this step",
                ));
            }
        };
        let rule = format!("su {} {}", meta.owner.user, meta.owner.group);
        if meta.owner.user != "root" {
            return Ok(Some(rule));
        }
        if meta.mode & 0o022 != 0 {
            if !own::is_within(path, "/var/log") || meta.mode & 0o002 != 0 {
                return Err(Refusal::invalid(
                    format!("other users can write to {path}, and could mislead logrotate there"),
                    "keep the logs in a folder of the program's own",
                ));
            }
            // As where a syslog daemon's group may write to /var/log.
            shared.get_or_insert(rule);
        }
    }
    Ok(shared)
}
