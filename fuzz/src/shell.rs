//! Commands, which are scored and never run.

use sysknife_shell::{Access, Assessment, Surroundings, assess, assess_files, built_in, resolve};

const YELLOW: u8 = 30;
const RED: u8 = 70;

pub fn seeds() -> Vec<Vec<u8>> {
    built_in()
        .into_iter()
        .flat_map(|rule| [rule.matches, rule.spares].concat())
        .map(Vec::from)
        .collect()
}

pub fn check(data: &[u8]) {
    let text = &*String::from_utf8_lossy(data);
    let score = judged(text).score;
    let quoted = format!("'{}'", text.replace('\'', r"'\''"));
    // One for each input, since each costs as much again.
    match data.len() % 4 {
        0 => assert_eq!(
            judged(&format!("echo {quoted}")).score,
            0,
            "what is only printed does nothing"
        ),
        1 => assert!(
            judged(&format!("mkfs /dev/sda\n{text}")).score >= RED,
            "what follows a red line excuses it"
        ),
        2 if score >= RED && !text.starts_with('\u{feff}') => {
            assert!(
                judged(&format!("eval {quoted}")).score >= YELLOW,
                "eval turns a red command green"
            )
        }
        _ => check_as_path(text),
    }
}

fn in_project() -> Surroundings<'static> {
    let project = "/home/dev/project";
    Surroundings {
        cwd: project,
        home: "/home/dev",
        project: Some(project),
        ..Surroundings::default()
    }
}

fn judged(command: &str) -> Assessment {
    let assessment = assess(command, &in_project());
    let Assessment {
        score, findings, ..
    } = &assessment;
    assert!(
        findings.is_sorted_by(|one, next| one.score >= next.score),
        "the worst comes first"
    );
    assert_eq!(*score, findings.first().map_or(0, |worst| worst.score));
    for finding in findings {
        assert!(
            command.get(finding.span[0]..finding.span[1]).is_some(),
            "{finding:?} is not of whole characters"
        );
    }
    assessment
}

fn check_as_path(path: &str) {
    let resolved = resolve("/home/dev/project", path);
    assert!(
        resolved.starts_with('/') && !resolved.split('/').any(|part| part == "." || part == ".."),
        "{resolved:?}"
    );
    assert_eq!(resolve("/elsewhere", &resolved), resolved);
    assert!(
        assess_files(
            &[
                (Access::Read, path.into()),
                (Access::DeleteTree, path.into())
            ],
            &in_project()
        )
        .score
            <= 100
    );
}
