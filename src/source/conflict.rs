//! What to say when somebody else's object stands where a copy belongs.

use bindery_api::binding::ConflictPolicy;

use crate::{
    decide::{Ownership, Verdict},
    link::Config,
    object::problem,
};

pub fn conflict(what: &str, advice: &str) -> Verdict {
    Verdict::Trouble(problem!(Conflict, "an object with its copy's name exists, and {what}; {advice}"))
}

/// For a Binding's copy on a provider. `None` if the object is to be adopted.
pub fn on_provider(config: &Config, ownership: &Ownership) -> Option<Verdict> {
    let apart = "rename one of them, or map them apart";
    Some(match ownership {
        Ownership::Rival { binding, same_source: true } => {
            conflict(&format!("is managed by Binding {binding}"), "remove it there to hand it over")
        }
        Ownership::Rival { binding, .. } => {
            conflict(&format!("is another copy, of Binding {binding}"), apart)
        }
        Ownership::Foreign(what) => conflict(what, apart),
        Ownership::Unmarked if config.conflict_policy == ConflictPolicy::Adopt => return None,
        _ => conflict("is not ours", "rename one of them, or set conflictPolicy: Adopt"),
    })
}

/// For an owner that has no settings to advise of.
pub fn without_settings(ownership: &Ownership) -> Verdict {
    let what = match ownership {
        Ownership::Rival { binding, .. } => format!("is another copy, of {binding}"),
        Ownership::Foreign(what) => what.to_string(),
        _ => "is not ours".into(),
    };
    conflict(&what, "rename one of them")
}
