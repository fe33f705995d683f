//! How the `[models]` sections of the system's, the user's and the project's policy are combined.

pub use sysknife_models_protocol::settings::{Detects, Judge, Models};

/// Lays the next file's section over `models`. Classifiers add up, and other settings are replaced.
pub(super) fn overlay(models: &mut Models, mut layer: Models) {
    models.embeddings = layer.embeddings.or(models.embeddings.take());
    models.entities = layer.entities.or(models.entities.take());
    layer
        .classifiers
        .retain(|classifier| !models.classifiers.contains(classifier));
    models.classifiers.append(&mut layer.classifiers);
    models.judge = layer.judge.or(models.judge.take());
    models.when_down = layer.when_down.or(models.when_down);
    models.deadline_seconds = layer.deadline_seconds.or(models.deadline_seconds);
}

/// The settings that are looser than in `floor`. Naming a judge is one, since text is sent to it.
pub(super) fn loosenings(models: &Models, floor: &Models) -> Vec<String> {
    let mut looser = Vec::new();
    if floor.embeddings.is_some() && models.embeddings != floor.embeddings {
        looser.push("models.embeddings".into());
    }
    if floor.entities.is_some() && models.entities != floor.entities {
        looser.push("models.entities".into());
    }
    if models.judge != floor.judge {
        looser.push("models.judge".into());
    }
    if floor.holds_when_down() && !models.holds_when_down() {
        looser.push("models.when_down".into());
    }
    if floor.is_on() && models.deadline() < floor.deadline() {
        looser.push("models.deadline_seconds".into());
    }
    looser
}

/// Takes back every setting that is looser than in `floor`.
pub(super) fn hold_to(models: &mut Models, floor: &Models) {
    models.embeddings = floor.embeddings.clone().or(models.embeddings.take());
    models.entities = floor.entities.clone().or(models.entities.take());
    models.judge.clone_from(&floor.judge);
    models.when_down = super::stricter(models.when_down, floor.when_down);
    if floor.is_on() && models.deadline() < floor.deadline() {
        models.deadline_seconds = floor.deadline_seconds;
    }
}
