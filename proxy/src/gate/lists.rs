//! A server's lists, without what is withheld or outside the task.

use std::collections::HashSet;

use serde_json::Value;
use serde_json::value::RawValue;
use sysknife_guard::Verdict;
use sysknife_guard::content::{Direction, Inspection, Reading};
use sysknife_guard::shape::Tool;

use super::Gate;
use super::pins::{Listed, pinned_part};
use crate::tell;
use crate::wire::json;

#[derive(Clone, Copy, PartialEq)]
pub enum List {
    Tools,
    Resources,
    Templates,
    Prompts,
}

impl List {
    pub fn of(method: &str) -> Option<Self> {
        Some(match method {
            "tools/list" => Self::Tools,
            "resources/list" => Self::Resources,
            "resources/templates/list" => Self::Templates,
            "prompts/list" => Self::Prompts,
            _ => return None,
        })
    }

    /// The result's member that holds the items, and each item's that names it.
    fn keys(self) -> [&'static str; 2] {
        [
            ["tools", "name"],
            ["resources", "uri"],
            ["resourceTemplates", "uriTemplate"],
            ["prompts", "name"],
        ][self as usize]
    }
}

impl Gate {
    /// The edits to make in `result`; none if the list stays as it is.
    pub async fn filter<'a>(
        &self,
        client: &str,
        list: List,
        result: &'a RawValue,
        reading: &Reading,
    ) -> Result<Vec<(&'a RawValue, String)>, String> {
        let [key, name_key] = list.keys();
        let [array, scope, lifetime] = json::members(result.get(), [key, "cacheScope", "ttlMs"])?;
        let Some(array) = array.filter(|array| array.get() != "null") else {
            return Ok(Vec::new());
        };
        let items = json::items(array).ok_or_else(|| format!("its {key} are no list"))?;
        let mut kept = Vec::new();
        for item in &items {
            // A client may read another spelling of these than the one that is pinned.
            json::members(
                item.get(),
                [
                    "name",
                    "title",
                    "description",
                    "inputSchema",
                    "outputSchema",
                    "annotations",
                ],
            )?;
            let value = json::strict(item.get())?;
            let name = value[name_key].as_str().unwrap_or_default().to_owned();
            let is_listed = self.task.as_ref().is_none_or(|task| match list {
                List::Tools => task.grant(&name).is_ok(),
                List::Resources | List::Templates => task.lists_resource(&name),
                List::Prompts => task.lists_prompt(&name),
            });
            if is_listed {
                kept.push((name, value, item.get().to_owned()));
            }
        }
        if list == List::Tools {
            let listed = kept
                .iter()
                .map(|(name, definition, _)| self.listed(name, definition, reading))
                .collect();
            self.pin(client, listed)
                .await
                .map_err(|refusal| format!("{}; {}", refusal.error, refusal.hint))?;
            let is_whole = json::at(result, &["nextCursor"]).is_none();
            if is_whole && let Some(task) = &self.task {
                let names: HashSet<_> = kept.iter().map(|(name, ..)| name.as_str()).collect();
                for tool in task.tools().filter(|tool| !names.contains(&tool[..])) {
                    tell(&format!(
                        "the task lists the tool {tool}, which is not in the server's list"
                    ));
                }
            }
            kept.retain(|(name, ..)| !self.pins.is_withheld(name));
            for (name, definition, text) in &mut kept {
                if let Some(narrowed) = self.narrowed(name, definition) {
                    *text = narrowed.to_string();
                }
                if !self.pins.is_cleared(name, &pinned_part(definition))
                    && let Some(masked) = self
                        .mask(client, name, Direction::Description, text, reading)
                        .await
                {
                    *text = masked;
                }
            }
        }
        if kept
            .iter()
            .map(|item| &*item.2)
            .eq(items.iter().map(|item| item.get()))
        {
            return Ok(Vec::new());
        }
        let texts: Vec<_> = kept.into_iter().map(|item| item.2).collect();
        let caching = [
            scope.map(|scope| (scope, r#""private""#.into())),
            lifetime.map(|lifetime| (lifetime, "0".into())),
        ];
        Ok(caching
            .into_iter()
            .flatten()
            .chain([(array, format!("[{}]", texts.join(",")))])
            .collect())
    }

    fn listed(&self, name: &str, whole: &Value, reading: &Reading) -> Listed {
        let definition = pinned_part(whole);
        let settings = self
            .start()
            .policy
            .content
            .settings(Some(&self.server), name);
        let json = definition.to_string();
        let mut inspection = Inspection::of_json(&json, Direction::Description, &settings);
        inspection.add_reading(reading);
        let is_suspect = inspection.verdict() > Verdict::Sanitize
            && !inspection.is_monitored()
            && !self.pins.is_cleared(name, &definition);
        Listed {
            name: name.into(),
            evidence: is_suspect.then(|| inspection.evidence()),
            definition,
        }
    }

    fn narrowed(&self, name: &str, definition: &Value) -> Option<Value> {
        let task = self.task.as_ref()?;
        let start = self.start();
        let mut narrowed = definition.clone();
        let tool = Tool::new(&self.server, name, definition, &start.policy.tools);
        for line in task.narrow(task.grant(name).ok()?, &tool, &mut narrowed) {
            tell(&line);
        }
        (narrowed != *definition).then_some(narrowed)
    }
}
