//! Who may name a model.

use super::*;

#[test]
fn a_project_may_add_a_model_but_neither_swap_one_nor_name_a_judge() {
    let desk = Desk::new();
    desk.name_models(&format!("{EMBEDDINGS}\nwhen_down = \"hold\""));
    let judge = "judge = { url = \"http://127.0.0.1:9/v1\", model = \"m\", band = [0, 100] }";
    let project = format!(
        "[models]\nembeddings = \"a/b\"\nentities = \"c/d\"\nwhen_down = \"pass\"\n{judge}"
    );
    desk.write("app/sysknife.toml", &project);
    let scanned = desk.feed(&["scan", "--json"], PLAIN);
    for setting in ["embeddings", "judge", "when_down"] {
        assert_mentions(&scanned.stderr, &format!("models.{setting} is ignored"));
    }
    let answer = scanned.json();
    let tiers: Vec<_> = answer["unheard"]
        .as_array()
        .unwrap()
        .iter()
        .map(|unheard| &unheard["tier"])
        .collect();
    assert_eq!(tiers, ["embeddings", "entities"]);
    assert_eq!(answer["verdict"], "quarantine");
}

#[test]
fn a_faulty_section_is_refused_with_the_cause() {
    let desk = Desk::new();
    assert_mentions(
        desk.sysknife(&["models", "serve"]).failed(),
        "names no model",
    );
    for (section, cause) in [
        ("embeddings = \"../../etc\"", "OWNER/NAME"),
        ("embedding = \"a/b\"", "unknown field `embedding`"),
        ("deadline_seconds = nan", "from 0.1 to 8"),
        ("judge = { model = \"m\" }", "`url`"),
        (
            "judge = { api = \"anthropic\", model = \"m\", band = [50, 10] }",
            "band",
        ),
        (
            "judge = { api = \"anthropic\", model = \"m\", key_variable = \"sk-one-two\" }",
            "not the key",
        ),
    ] {
        desk.name_models(section);
        let refused = desk.feed(&["scan"], PLAIN);
        assert_eq!(refused.code, Some(3));
        assert_mentions(&refused.stderr, cause);
        assert_omits(refused.stderr, "sk-one");
    }
}

#[test]
fn the_agent_cannot_take_the_models_away() {
    let desk = Desk::new();
    desk.name_models(EMBEDDINGS);
    let socket = format!("rm {}", desk.path("run/sysknife/models.sock"));
    for command in [
        "sysknife models remove a/b",
        "pkill sysknife-models",
        &socket,
    ] {
        assert_eq!(
            desk.decision("codex", &desk.shell("codex", command)).0,
            "deny",
            "{command}"
        );
    }
}
