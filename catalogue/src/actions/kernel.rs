//! Kernel modules, and the kernel's log.

mod log;

use super::drop_ins;
use super::prelude::*;
use crate::text::word;

pub const ACTIONS: Registry = &[
    Action::read::<log::Log>,
    Action::change::<Load>,
    Action::change::<Block>,
];

validated!(
    ModuleName,
    "a kernel module's name, such as \"br_netfilter\"",
    |name| is_token(name, "_-", 55)
);

/// Load a kernel module now and at every boot.
///
/// This lifts a block that kernel.block_module has set. One that another file sets is refused, and named.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Load {
    /// Such as `br_netfilter`.
    module: ModuleName,
}

impl Change for Load {
    const NAME: &str = "kernel.load_module";
    const EXAMPLE: &str = r#"{"module": "br_netfilter"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.require(Program::Modprobe)?;
        let module = Module::find(plan.host(), &self.module)?;
        let name = &module.name;
        match module.form {
            Form::BuiltIn => {
                plan.note(format!("{name} is built into the kernel."));
                return Ok(());
            }
            Form::Missing if !plan.is_uncertain() => {
                return Err(Refusal::invalid(
                    format!("the running kernel has no module {name}"),
                    "check the name, or install its package in an earlier step; after a kernel upgrade, reboot first",
                ));
            }
            Form::Missing | Form::Loadable => {}
        }
        for rule in module.foreign_rules(plan.host()) {
            if rule.effect != Effect::Loads && drop_ins::is_untouched(plan, &rule.file)? {
                return Err(module.blocked_by(&word(&rule.file)));
            }
        }
        if module.is_blocked_at_boot(plan.host()) {
            return Err(module.blocked_by("the kernel's command line"));
        }
        discard(plan, &module.block_file())?;
        plan.write_setting(&module.load_file(), &format!("{name}\n"))?;
        plan.run(
            Run::new(module.load())
                .sets(module.state(), LOADED)
                .undone_by(module.unload()),
        )?;
        if plan.changes_anything() {
            plan.warn_of(
                Tag::RunsCode,
                "A module is code that runs in the kernel, with more rights than root.",
            );
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let module = Module::find(host, &self.module)?;
        if matches!(module.form, Form::BuiltIn) {
            return Ok(Goal::Met);
        }
        if module.state().observe(host)? != LOADED {
            return Ok(Goal::unmet(
                format!("the kernel has not loaded {}", module.name),
                "see journal.search",
            ));
        }
        // At boot, the list of blocked modules also applies to those that are asked for by name.
        let commands = module.loading(host, Some("--use-blacklist"))?;
        if commands.is_empty() || commands.iter().any(|command| is_refusal(command)) {
            return Ok(Goal::Unmet(module.blocked_by(
                "a rule in modprobe.d, on it or on a module that it needs,",
            )));
        }
        Ok(Goal::Met)
    }
}

/// Unload a kernel module, and keep it from being loaded again.
///
/// A module that others are using is refused. A copy in the initial RAM disk still loads at boot until that is rebuilt.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Block {
    /// Such as `usb_storage`.
    module: ModuleName,
}

impl Change for Block {
    const NAME: &str = "kernel.block_module";
    const EXAMPLE: &str = r#"{"module": "usb_storage"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.require(Program::Modprobe)?;
        let module = Module::find(plan.host(), &self.module)?;
        let name = &module.name;
        match module.form {
            Form::BuiltIn => {
                return Err(Refusal::invalid(
                    format!("{name} is built into the kernel, so it cannot be blocked"),
                    "see whether a parameter turns it off, and use sysctl.set",
                ));
            }
            Form::Missing => plan.note(format!(
                "The running kernel has no module {name}; check the name."
            )),
            Form::Loadable => {}
        }
        // modprobe follows the first `install` rule that it reads.
        let first = module
            .foreign_rules(plan.host())
            .into_iter()
            .find(|rule| rule.effect != Effect::Blacklists);
        if let Some(rule) = first.filter(|rule| rule.effect == Effect::Loads && rule.comes_first)
            && drop_ins::is_untouched(plan, &rule.file)?
        {
            return Err(module.loaded_by(&word(&rule.file)));
        }
        if plan.fact(&module.state())?.as_deref() == Some(LOADED) {
            module.refuse_in_use(plan.host())?;
            // The driver of a network card counts as unused even while it carries this connection.
            plan.cuts_access();
            plan.run(
                Run::new(module.unload())
                    .sets(module.state(), NOT_LOADED)
                    .undone_by(module.load()),
            )?;
        }
        discard(plan, &module.load_file())?;
        // `blacklist` alone stops only loading by alias.
        plan.write_setting(
            &module.block_file(),
            &format!("blacklist {name}\ninstall {name} /bin/false\n"),
        )?;
        if plan.changes_anything() {
            plan.warn_of(Tag::LocksOut, "If the host needs this module for a disk or its network, it will not come back from a reboot.");
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let module = Module::find(host, &self.module)?;
        let name = &module.name;
        if module.state().observe(host)? == LOADED {
            return Ok(Goal::unmet(
                format!("{name} is still loaded"),
                "see what loads it again, with journal.search",
            ));
        }
        if !module
            .loading(host, None)?
            .iter()
            .any(|command| is_refusal(command))
        {
            return Ok(Goal::Unmet(module.loaded_by("modprobe.d")));
        }
        if matches!(module.form, Form::Missing) {
            return Ok(Goal::MetBut(format!(
                "the running kernel has no module {name}"
            )));
        }
        let asks_for_it =
            |list: &drop_ins::DropIn| list.text.lines().any(|line| module.is_named(line.trim()));
        Ok(
            match drop_ins::read(host, "modules-load.d")
                .into_iter()
                .find(asks_for_it)
            {
                Some(list) => Goal::MetBut(format!(
                    "{} still asks for {name} at boot, in vain",
                    word(&list.path)
                )),
                None => Goal::Met,
            },
        )
    }
}

