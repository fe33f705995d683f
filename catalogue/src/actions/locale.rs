//! Locales: which the host has, and which is its default.

use super::prelude::*;
use crate::lines;
use crate::package_manager::Manager;

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Generate>,
    Action::change::<Set>,
];

/// The locales that the C library has sources for, each with its character set.
const SUPPORTED: &str = "/usr/share/i18n/SUPPORTED";
const SOURCES: &str = "/usr/share/i18n/locales";
/// The locales that Debian and Arch generate again whenever the C library is upgraded.
const WANTED: &str = "/etc/locale.gen";
const SYSTEMD_SETTINGS: &str = "/etc/locale.conf";
const DEBIAN_SETTINGS: &str = "/etc/default/locale";
const GENERATED: &str = "generated";

validated!(Name, "a locale such as \"de_DE.UTF-8\"", |name| {
    is_token(name, "_.@-", 64) && name.starts_with(|first: char| first.is_ascii_alphabetic())
});

/// List the locales that are generated, and show the host's default.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "locale.list";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let generated = host.query(&all_locales())?.text()?;
        let settings = host
            .text(SYSTEMD_SETTINGS)
            .or_else(|_| host.text(DEBIAN_SETTINGS))
            .unwrap_or_default();
        Ok(
            json!({"default": value_of(&settings, "LANG"), "generated": generated.lines().collect::<Vec<_>>()}),
        )
    }
}

/// Generate a locale, so that programs can use its language and formats.
///
/// Where the host has /etc/locale.gen, it is listed there too, and so survives upgrades. On Debian and Ubuntu this needs
/// the package `locales`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Generate {
    /// Such as `de_DE.UTF-8`.
    name: Name,
}

impl Change for Generate {
    const NAME: &str = "locale.generate";
    const EXAMPLE: &str = r#"{"name": "de_DE.UTF-8"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        generate(plan, &self.name)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        usable(host, &self.name)
    }
}

/// Set the host's default locale, which is its language, and generate that locale if it is missing.
///
/// It sets `LANG`, for later logins and for services after the next boot. Other `LC_` settings stay as they are.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// Such as `en_GB.UTF-8` or `C.UTF-8`.
    name: Name,
}

impl Change for Set {
    const NAME: &str = "locale.set";
    const EXAMPLE: &str = r#"{"name": "en_GB.UTF-8"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        generate(plan, &self.name)?;
        for path in settings_files(plan.host()) {
            let text = match plan.file(path)? {
                // The package `locales` may yet put a file there, which sets nothing.
                None => String::new(),
                Some(_) => plan.text(path)?,
            };
            plan.write_setting(path, &with_language(&text, &self.name))?;
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = &*self.name;
        let usable = usable(host, name)?;
        if usable.is_unmet() {
            return Ok(usable);
        }
        let is_other = |value: &str| !value.is_empty() && normalized(value) != normalized(name);
        for path in settings_files(host).into_iter().chain(["/etc/environment"]) {
            let text = host.text(path).unwrap_or_default();
            if let Some(key) = ["LC_ALL", "LANG"]
                .into_iter()
                .find(|key| value_of(&text, key).is_some_and(is_other))
            {
                return Ok(Goal::MetBut(format!(
                    "`{key}` in {path} names another locale, which can override this one"
                )));
            }
        }
        Ok(Goal::Met)
    }
}

