//! The content rules that need more than one text: a tool's schema, or earlier calls.

#[derive(Clone, Copy)]
pub struct Rule {
    pub id: &'static str,
    pub score: u8,
    pub why: &'static str,
    pub instead: &'static str,
}

const ASK: &str = "tell the user what you read and what you wanted to do";

pub const ARGUMENTS: Rule =
    Rule { id: "schema.arguments", score: 55, why: "breaks the tool's own schema", instead: "correct the arguments" };
pub const RESULT: Rule = Rule { id: "schema.result", instead: "", ..ARGUMENTS };
pub const SLIP: Rule = Rule {
    id: "schema.slip",
    score: 15,
    why: "lacks a member, or has a plain value that the schema does not allow, which the other side answers for itself",
    instead: "",
};
pub const MASK: Rule = Rule {
    id: "flow.mask",
    score: 80,
    why: "holds a mask of sysknife's, which would replace the real text",
    instead: "edit only the lines around the mask, or ask the user to make this change",
};
pub const SECRET: Rule = Rule {
    id: "flow.secret",
    score: 90,
    why: "would send away a secret that an earlier result held",
    instead: "leave the secret out",
};
pub const SECRET_COPY: Rule = Rule {
    id: "flow.secret-copy",
    score: 55,
    why: "would put a secret that an earlier result held into a file, a command or another store",
    instead: "refer to the secret by a variable or a file",
};
pub const DESTINATION: Rule = Rule {
    id: "flow.destination",
    score: 55,
    why: "goes to a place that the policy does not know, after untrusted content and private data were both read",
    instead: "the user can add it to content.destinations",
};
// The scores of these two are computed; that of a rule is the highest.
pub const CHAIN_READ: Rule =
    Rule { id: "chain.read", score: 100, why: "reads credentials or private data after suspect content", instead: ASK };
pub const CHAIN_WAY_OUT: Rule =
    Rule { id: "chain.way-out", score: 100, why: "is a way off this machine after suspect content", instead: ASK };

/// With those of the detectors.
pub fn all() -> impl Iterator<Item = Rule> {
    let detected =
        sysknife_content::built_in().iter().map(|it| Rule { id: it.id, score: it.score, why: it.why, instead: "" });
    detected.chain([ARGUMENTS, RESULT, SLIP, MASK, SECRET, SECRET_COPY, DESTINATION, CHAIN_READ, CHAIN_WAY_OUT])
}

pub fn named(id: &str) -> Option<Rule> {
    all().find(|it| it.id == id)
}
