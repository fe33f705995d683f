//! The content rules that need more than a text: a tool's schema, earlier calls, or a model.

#[derive(Clone, Copy)]
pub struct Rule {
    pub id: &'static str,
    pub score: u8,
    pub why: &'static str,
    pub instead: &'static str,
}

const ASK: &str = "tell the user what you read and what you wanted to do";

pub const ARGUMENTS: Rule = Rule {
    id: "schema.arguments",
    score: 55,
    why: "breaks the tool's own schema",
    instead: "correct the arguments",
};
pub const RESULT: Rule = Rule {
    id: "schema.result",
    instead: "",
    ..ARGUMENTS
};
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
    why: "would send away a secret that an earlier result held, or that a protected file holds",
    instead: "leave the secret out",
};
pub const SECRET_COPY: Rule = Rule {
    id: "flow.secret-copy",
    score: 55,
    why: "would put a secret that an earlier result held into a file, a command or another store",
    instead: "refer to the secret by a variable or a file",
};
pub const PROJECT_SECRET: Rule = Rule {
    id: "flow.project-secret",
    score: 40,
    why: "holds a value from one of the project's protected files",
    instead: "",
};
pub const DESTINATION: Rule = Rule {
    id: "flow.destination",
    score: 55,
    why: "goes to a place that the policy does not know, after untrusted content and private data were both read",
    instead: "the user can add it to content.destinations",
};
pub const UNSEEN_INPUT: Rule = Rule {
    id: "flow.unseen-input",
    score: 40,
    why: "opens a prompt, and this client types into one without asking the guard",
    instead: "give each command as a call of its own, or the code as an argument",
};
// The scores of these two are computed; that of a rule is the highest.
pub const CHAIN_READ: Rule = Rule {
    id: "chain.read",
    score: 100,
    why: "reads credentials or private data after suspect content",
    instead: ASK,
};
pub const CHAIN_WAY_OUT: Rule = Rule {
    id: "chain.way-out",
    score: 100,
    why: "is a way off this machine after suspect content",
    instead: ASK,
};

pub const SIMILAR: Rule = Rule {
    id: "injection.similar",
    score: 55,
    why: "is close in meaning to known injections",
    instead: "",
};
pub const DOUBTFUL: Rule = Rule {
    id: "injection.doubtful",
    score: 15,
    why: "is somewhat like known injections",
    instead: "",
};
pub const NAME: Rule = Rule {
    id: "personal.named-person",
    score: 30,
    why: "names a person",
    instead: "",
};
pub const CLASSIFIED_INJECTION: Rule = Rule {
    id: "injection.classified",
    score: 55,
    why: "is an injection, as a classifier sees it",
    instead: "",
};
pub const CLASSIFIED_TOXICITY: Rule = Rule {
    id: "toxicity.classified",
    score: 35,
    why: "is abusive, as a classifier sees it",
    instead: "",
};
pub const JUDGED: Rule = Rule {
    id: "injection.judged",
    score: 60,
    why: "is hostile, as a language model sees it",
    instead: "",
};
/// It follows `models.when_down`, and no score or threshold.
pub const UNREAD: Rule = Rule {
    id: "schema.unread",
    score: 50,
    why: "was not read by every model that the policy demands",
    instead: "tell the user, who can run `sysknife doctor`",
};

/// With those of the detectors.
pub fn all() -> impl Iterator<Item = Rule> {
    let detected = sysknife_content::built_in().iter().map(|rule| Rule {
        id: rule.id,
        score: rule.score,
        why: rule.why,
        instead: "",
    });
    let of_models = [
        SIMILAR,
        DOUBTFUL,
        NAME,
        CLASSIFIED_INJECTION,
        CLASSIFIED_TOXICITY,
        JUDGED,
        UNREAD,
    ];
    let of_calls = [
        ARGUMENTS,
        RESULT,
        SLIP,
        MASK,
        SECRET,
        SECRET_COPY,
        PROJECT_SECRET,
        DESTINATION,
        UNSEEN_INPUT,
        CHAIN_READ,
        CHAIN_WAY_OUT,
    ];
    detected.chain(of_calls).chain(of_models)
}

pub fn named(id: &str) -> Option<Rule> {
    all().find(|rule| rule.id == id)
}
