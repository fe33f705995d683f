//! apt's sources, in both of its formats. A repository is named after its file.

use super::{Add, Key, Repository, enabled, files, truth, words};
use crate::actions::drop_ins;
use crate::actions::prelude::*;
use crate::package_manager::{Manager, only_source};

pub const MAIN_LIST: &str = "/etc/apt/sources.list";
pub const FOLDER: &str = "/etc/apt/sources.list.d";

/// The file that repository.add writes.
pub fn own_file(name: &str) -> String {
    format!("{FOLDER}/{name}.sources")
}

fn key_file(name: &str) -> String {
    format!("/etc/apt/keyrings/{name}.asc")
}

/// Returns the command that fetches the list.
pub fn add(plan: &mut Draft, repository: &Add, key: &Key) -> Result<Command> {
    let Add {
        name,
        url,
        suite,
        components,
        ..
    } = repository;
    let Some(suite) = suite else {
        return Err(Refusal::invalid(
            "apt needs a `suite`",
            "give the vendor's, such as \"bookworm\" or \"./\"",
        ));
    };
    let components = match (suite.ends_with('/'), components) {
        (true, None) => String::new(),
        (true, Some(_)) => {
            return Err(Refusal::invalid(
                "a suite that ends in / has no components",
                "leave out `components`",
            ));
        }
        (false, None) => "Components: main\n".into(),
        (false, Some(all)) => {
            format!(
                "Components: {}\n",
                all.iter()
                    .map(|component| &**component)
                    .collect::<Vec<_>>()
                    .join(" ")
            )
        }
    };
    let file = own_file(name);
    let key_file = key_file(name);
    refuse_conflict(plan, repository, suite)?;
    // apt refuses to work at all if one repository is listed with two keys.
    plan.delete_if_present(&format!("{FOLDER}/{name}.list"))?;
    plan.write_setting(&key_file, &key.text)?;
    plan.write_setting(
        &file,
        &format!("Types: deb\nURIs: {url}\nSuites: {suite}\n{components}Signed-By: {key_file}\n"),
    )?;
    if plan.changes_anything() {
        plan.run(Run::check_for_new_faults(Program::AptGet.with([
            "indextargets",
            "--no-release-info",
            "--format=",
        ])))?;
    }
    // Only this one, so that another that is down cannot fail the plan.
    Ok(Manager::Apt
        .refresh(plan.host())?
        .args(only_source(&file))
        .arg("--no-list-cleanup"))
}

/// apt stops working if two entries for one address and suite disagree on how it is trusted.
fn refuse_conflict(plan: &mut Draft, Add { name, url, .. }: &Add, suite: &str) -> Result<()> {
    let spelled = |address: &str| {
        address
            .replacen(":///", ":/", 1)
            .trim_end_matches('/')
            .to_owned()
    };
    for other in enabled(plan.host(), Manager::Apt)? {
        let is_same_place = other.suites.iter().any(|other| other == suite)
            && other
                .addresses
                .iter()
                .any(|address| spelled(address) == spelled(url));
        let agrees = match &other.key_file {
            Some(file) => *file == key_file(name),
            // An entry without a key takes that of a later one.
            None => other.file < own_file(name),
        };
        if other.name == **name || !is_same_place || agrees && other.checks_signatures {
            continue;
        }
        if drop_ins::is_untouched(plan, &other.file)? {
            return Err(Refusal::invalid(
                format!(
                    "{} already lists this address and suite, and trusts it in another way",
                    other.describe()
                ),
                "give this repository that name, which replaces it, or take the entry out in an earlier step",
            ));
        }
    }
    Ok(())
}

