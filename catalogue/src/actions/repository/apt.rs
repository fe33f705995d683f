//! apt's sources, in both of its formats. A repository is named after its file.

use super::{Add, Key, Repository, files, truth, words};
use crate::actions::prelude::*;
use crate::package_manager::Manager;

pub const MAIN_LIST: &str = "/etc/apt/sources.list";
pub const FOLDER: &str = "/etc/apt/sources.list.d";

fn key_file(name: &str) -> String {
    format!("/etc/apt/keyrings/{name}.asc")
}

/// Returns the command that fetches the list.
pub fn add(plan: &mut Draft, repository: &Add, key: &Key) -> Result<Command> {
    let Add { name, url, suite, components, .. } = repository;
    let Some(suite) = suite else {
        return Err(Refusal::invalid("apt needs a `suite`", "give the vendor's, such as \"bookworm\" or \"./\""));
    };
    let components = match (suite.ends_with('/'), components) {
        (true, None) => String::new(),
        (true, Some(_)) => {
            return Err(Refusal::invalid("a suite that ends in / has no components", "leave out `components`"));
        }
        (false, None) => "Components: main\n".into(),
        (false, Some(all)) => format!("Components: {}\n", all.iter().map(|it| &**it).collect::<Vec<_>>().join(" ")),
    };
    let (file, key_file) = (format!("{FOLDER}/{name}.sources"), key_file(name));
    // apt refuses to work at all if one repository is listed with two keys.
    plan.delete_if_present(&format!("{FOLDER}/{name}.list"))?;
    plan.write_setting(&key_file, &key.text)?;
    plan.write_setting(
        &file,
        &format!("Types: deb\nURIs: {url}\nSuites: {suite}\n{components}Signed-By: {key_file}\n"),
    )?;
    if plan.changes_anything() {
        plan.run(Run::check(Program::AptGet.with(["indextargets", "--no-release-info", "--format="])))?;
    }
    // Only this one, so that another that is down cannot fail the plan.
    let only = [&format!("-oDir::Etc::SourceList={file}"), "-oDir::Etc::SourceParts=-", "--no-list-cleanup"];
    Ok(Manager::Apt.refresh().args(only))
}

pub fn remove(plan: &mut Draft, name: &str) -> Result<()> {
    if name == "sources.list" {
        return Err(Refusal::invalid(
            format!("{MAIN_LIST} is the distribution's own list"),
            "change it with file.replace",
        ));
    }
    let (own, key_file) = ([".sources", ".list"].map(|ending| format!("{FOLDER}/{name}{ending}")), key_file(name));
    own.iter().try_for_each(|file| plan.delete_if_present(file))?;
    if !plan.changes_anything() {
        return Ok(());
    }
    for other in files(plan.host(), Manager::Apt).iter().filter(|file| !own.contains(file)) {
        plan.depends_on(other);
        if plan.host().text(other).is_ok_and(|text| text.contains(&key_file)) {
            return Ok(());
        }
    }
    plan.delete_if_present(&key_file)
}

pub fn parse(file: &str, text: &str) -> Vec<Repository> {
    let name = file.strip_prefix(FOLDER).and_then(|it| it[1..].rsplit_once('.')).map_or("sources.list", |(it, _)| it);
    let entry = |addresses, suites, components, enabled, trusted: bool| Repository {
        name: name.into(),
        file: file.into(),
        addresses,
        suites,
        components,
        enabled,
        checks_signatures: !trusted,
    };
    if file.ends_with(".list") {
        let line = |line: &str| {
            let rest = line.split('#').next()?.trim().strip_prefix("deb")?.strip_prefix([' ', '\t'])?.trim_start();
            let (options, rest) = rest.strip_prefix('[').and_then(|it| it.split_once(']')).unwrap_or(("", rest));
            let mut options = options.split_whitespace().filter_map(|option| option.split_once('='));
            let trusted =
                options.any(|(key, it)| ["trusted", "allow-insecure"].contains(&key) && truth(it) == Some(true));
            let [address, suite, components @ ..] = &words(rest)[..] else { return None };
            Some(entry(vec![address.clone()], vec![suite.clone()], components.to_vec(), true, trusted))
        };
        return text.lines().filter_map(line).collect();
    }
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
    let paragraph = |lines: &[&str]| {
        let unfolded = lines.join("\n").replace("\n ", " ").replace("\n\t", " ");
        let field = |name: &str| {
            let mut fields = unfolded.lines().filter_map(|line| line.split_once(':'));
            fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
        };
        let [addresses, suites, components] = ["URIs", "Suites", "Components"].map(|name| words(field(name)));
        let trusted = ["Trusted", "Allow-Insecure"].iter().any(|name| truth(field(name)) == Some(true));
        let enabled = truth(field("Enabled")) != Some(false);
        (!addresses.is_empty()).then(|| entry(addresses, suites, components, enabled, trusted))
    };
    lines.split(|line| line.trim().is_empty()).filter_map(paragraph).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_are_read_as_people_keep_them() {
        let lines = "# deb http://old x\r\ndeb\t[ arch=amd64 trusted=yes ] http://a s main extra # why\r\ndeb-src http://a s\r\n";
        let paragraphs =
            "types: deb\r\nuris: http://a\r\n# why\r\nSuites: s\r\nComponents: main\r\n extra\r\nTrusted: Yes\r\n\r\n";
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