fn generate(plan: &mut Draft, name: &str) -> Result<()> {
    if ["C", "POSIX", "C.utf8"].contains(&&*normalized(name)) {
        return Ok(());
    }
    let fact = Fact::has_line(
        format!("the locale {name}"),
        all_locales(),
        &normalized(name),
        GENERATED,
        "missing",
    );
    let Some((name, charset)) = definition(plan, name) else {
        // As on Fedora, where locales come ready-made in packages.
        if plan.fact(&fact)?.as_deref() == Some(GENERATED) {
            return Ok(());
        }
        return Err(no_source(plan.host(), name));
    };
    list_as_wanted(plan, &format!("{name} {charset}"))?;
    let compile = Program::Localedef.with(["-i", &source_of(&name), "-f", &charset, &name]);
    let mut delete = Program::Localedef.with(["--delete-from-archive", &normalized(&name)]);
    // localedef also stores a locale such as `de_DE@euro` under a name that has its character set.
    if let (language, None, modifier) = parts(&name) {
        let alias = normalized(&format!("{language}.{charset}{modifier}"));
        if usable(plan.host(), &alias)?.is_unmet() {
            delete = delete.arg(alias);
        }
    }
    plan.run(Run::new(compile).sets(fact, GENERATED).undone_by(delete))?;
    if plan.changes_anything() {
        plan.rate(Risk::Medium);
    }
    Ok(())
}

/// The locale's usual spelling and its character set, if it can be generated.
fn definition(plan: &Draft, name: &str) -> Option<(String, String)> {
    let host = plan.host();
    let supported = host.text(SUPPORTED).unwrap_or_default();
    let mut entries = supported
        .lines()
        .filter_map(|line| line.trim().split_once(' '));
    if let Some((known, charset)) = entries.find(|(known, _)| normalized(known) == normalized(name))
    {
        return Some((known.into(), charset.into()));
    }
    // Any source can be compiled for UTF-8, and an earlier step may install the sources.
    let source = source_of(name);
    let has_source = host.read(&format!("{SOURCES}/{source}"), 0, 0).is_ok()
        || supported.is_empty() && plan.is_uncertain();
    let utf8 = normalized(name)
        .contains(".utf8")
        .then(|| normalized(name).replace(".utf8", ".UTF-8"));
    utf8.filter(|_| has_source)
        .map(|name| (name, "UTF-8".into()))
}

fn no_source(host: &dyn Host, name: &str) -> Refusal {
    if host.list(SOURCES).is_ok_and(|sources| !sources.is_empty()) {
        return Refusal::invalid(
            format!("the C library does not know the locale {name}"),
            format!("choose one from {SUPPORTED}, such as `en_GB.UTF-8`"),
        );
    }
    Refusal::unavailable(
        "this host has no sources to generate locales from",
        "in an earlier step, install `locales` on Debian or Ubuntu, or `glibc-locale-source` on Fedora",
    )
}

fn list_as_wanted(plan: &mut Draft, entry: &str) -> Result<()> {
    match plan.file(WANTED)? {
        Some(Node::File { .. }) => {
            let text = plan.text(WANTED)?;
            plan.write_setting(WANTED, &with_entry(&text, entry))
        }
        // The package `locales`, which an earlier step installs, lists every locale there as a comment.
        None if Manager::of(plan.host()).is_ok_and(|manager| manager == Manager::Apt) => {
            let old = format!("\n# {entry}\n");
            let new = format!("\n{entry}\n");
            plan.edit_setting(WANTED, Edit::Replace { old, new })
        }
        _ => Ok(()),
    }
}

/// locale.gen with `entry` in force: in the place of its comment, or else at the end.
fn with_entry(text: &str, entry: &str) -> String {
    let is_entry = |line: &str| lines::single_spaced(line) == entry;
    if text.lines().any(is_entry) {
        return text.to_owned();
    }
    let mut lines: Vec<_> = text.lines().collect();
    // The last, since the file's header may give it as an example.
    match lines
        .iter()
        .rposition(|line| is_entry(line.trim_start_matches([' ', '#'])))
    {
        Some(index) => lines[index] = entry,
        None => lines.push(entry),
    }
    lines::joined(lines, text)
}