pub fn remove(plan: &mut Draft, name: &str) -> Result<()> {
    if name == "sources.list" {
        return Err(Refusal::invalid(
            format!("{MAIN_LIST} is the distribution's own list"),
            "change it with file.replace",
        ));
    }
    let own = [own_file(name), format!("{FOLDER}/{name}.list")];
    let key_file = key_file(name);
    for file in &own {
        plan.delete_if_present(file)?;
    }
    if !plan.changes_anything() {
        return Ok(());
    }
    for other in files(plan.host(), Manager::Apt)
        .iter()
        .filter(|file| !own.contains(file))
    {
        plan.depends_on(other);
        if plan
            .host()
            .text(other)
            .is_ok_and(|text| text.contains(&key_file))
        {
            return Ok(());
        }
    }
    plan.delete_if_present(&key_file)
}

pub fn parse(file: &str, text: &str) -> Vec<Repository> {
    let in_folder = file
        .strip_prefix(FOLDER)
        .and_then(|rest| rest.strip_prefix('/'));
    let name = in_folder
        .and_then(|file| file.rsplit_once('.'))
        .map_or("sources.list", |(stem, _)| stem);
    if file.ends_with(".list") {
        return text
            .lines()
            .filter_map(|line| parse_line(name, file, line))
            .collect();
    }
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
    let paragraphs = lines.split(|line| line.trim().is_empty());
    paragraphs
        .filter_map(|paragraph| parse_paragraph(name, file, paragraph))
        .collect()
}

fn parse_line(name: &str, file: &str, line: &str) -> Option<Repository> {
    let rest = line
        .split('#')
        .next()?
        .trim()
        .strip_prefix("deb")?
        .strip_prefix([' ', '\t'])?
        .trim_start();
    let (options, rest) = rest
        .strip_prefix('[')
        .and_then(|inside| inside.split_once(']'))
        .unwrap_or(("", rest));
    let option = |key: &str| {
        options
            .split_whitespace()
            .find_map(|option| option.strip_prefix(key)?.strip_prefix('='))
    };
    let [address, suite, components @ ..] = &words(rest)[..] else {
        return None;
    };
    Some(Repository {
        name: name.into(),
        file: file.into(),
        addresses: vec![address.clone()],
        suites: vec![suite.clone()],
        components: components.to_vec(),
        enabled: true,
        checks_signatures: ["trusted", "allow-insecure"]
            .iter()
            .all(|key| option(key).and_then(truth) != Some(true)),
        key_file: option("signed-by").map(str::to_owned),
    })
}

fn parse_paragraph(name: &str, file: &str, lines: &[&str]) -> Option<Repository> {
    let unfolded = lines.join("\n").replace("\n ", " ").replace("\n\t", " ");
    let field = |name: &str| {
        let mut fields = unfolded.lines().filter_map(|line| line.split_once(':'));
        fields
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim())
    };
    let list = |name| words(field(name).unwrap_or_default());
    let addresses = list("URIs");
    if addresses.is_empty() {
        return None;
    }
    Some(Repository {
        name: name.into(),
        file: file.into(),
        addresses,
        suites: list("Suites"),
        components: list("Components"),
        enabled: field("Enabled").and_then(truth) != Some(false),
        checks_signatures: ["Trusted", "Allow-Insecure"]
            .iter()
            .all(|key| field(key).and_then(truth) != Some(true)),
        key_file: field("Signed-By").map(str::to_owned),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_are_read_as_people_keep_them() {
        let lines = "# deb http://old x\r\ndeb\t[ arch=amd64 trusted=yes ] http://a s main extra # why\r\ndeb-src http://a s\r\n";
        let paragraphs = "types: deb\r\nuris: http://a\r\n# why\r\nSuites: s\r\nComponents: main\r\n extra\r\nTrusted: Yes\r\n\r\n";
        for (ending, text) in [("list", lines), ("sources", paragraphs)] {
            let file = format!("{FOLDER}/v.1.{ending}");
            assert_eq!(
                json!(parse(&file, text)),
                json!([{"name": "v.1", "file": file, "addresses": ["http://a"], "suites": ["s"],
                    "components": ["main", "extra"], "enabled": true, "checks_signatures": false}])
            );
        }
    }
}