const LOADED: &str = "loaded";
const NOT_LOADED: &str = "not loaded";

struct Module {
    /// As the kernel spells it, which may differ from the alias that was asked for.
    name: String,
    form: Form,
}

enum Form {
    Loadable,
    BuiltIn,
    Missing,
}

/// A line of modprobe.d about one module.
struct Rule {
    file: String,
    effect: Effect,
    /// It is read before the file that kernel.block_module writes.
    comes_first: bool,
}

#[derive(PartialEq)]
enum Effect {
    Blacklists,
    /// An `install` rule that runs something else in the place of loading it.
    Refuses,
    /// An `install` rule that loads it, among other things.
    Loads,
}

/// Whether `command` is that of an `install` rule which loads nothing, such as `install /bin/false`.
fn is_refusal(command: &str) -> bool {
    command.starts_with("install ") && !command.contains("modprobe") && !command.contains("insmod")
}

impl Module {
    fn find(host: &dyn Host, asked: &ModuleName) -> Result<Self> {
        let report = if host.has(Program::Modinfo) {
            host.query(&Program::Modinfo.with(["--", asked]))?.stdout
        } else {
            String::new()
        };
        let field = |key| crate::lines::setting(&report, key, ':');
        let form = match field("filename") {
            None => Form::Missing,
            Some("(builtin)") => Form::BuiltIn,
            Some(_) => Form::Loadable,
        };
        let name = field("name")
            .filter(|name| is_token(name, "_-", 55))
            .unwrap_or(asked)
            .replace('-', "_");
        Ok(Self { name, form })
    }

    fn is_named(&self, name: &str) -> bool {
        name.replace('-', "_") == self.name
    }

    /// The commands by which modprobe would load it and what it needs.
    fn loading(&self, host: &dyn Host, option: Option<&str>) -> Result<Vec<String>> {
        let show = Program::Modprobe
            .with(["--show-depends"])
            .args(option)
            .args(["--", &self.name]);
        Ok(host
            .query(&show)?
            .text()?
            .lines()
            .map(str::to_owned)
            .collect())
    }

    /// Those in other files than its own. modprobe does not say where a rule comes from.
    fn foreign_rules(&self, host: &dyn Host) -> Vec<Rule> {
        let own = self.block_file();
        let mut rules = Vec::new();
        for file in drop_ins::read(host, "modprobe.d")
            .into_iter()
            .filter(|file| file.path != own)
        {
            for statement in file.statements() {
                let mut words = statement.split_whitespace();
                let effect = match (words.next(), words.next()) {
                    (_, name) if !name.is_some_and(|name| self.is_named(name)) => continue,
                    (Some("blacklist"), _) => Effect::Blacklists,
                    (Some("install"), _) if is_refusal(&statement.replace('\t', " ")) => {
                        Effect::Refuses
                    }
                    (Some("install"), _) => Effect::Loads,
                    _ => continue,
                };
                rules.push(Rule {
                    file: file.path.clone(),
                    effect,
                    comes_first: !file.follows(&own),
                });
            }
        }
        rules
    }

    fn is_blocked_at_boot(&self, host: &dyn Host) -> bool {
        let command_line = host.text("/proc/cmdline").unwrap_or_default();
        let options = command_line
            .split_whitespace()
            .filter_map(|option| option.split_once('='));
        let mut lists =
            options.filter(|(key, _)| ["modprobe.blacklist", "module_blacklist"].contains(key));
        lists.any(|(_, names)| names.split(',').any(|name| self.is_named(name)))
    }

    fn blocked_by(&self, what: &str) -> Refusal {
        Refusal::invalid(
            format!(
                "{what} blocks {}, so it would not be loaded at boot",
                self.name
            ),
            "if that is no longer wanted, take it out with file.replace in an earlier step",
        )
    }

    fn loaded_by(&self, what: &str) -> Refusal {
        Refusal::invalid(
            format!(
                "an `install` rule in {what} loads {} in spite of a block",
                self.name
            ),
            "take that rule out with file.replace in an earlier step",
        )
    }

    fn refuse_in_use(&self, host: &dyn Host) -> Result<()> {
        let modules = host.text("/proc/modules")?;
        // After the name come its size and the number of its users.
        match crate::lines::setting(&modules, &self.name, ' ')
            .and_then(|rest| rest.split(' ').nth(1))
        {
            None | Some("0") => Ok(()),
            Some(_) => Err(Refusal::invalid(
                format!("the module {} is in use", self.name),
                "first stop or unmount what uses it; /proc/modules names the modules that do",
            )),
        }
    }

    fn state(&self) -> Fact {
        let search = Program::Grep.with(["--quiet", &format!("^{} ", self.name), "/proc/modules"]);
        Fact::succeeds(format!("module {}", self.name), search, LOADED, NOT_LOADED)
    }

    fn load(&self) -> Command {
        Program::Modprobe.with(["--", &self.name])
    }

    fn unload(&self) -> Command {
        Program::Modprobe.with(["--remove", "--", &self.name])
    }

    fn load_file(&self) -> String {
        format!("/etc/modules-load.d/sysknife-{}.conf", self.name)
    }

    fn block_file(&self) -> String {
        format!("/etc/modprobe.d/sysknife-{}.conf", self.name)
    }
}

/// Deletes the file by which the opposite action would otherwise win.
fn discard(plan: &mut Draft, path: &str) -> Result<()> {
    match plan.file(path)? {
        Some(Node::File { .. }) => plan.edit(path, Edit::Become(Node::Absent)),
        _ => Ok(()),
    }
}