/// Debian 13 has made its own file a link to systemd's. Before that, logins read the one and systemd the other, if it
/// is there.
fn settings_files(host: &dyn Host) -> Vec<&'static str> {
    let passes = |test: &str, path: &str| {
        host.query(&Program::Test.with([test, path]))
            .is_ok_and(|output| output.succeeded())
    };
    let is_debian = Manager::of(host).is_ok_and(|manager| manager == Manager::Apt);
    if !is_debian || passes("-L", DEBIAN_SETTINGS) {
        vec![SYSTEMD_SETTINGS]
    } else if passes("-f", SYSTEMD_SETTINGS) && !passes("-L", SYSTEMD_SETTINGS) {
        vec![DEBIAN_SETTINGS, SYSTEMD_SETTINGS]
    } else {
        vec![DEBIAN_SETTINGS]
    }
}

fn with_language(text: &str, name: &str) -> String {
    match value_of(text, "LANG") {
        None => lines::appended(text, &format!("LANG={name}")),
        Some(old) if old == name => text.to_owned(),
        Some(_) => {
            let edited = text.lines().map(|line| match value_of(line, "LANG") {
                Some("") => format!("LANG={name}"),
                Some(old) => line
                    .replacen(&format!("={old}"), &format!("={name}"), 1)
                    .replacen(&format!("\"{old}\""), &format!("\"{name}\""), 1)
                    .replacen(&format!("'{old}'"), &format!("'{name}'"), 1),
                None => line.to_owned(),
            });
            lines::joined(edited, text)
        }
    }
}

/// What the last line that sets `key` gives it.
fn value_of<'t>(text: &'t str, key: &str) -> Option<&'t str> {
    text.lines().rev().find_map(|line| {
        let assignment = line.trim_start().trim_start_matches("export ").trim_start();
        let value = assignment.strip_prefix(key)?.strip_prefix('=')?;
        Some(value.split([' ', '\t']).next()?.trim_matches(['"', '\'']))
    })
}

fn usable(host: &dyn Host, name: &str) -> Result<Goal> {
    let generated = host.query(&all_locales())?.text()?;
    Ok(Goal::met_if(
        generated
            .lines()
            .any(|known| normalized(known) == normalized(name)),
        format!("the C library does not have the locale {name}"),
        "see locale.list",
    ))
}

fn all_locales() -> Command {
    Program::Locale.with(["--all-locales"])
}

/// The language with its territory, the character set, and the modifier with its `@`.
fn parts(name: &str) -> (&str, Option<&str>, &str) {
    let (rest, modifier) = name.split_at(name.find('@').unwrap_or(name.len()));
    match rest.split_once('.') {
        Some((language, charset)) => (language, Some(charset), modifier),
        None => (rest, None, modifier),
    }
}

/// As `locale -a` spells it: `de_DE.utf8` for `de_DE.UTF-8`.
fn normalized(name: &str) -> String {
    match parts(name) {
        (language, Some(charset), modifier) => {
            let charset = charset.to_ascii_lowercase().replace(['-', '_'], "");
            format!("{language}.{charset}{modifier}")
        }
        _ => name.to_owned(),
    }
}

fn source_of(name: &str) -> String {
    let (language, _, modifier) = parts(name);
    format!("{language}{modifier}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_language_is_set_in_place_and_every_other_byte_stays() {
        assert_eq!(
            with_language(
                "#LANG=x\r\n export LANG=\"C\" # ours\r\nLANGUAGE=C\r\n",
                "de_DE.UTF-8"
            ),
            "#LANG=x\r\n export LANG=\"de_DE.UTF-8\" # ours\r\nLANGUAGE=C\r\n"
        );
        assert_eq!(
            with_language("LC_TIME=C", "C.UTF-8"),
            "LC_TIME=C\nLANG=C.UTF-8\n"
        );
    }

    #[test]
    fn an_entry_takes_the_place_of_its_comment_and_not_of_an_example() {
        let text = "#  en_US.UTF-8 UTF-8\n#de_DE UTF-8\n#en_US.UTF-8 UTF-8  \n";
        assert_eq!(
            with_entry(text, "en_US.UTF-8 UTF-8"),
            "#  en_US.UTF-8 UTF-8\n#de_DE UTF-8\nen_US.UTF-8 UTF-8\n"
        );
    }
}
